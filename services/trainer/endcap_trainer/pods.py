"""The pods of Spark jobs, through the Kubernetes API."""

import json
from collections.abc import Callable
from copy import deepcopy
from hashlib import sha256
from pathlib import Path
from typing import Any

import yaml
from kubernetes import client, config
from urllib3.exceptions import HTTPError

from endcap.errors import InvalidInput, NotReady, Unavailable, validating
from endcap.runtime.settings import Settings
from endcap.spark.settings import JOB_LABEL
from endcap.training.job import Job

Pod = dict[str, Any]
_OWNER_LABEL = "endcap/trainer"
_REQUEST_SECONDS = 10


class Pods:
    """A driver is a bare pod in Spark's client mode, so that a refusal, as by a quota, is the answer to creating it."""

    def __init__(self, settings: Settings) -> None:
        self._tenant = settings.tenant
        try:
            self._template = yaml.safe_load(Path(settings.spark.driver_template).read_bytes())
            name, self._namespace = (self._template["metadata"][field] for field in ("name", "namespace"))
        except (OSError, yaml.YAMLError, LookupError, TypeError) as error:
            raise InvalidInput(f"spark.driver_template must be a Pod with a name and a namespace: {error}") from None
        self._owner = sha256(f"{name}/{self._tenant}".encode()).hexdigest()[:16]
        try:
            config.load_config(client_configuration=(access := client.Configuration()))
        except config.ConfigException as error:
            raise NotReady(f"the trainer has no credentials for Kubernetes: {error}") from None
        self._api = client.CoreV1Api(client.ApiClient(access))

    def start(self, job: Job, seconds: int) -> None:
        """The kubelet ends the driver after `seconds`, even if no trainer is left to."""
        pod = deepcopy(self._template)
        metadata, spec, container = pod["metadata"], pod["spec"], pod["spec"]["containers"][0]
        labels = {JOB_LABEL: job.id, _OWNER_LABEL: self._owner}
        metadata |= {"name": job.pod, "labels": metadata.get("labels", {}) | labels}
        spec |= {"restartPolicy": "Never", "activeDeadlineSeconds": seconds}
        container |= {
            "args": [job.model_dump_json().replace("$", r"\u0024")],  # Kubernetes would expand $(NAME)
            "env": [*container.get("env", []), {"name": "ENDCAP_TENANT", "value": self._tenant}],
            "terminationMessagePolicy": "FallbackToLogsOnError",
        }
        for each in (*spec["containers"], *spec.get("initContainers", [])):  # the client takes `cpu: 1` only as text
            for bound in each.get("resources", {}).keys() & {"requests", "limits"}:
                each["resources"][bound] = {name: str(value) for name, value in each["resources"][bound].items()}
        with validating("spark.driver_template"):
            self._call(self._api.create_namespaced_pod, body=pod, harmless=409)

    def of(self, job_id: str) -> list[Pod]:
        """Its driver and executors."""
        return self._listed(f"{JOB_LABEL}={job_id}")

    def jobs(self) -> set[str]:
        """Those of this tenant that have a driver."""
        return {pod["metadata"]["labels"][JOB_LABEL] for pod in self._listed(f"{_OWNER_LABEL}={self._owner}")}

    def remove(self, job_id: str) -> None:
        for pod in self.of(job_id):
            self._call(self._api.delete_namespaced_pod, name=pod["metadata"]["name"], harmless=404)

    def _listed(self, selector: str) -> list[Pod]:
        return list(self._call(self._api.list_namespaced_pod, label_selector=selector)["items"])

    def _call(self, method: Callable[..., Any], harmless: int = 0, **arguments: Any) -> Any:
        try:
            answer = method(namespace=self._namespace, _request_timeout=_REQUEST_SECONDS, **arguments)
        except client.ApiException as error:
            if error.status == harmless:
                return None
            if error.status in (400, 403, 404, 422):
                raise NotReady(f"Kubernetes refused: {json.loads(error.body)['message']}") from None
            raise Unavailable(f"cannot use the Kubernetes API: {error.reason}") from None
        except HTTPError as error:
            raise Unavailable(f"cannot reach the Kubernetes API: {error}") from None
        return self._api.api_client.sanitize_for_serialization(answer)


def trouble(pod: Pod) -> str:
    """Why it is not running, in Kubernetes' words."""
    status = pod["status"]
    states = [state for each in status.get("containerStatuses", []) for state in each.get("state", {}).values()]
    unscheduled = [each for each in status.get("conditions", []) if each["type"] == "PodScheduled"]
    for account in (status, *states, *unscheduled):
        if reason := account.get("reason"):
            code = f" with exit code {account['exitCode']}" if "exitCode" in account else ""
            last_line = account.get("message", "").strip().splitlines()[-1:]
            return ": ".join([reason + code, *last_line])[:600]
    return "no node has taken it" if status["phase"] == "Pending" else ""
