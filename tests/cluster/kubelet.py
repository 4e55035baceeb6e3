"""A stand-in for the scheduler and the kubelet, which runs every Pod of the cluster as local processes.

It honours commands, environments, volumes, users, read-only roots, startup and readiness probes, restart policies
and grace periods, and serves logs. It does not enforce resources, network policies or liveness probes.
"""

import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.cluster.network import Network
from tests.cluster.pod import Pod


class Kubelet:
    def __init__(self, cluster):
        self.cluster, self.pods, self.stopping = cluster, {}, threading.Event()
        self.network = Network(self.pods)

    def running(self, namespace, labels):
        """The Pods with these labels that have not been deleted."""
        return [pod for pod in list(self.pods.values()) if pod.matches(namespace, labels) and not pod.deleted.is_set()]

    def logs(self, namespace, lines=8):
        """The end of each container's log, to explain a failure."""
        containers = [each for pod in list(self.pods.values()) if pod.namespace == namespace for each in pod.containers]
        logged = {each: each.log.read_text().splitlines()[-lines:] if each.process else [] for each in containers}
        return "\n".join(f"--- {c.pod.name} {c.status['state']}\n" + "\n".join(tail) for c, tail in logged.items())

    def follow(self):
        while not self.stopping.wait(0.3):
            manifests = {each["metadata"]["uid"]: each for each in self.cluster.get("/api/v1/pods")["items"]}
            new = {
                uid: Pod(self.cluster, manifest, self.network.new_address(), self.cluster.folder)
                for uid, manifest in manifests.items()
                if uid not in self.pods
            }
            self.pods |= new
            self._write_hosts()
            for pod in new.values():
                pod.start()
            for uid, pod in self.pods.items():
                metadata = manifests[uid]["metadata"] if uid in manifests else {"deletionGracePeriodSeconds": 0}
                if "deletionGracePeriodSeconds" in metadata:
                    pod.delete(metadata["deletionGracePeriodSeconds"])

    def _write_hosts(self):
        services = self.cluster.get("/api/v1/services")["items"]
        for pod in self.pods.values():
            lines = [
                "127.0.0.1 localhost",
                f"{pod.address} {pod.name[:63]}",
                *self.network.names(services, pod.namespace),
            ]
            text = "\n".join(lines).ljust(2**14) + "\n"
            if not pod.hosts.exists():
                pod.hosts.write_text(text)
            elif pod.hosts.read_text() != text:
                with pod.hosts.open("r+") as file:  # it is mounted, so it can be neither replaced nor left empty
                    file.write(text)


@contextmanager
def kubelet(cluster):
    """Yields the `Kubelet`. Its Pods' processes are killed at the end."""
    node = Kubelet(cluster)
    with _log_server(node) as server:
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": server.server_port}},
        }
        cluster.call("POST", "/api/v1/nodes", {"metadata": {"name": "stand-in"}, "status": status})
        threading.Thread(target=server.serve_forever, daemon=True).start()
        (follower := threading.Thread(target=node.follow, daemon=True)).start()
        try:
            yield node
        finally:
            node.stopping.set()
            follower.join()
            for pod in node.pods.values():
                pod.delete(grace=0)
            for pod in node.pods.values():
                pod.join()
            node.network.close()
            server.shutdown()


def _log_server(node):
    class Logs(BaseHTTPRequestHandler):
        def do_GET(self):
            namespace, name, container = self.path.partition("?")[0].split("/")[2:]
            *_, pod = (pod for pod in list(node.pods.values()) if (pod.namespace, pod.name) == (namespace, name))
            log = pod.folder / f"{container}.log"
            self.send_response(200)
            self.end_headers()
            self.wfile.write(log.read_bytes() if log.exists() else b"")

        def log_message(self, *_):
            pass

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(node.cluster.certificate, node.cluster.certificate.with_suffix(".key"))
    server = ThreadingHTTPServer(("127.0.0.1", 0), Logs)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    return server
