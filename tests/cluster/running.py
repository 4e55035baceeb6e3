"""A release whose pods run, under the kubelet stand-in."""

from contextlib import contextmanager

from endcap import defaults
from endcap.client import Client
from tests.cluster.release import Release
from tests.support import until

PATIENCE = 240
COMPONENT = "app.kubernetes.io/component"


class Running(Release):
    def __init__(self, node, environment, values):
        super().__init__(node.cluster, environment, values)
        self.node = node

    def upgrade(self, *options):
        """Or install. Returns once the new pods are ready and the old ones have gone."""
        with self.explained():
            self.install("--wait=legacy", f"--timeout={PATIENCE}s", *options)
            until(self._settled, PATIENCE)

    def pods(self, component):
        return self.node.running(self.namespace, {COMPONENT: component})

    def execute(self, *command, **options):
        """What `kubectl exec deploy/endcap-trainer` does. It must succeed."""
        done = self.pods("trainer")[0].containers[0].execute(*command, **options)
        assert done.returncode == 0, f"{done.stderr}\n{self.node.logs(self.namespace)}"
        return done.stdout

    def run_now(self, cron_job):
        """What `kubectl create job --from=cronjob/NAME` does. It must succeed."""
        spec = self.all("cronjobs", "apis/batch/v1")[cron_job]["spec"]["jobTemplate"]["spec"]
        jobs = f"/apis/batch/v1/namespaces/{self.namespace}/jobs"
        self.cluster.call("POST", jobs, {"metadata": {"name": cron_job}, "spec": spec})
        with self.explained():
            ended = until(lambda: self.cluster.get(f"{jobs}/{cron_job}")["status"].get("conditions"), PATIENCE)
            assert {condition["type"] for condition in ended} <= {"SuccessCriteriaMet", "Complete"}

    def client(self, **options):
        """It calls through the Services."""
        addresses = {
            name.replace("-", "_"): f"{self.node.network.address(self.namespace, f'endcap-{name}')}:{port}"
            for port, name in enumerate(defaults.SERVICES, defaults.PORT)
        }
        return Client(addresses.pop("router"), **addresses, **options)

    @contextmanager
    def explained(self):
        try:
            yield
        except AssertionError as error:
            error.add_note(self.node.logs(self.namespace))
            raise

    def _settled(self):
        going = [pod for pod in self.all("pods").values() if "deletionTimestamp" in pod["metadata"]]
        return not going and all(
            each["spec"]["replicas"] == each["status"].get("replicas") == each["status"].get("updatedReplicas")
            for each in self.all("deployments", "apis/apps/v1").values()
        )
