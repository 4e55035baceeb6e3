"""Real Redis behind Sentinel and as a Cluster, on loopback, with TLS and passwords."""

import subprocess
from contextlib import contextmanager, suppress

import redis

from endcap.cli.private_redis import program
from endcap.cli.processes import Process
from tests.access import certificates
from tests.servers import free_ports
from tests.support import until

PASSWORD, SENTINEL_PASSWORD = "p@ss/word:;#1", "sentinel-secret"


class Servers:
    def __init__(self, folder):
        self.folder, self.processes = folder, {}
        self.tls = certificates.issue(certificates.authority(folder / "ca"), folder / "tls", "localhost,IP:127.0.0.1")
        (folder / "password").write_text(f"{PASSWORD}\n")
        (folder / "sentinel-password").write_text(SENTINEL_PASSWORD)
        self.query = f"ca_file={self.tls}/ca.crt&cert_file={self.tls}/tls.crt&key_file={self.tls}/tls.key"
        self.query += f"&password_file={folder}/password"

    def single(self):
        return f"rediss://localhost:{self._server()}/3?{self.query}"

    def sentinel(self):
        """A primary, two replicas and three sentinels."""
        primary = self._server()
        for _ in range(2):
            self._server(f"replicaof 127.0.0.1 {primary}")
        until(lambda: self.synced(primary) == 2)
        watch = [f"monitor shop 127.0.0.1 {primary} 2", f'auth-pass shop "{PASSWORD}"', "announce-ip 127.0.0.1"]
        watch += ["down-after-milliseconds shop 1000", "failover-timeout shop 3000"]
        lines = [f"requirepass {SENTINEL_PASSWORD}", *(f"sentinel {line}" for line in watch)]
        ports = [self._start(lines, SENTINEL_PASSWORD, "--sentinel") for _ in range(3)]
        for port in ports:
            with self.client(port, SENTINEL_PASSWORD) as sentinel:
                until(lambda: sentinel.sentinel_master("shop")["num-other-sentinels"] == 2)
        hosts = ",".join(f"127.0.0.1:{port}" for port in ports)
        return f"rediss+sentinel://{hosts}/shop?{self.query}&sentinel_password_file={self.folder}/sentinel-password"

    def cluster(self):
        """Three primaries with a replica each."""
        lines = ["cluster-enabled yes", "tls-cluster yes", "cluster-node-timeout 1000"]
        ports = [self._server(*lines, f"cluster-port {free_ports(1)[0]}") for _ in range(6)]
        hosts = [f"127.0.0.1:{port}" for port in ports]
        command = [program().replace("-server", "-cli"), "--tls", "--cacert", self.tls / "ca.crt", "-a", PASSWORD]
        command += ["--cert", self.tls / "tls.crt", "--key", self.tls / "tls.key", "--cluster", "create", *hosts]
        subprocess.run([*command, "--cluster-replicas", "1", "--cluster-yes"], check=True, capture_output=True)
        until(lambda: sum(map(self.synced, ports)) == 3)
        for port in ports:
            with self.client(port) as node:
                until(lambda: node.cluster("INFO")["cluster_state"] == "ok")
                until(lambda: sum(len(slots) - 2 for slots in node.execute_command("CLUSTER", "SLOTS")) == 6)
        return f"rediss+cluster://{','.join(hosts[:3])}?{self.query}"

    def client(self, port, password=PASSWORD):
        files = {"ssl_ca_certs": "ca.crt", "ssl_certfile": "tls.crt", "ssl_keyfile": "tls.key"}
        tls = {option: str(self.tls / name) for option, name in files.items()}
        return redis.Redis("127.0.0.1", port, password=password, ssl=True, protocol=2, retry=None, **tls)

    def synced(self, port):
        """How many replicas follow this server."""
        with self.client(port) as server:
            replicas = [each for each in server.info("replication").values() if isinstance(each, dict)]
        return sum(replica["state"] == "online" for replica in replicas)

    def logs(self):
        return "".join(path.read_text() for path in self.folder.glob("*/log"))

    def kill(self, port):
        self.processes[port].child.kill()
        self.processes[port].child.wait()

    def _server(self, *lines):
        durable = ["appendonly yes", "appendfsync always", 'save ""', "rdbcompression no", "repl-diskless-sync-delay 0"]
        return self._start([*durable, f'requirepass "{PASSWORD}"', f'masterauth "{PASSWORD}"', *lines], PASSWORD)

    def _start(self, lines, password, *flags):
        (port,) = free_ports(1)
        (folder := self.folder / str(port)).mkdir()
        common = ["bind 127.0.0.1", "port 0", f"tls-port {port}", "tls-replication yes", f"dir {folder}", "logfile log"]
        files = {"cert": "tls.crt", "key": "tls.key", "ca-cert": "ca.crt"}
        common += [f"tls-{kind}-file {self.tls / name}" for kind, name in files.items()]
        (folder / "conf").write_text("\n".join([*common, *lines, ""]))
        self.processes[port] = Process([program(), str(folder / "conf"), *flags])

        def answers():
            with suppress(redis.ConnectionError), self.client(port, password) as server:
                return server.ping()

        until(answers)
        return port


@contextmanager
def redis_servers(folder):
    servers = Servers(folder)
    try:
        yield servers
    finally:
        for port in servers.processes:
            servers.kill(port)
