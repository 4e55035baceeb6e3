"""The chart, installed as docs/kubernetes.md says."""

import json
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from tests.cluster.api import Cluster, Refused
from tests.support import until

CHART = Path(__file__).parents[2] / "helm/endcap"
TLS_NAME = "endcap"
_GUIDE = (CHART.parents[1] / "docs/kubernetes.md").read_text()
ELSEWHERE = yaml.safe_load(re.search(r"```yaml\n(.*?)```", _GUIDE, re.DOTALL)[1])
"""What the guide tells `staging` and `prod`, for tests that start no pod."""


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
        script = re.search(r"```sh\n(endcap keys create.*?)```", _GUIDE, re.DOTALL)[1]
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        printed = subprocess.check_output(["sh", "-ec", script], cwd=self.folder, env={"PATH": path}, text=True)
        made = {
            name: {path.name: path.read_text() for path in (self.folder / name).iterdir()} for name in ("keys", "tls")
        }
        for name, content in (made | {"store": store, "redis": redis}).items():
            self.cluster.secret(self.namespace, f"endcap-{name}", content)
        return printed.split()[0]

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
