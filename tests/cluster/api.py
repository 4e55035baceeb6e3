"""A real Kubernetes control plane on loopback: etcd, the API server and the controllers that make Pods."""

import json
import os
import secrets
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import urllib3

from tests.servers import free_ports, program, running
from tests.support import until

# Nothing here serves a cluster IP, so the controllers of endpoints and nodes stay off.
_CONTROLLERS = (
    "deployment,replicaset,statefulset,job,cronjob,disruption,garbagecollector,serviceaccount,"
    "root-ca-cert-publisher,ttl-after-finished,pvc-protection"
)


class Refused(OSError):
    def __init__(self, status, body):
        super().__init__(f"{status}: {body}")
        self.status = status


@dataclass
class Cluster:
    folder: Path
    port: int
    token: str

    @property
    def certificate(self):
        return self.folder / "apiserver.crt"

    def call(self, method, path, body=None, token=None):
        """One request, as the administrator unless `token` is given. A PATCH is a JSON merge patch."""
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {token or self.token}", "Content-Type": kind}
        try:
            response = self._pool.request(method, path, json=body, headers=headers)
        except urllib3.exceptions.HTTPError as error:
            raise ConnectionError(error) from error
        if response.status >= 400:
            raise Refused(response.status, response.data.decode())
        return response.json() if "json" in response.headers.get("Content-Type", "") else response.data.decode()

    def get(self, path):
        return self.call("GET", path)

    def pods(self, namespace, selector=""):
        return self.get(f"/api/v1/namespaces/{namespace}/pods?labelSelector={selector}")["items"]

    def namespace(self, prefix):
        """Make a new namespace that enforces the `restricted` Pod Security level, and return its name."""
        labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
        name = f"{prefix}-{secrets.token_hex(2)}"
        self.call("POST", "/api/v1/namespaces", {"metadata": {"name": name, "labels": labels}})
        until(lambda: self.get(f"/api/v1/namespaces/{name}/serviceaccounts")["items"])
        return name

    def secret(self, namespace, name, content):
        body = {"metadata": {"name": name}, "stringData": content}
        self.call("POST", f"/api/v1/namespaces/{namespace}/secrets", body)

    def token_of(self, namespace, account):
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"
        return self.call("POST", path, {"spec": {}})["status"]["token"]

    def kubeconfig(self, namespace="default", account=None):
        """A file that signs in as the administrator, or as a service account."""
        server = {"server": f"https://127.0.0.1:{self.port}", "certificate-authority": str(self.certificate)}
        token = self.token_of(namespace, account) if account else self.token
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": namespace}}],
        }
        path = self.folder / f"kubeconfig-{secrets.token_hex(4)}"
        path.touch(0o600)
        path.write_text(json.dumps(config))
        return path

    def helm(self, namespace, *arguments):
        """Run Helm as the administrator. It must succeed, and the API server must not warn."""
        environment = {"KUBECONFIG": str(self.kubeconfig(namespace)), "HOME": str(self.folder), "PATH": os.defpath}
        done = subprocess.run([program("helm"), *map(str, arguments)], env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        assert "warning" not in done.stderr.lower(), done.stderr
        return done.stdout

    @cached_property
    def _pool(self):
        return urllib3.HTTPSConnectionPool("127.0.0.1", self.port, ca_certs=self.certificate, retries=0, maxsize=32)


@contextmanager
def control_plane():
    """Yields the `Cluster`. Its Pods stay pending unless a `kubelet` runs them."""
    client, peer, port = free_ports(3)
    with tempfile.TemporaryDirectory(prefix="cluster-") as scratch, ExitStack() as stack:
        cluster = Cluster(Path(scratch), port, secrets.token_hex(16))

        def start(name, options, first_use):
            (folder := cluster.folder / name).mkdir()
            command = [program(name), *(f"--{option}={value}" for option, value in options.items())]
            stack.enter_context(running(command, folder, first_use, env={}))

        (tokens := cluster.folder / "tokens.csv").write_text(f"{cluster.token},admin,admin,system:masters\n")
        key = cluster.folder / "accounts.key"
        subprocess.run([program("openssl"), "genrsa", "-out", key, "2048"], check=True, capture_output=True)
        etcd, peers = f"http://127.0.0.1:{client}", f"http://127.0.0.1:{peer}"
        storage = {
            "listen-client-urls": etcd,
            "advertise-client-urls": etcd,
            "listen-peer-urls": peers,
            "initial-advertise-peer-urls": peers,
            "initial-cluster": f"default={peers}",
            "heartbeat-interval": 20,
            "election-timeout": 100,
        }
        start("etcd", storage, lambda: None)
        server = {
            "etcd-servers": etcd,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "secure-port": port,
            "cert-dir": scratch,
            "endpoint-reconciler-type": "none",
            "token-auth-file": tokens,
            "authorization-mode": "RBAC",
            "service-cluster-ip-range": "127.255.0.0/16",
            "service-account-key-file": key,
            "service-account-signing-key-file": key,
            "service-account-issuer": "https://127.0.0.1",
            "kubelet-preferred-address-types": "InternalIP",
            "feature-gates": "WatchList=false",  # it needs a newer etcd
        }
        start("kube-apiserver", server, lambda: cluster.get("/readyz"))
        controllers = {
            "kubeconfig": cluster.kubeconfig(),
            "root-ca-file": cluster.certificate,
            "controllers": _CONTROLLERS,
            "leader-elect": "false",
            "secure-port": 0,
            "kube-api-qps": 200,
        }
        start("kube-controller-manager", controllers, lambda: None)
        yield cluster
