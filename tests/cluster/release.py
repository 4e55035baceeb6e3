"""The chart, installed as docs/kubernetes.md says."""

import json
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from endcap.runtime import keys
from tests.access import certificates
from tests.cluster.api import Cluster, Refused
from tests.support import until

CHART = Path(__file__).parents[2] / "helm/endcap"
TLS_NAME = "endcap"
ELSEWHERE = {
    "store": {"url": "s3://shop"},
    "redis": {"url": "rediss://redis.invalid?password_file=/etc/redis/password"},
}
"""What `staging` and `prod` must be told, for tests that start no pod."""


@dataclass
class Release:
    cluster: Cluster
    environment: str
    values: dict = field(default_factory=dict)

    def __post_init__(self):
        self.namespace = self.cluster.namespace(self.environment)
        self.folder = Path(tempfile.mkdtemp(dir=self.cluster.folder))

    def make_secrets(self, store, redis):
        """The four that `staging` and `prod` refer to. Returns an admin key."""
        _, key = keys.create(self.folder / "keys", "default", "admin")
        keys.create(self.folder / "keys", "default", keys.INTERNAL)
        certificates.issue(certificates.authority(self.folder / "authority"), self.folder / "tls", TLS_NAME)
        made = {
            name: {path.name: path.read_text() for path in (self.folder / name).iterdir()} for name in ("keys", "tls")
        }
        for name, content in (made | {"store": store, "redis": redis}).items():
            self.cluster.secret(self.namespace, f"endcap-{name}", content)
        return key

    def install(self, *options):
        """Or upgrade."""
        _define_monitoring(self.cluster)
        (own := self.folder / "values.json").write_text(json.dumps(self.values))
        files = ["-f", CHART / f"values-{self.environment}.yaml", "-f", own]
        return self.helm("upgrade", "--install", "endcap", CHART, *files, *options)

    def helm(self, *arguments):
        return self.cluster.helm(self.namespace, *arguments)

    def all(self, kind, group="api/v1"):
        """The namespace's resources of a kind, by name."""
        items = self.cluster.get(f"/{group}/namespaces/{self.namespace}/{kind}")["items"]
        return {item["metadata"]["name"]: item for item in items}

    def file(self, config_map, name):
        return self.all("configmaps")[f"endcap-{config_map}"]["data"][name]

    def spark_pod(self, role):
        return yaml.safe_load(self.file("spark", f"{role}.yaml"))


def rendered(*options):
    command = ["helm", "template", "endcap", CHART, "--kubeconfig=/dev/null", *options]
    return subprocess.run(command, capture_output=True, text=True)


def _define_monitoring(cluster):
    """The Prometheus Operator's two kinds, without their schemas."""
    path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
    if cluster.get(path)["items"]:
        return
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    for kind in ("ServiceMonitor", "PrometheusRule"):
        spec = {
            "group": "monitoring.coreos.com",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": f"{kind.lower()}s"},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        }
        cluster.call("POST", path, {"metadata": {"name": f"{kind.lower()}s.monitoring.coreos.com"}, "spec": spec})

    def served():
        try:
            return len(cluster.get("/apis/monitoring.coreos.com/v1")["resources"]) == 2
        except Refused:
            return False

    until(served)
