"""One Pod's life under the kubelet stand-in: volumes, containers, probes, restarts and a graceful end."""

import re
import signal
import socket
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime

import grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from tests.cluster.api import Refused
from tests.cluster.container import Container, decoded

_TICK = 0.3


class Pod(threading.Thread):
    def __init__(self, cluster, manifest, address, folder):
        super().__init__(name=manifest["metadata"]["name"], daemon=True)
        self.cluster, self.address, self.folder = cluster, address, folder / manifest["metadata"]["uid"]
        self.metadata, self.spec = manifest["metadata"], manifest["spec"]
        self.namespace = self.metadata["namespace"]
        self.containers = [Container(self, spec) for spec in self.spec["containers"]]
        self.volumes, self.hosts = {}, self.folder / "hosts"
        self.deleted, self._grace = threading.Event(), 0
        self._path = f"/api/v1/namespaces/{self.namespace}/pods/{self.name}"
        self._contents, self._reported, self._began = {}, None, _now()
        self.folder.mkdir()

    @property
    def ready(self):
        return all(container.status["ready"] for container in self.containers) and not self.deleted.is_set()

    def matches(self, namespace, labels):
        return namespace == self.namespace and labels.items() <= self.metadata.get("labels", {}).items()

    def port(self, name):
        """The number of a port that is given by its name or its number."""
        ports = (port for container in self.containers for port in container.spec.get("ports", []))
        return next((port["containerPort"] for port in ports if port.get("name") == name), name)

    def delete(self, grace):
        if not self.deleted.is_set() or not grace:
            self._grace = grace
        self.deleted.set()

    def run(self):
        assert not self.spec.get("initContainers"), "the stand-in runs no init containers"
        with suppress(Refused):  # the Pod was removed by force
            binding = {"metadata": {"name": self.name}, "target": {"name": "stand-in"}}
            self.cluster.call("POST", f"{self._path}/binding", binding)
            while not self.deleted.wait(_TICK):
                for container in self.containers:
                    self._tend(container)
                self._report()
        self._end()

    def content(self, kind, reference):
        """A Secret or ConfigMap as it was when first read."""
        name = reference.get("name") or reference["secretName"]
        if (kind, name) not in self._contents:
            try:
                found = self.cluster.get(f"/api/v1/namespaces/{self.namespace}/{kind.lower()}s/{name}")
            except Refused:
                if not reference.get("optional"):
                    raise
                found = {}
            self._contents[kind, name] = decoded(kind, found)
        return self._contents[kind, name]

    def field(self, path):
        if label := re.fullmatch(r"metadata\.(\w+)\['(.+)'\]", path):
            return self.metadata[label[1]][label[2]]
        part, name = path.split(".")
        return {"metadata": self.metadata, "spec": self.spec, "status": {"podIP": self.address}}[part][name]

    def system_files(self, user):
        """Names resolve through the hosts file alone, so that no query leaves the machine."""
        files = {
            "passwd": f"endcap:x:{user}:{user}::/tmp:/bin/sh",
            "nsswitch.conf": "hosts: files",
            "resolv.conf": f"nameserver {self.address}",
        }
        for name, text in files.items():
            if not (self.folder / name).exists():
                (self.folder / name).write_text(text + "\n")
        return {f"/etc/{name}": self.folder / name for name in ("hosts", *files)}

    def _tend(self, container):
        status = container.status
        if container.running:
            status["started"] = status.get("started") or self._passes(container, "startupProbe")
            status["ready"] = status["started"] and self._passes(container, "readinessProbe")
        elif "running" in status["state"]:
            self._note_exit(container)
        elif "waiting" in status["state"]:
            self._start(container)
        elif self.spec["restartPolicy"] in ("Always", "OnFailure" if container.process.returncode else ""):
            status["restartCount"], status["lastState"] = status["restartCount"] + 1, status["state"]
            status["state"] = {"waiting": {"reason": "CrashLoopBackOff"}}
            self._report()
            self.deleted.wait(2)

    def _start(self, container):
        try:
            self.volumes = {volume["name"]: self._volume(volume) for volume in self.spec.get("volumes", [])}
            container.start()
            container.status["state"] = {"running": {"startedAt": _now()}}
        except Refused as error:
            container.status["state"] = {"waiting": {"reason": "CreateContainerConfigError", "message": str(error)}}
        except LookupError as error:
            container.status["state"] = {"waiting": {"reason": "ErrImagePull", "message": f"not found: {error}"}}

    def _note_exit(self, container):
        code, message = container.process.returncode, container.last_words.read_text()
        if code and not message and container.spec["terminationMessagePolicy"] == "FallbackToLogsOnError":
            message = container.log.read_text()[-2048:]
        ended = {"exitCode": 128 - code if code < 0 else code, "reason": "Error" if code else "Completed"}
        container.status |= {"started": False, "ready": False, "state": {"terminated": ended | {"message": message}}}

    def _volume(self, volume):
        if claim := volume.get("persistentVolumeClaim"):
            folder = self.folder.parent / f"{self.namespace}-{claim['claimName']}"
        else:
            folder = self.folder / "volumes" / volume["name"]
        folder.mkdir(parents=True, exist_ok=True)
        for source in volume.get("projected", {}).get("sources", [volume]):
            for name, content in self._files(source).items():
                (folder / name).parent.mkdir(exist_ok=True)
                (folder / name).write_bytes(content)
        return folder

    def _files(self, source):
        if token := source.get("serviceAccountToken"):
            return {token["path"]: self.cluster.token_of(self.namespace, self.spec["serviceAccountName"]).encode()}
        if fields := source.get("downwardAPI"):
            return {item["path"]: self.field(item["fieldRef"]["fieldPath"]).encode() for item in fields["items"]}
        for kind in {"secret", "configMap"} & source.keys():
            content, items = self.content(kind, source[kind]), source[kind].get("items")
            return {item["path"]: content[item["key"]] for item in items} if items else content
        return {}

    def _passes(self, container, name):
        """A probe that has passed is asked again only at its own period, to spare the processor."""
        if not (probe := container.spec.get(name)):
            return True
        if container.status["ready"] and time.monotonic() < container.probed + probe["periodSeconds"]:
            return True
        container.probed = time.monotonic()
        return self.probe(container, probe)

    def probe(self, container, probe):
        if "exec" in probe:
            return container.execute(*probe["exec"]["command"]).returncode == 0
        with suppress(OSError, grpc.RpcError):
            if "tcpSocket" in probe:
                socket.create_connection((self.address, self.port(probe["tcpSocket"]["port"]))).close()
                return True
            options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
            with grpc.insecure_channel(f"{self.address}:{probe['grpc']['port']}", options) as channel:
                request = HealthCheckRequest(service=probe["grpc"].get("service", ""))
                return HealthStub(channel).Check(request, timeout=30).status == HealthCheckResponse.SERVING
        return False

    def _report(self):
        states = [container.status["state"] for container in self.containers]
        phase = "Running" if any(container.process for container in self.containers) else "Pending"
        if all("terminated" in state for state in states):
            failed, policy = any(state["terminated"]["exitCode"] for state in states), self.spec["restartPolicy"]
            if self.deleted.is_set() or policy == "Never" or (policy == "OnFailure" and not failed):
                phase = "Failed" if failed else "Succeeded"
        status = {"phase": phase, "podIP": self.address, "podIPs": [{"ip": self.address}], "startTime": self._began}
        status["containerStatuses"] = [dict(container.status) for container in self.containers]
        if (status, self.ready) != self._reported:
            self._reported = (status, self.ready)
            conditions = [{"type": "Ready", "status": str(self.ready), "lastTransitionTime": _now()}]
            self.cluster.call("PATCH", f"{self._path}/status", {"status": status | {"conditions": conditions}})

    def _end(self):
        began, running = time.monotonic(), [container for container in self.containers if container.running]
        for container in running:
            pause = container.spec.get("lifecycle", {}).get("preStop", {}).get("sleep", {}).get("seconds", 0)
            time.sleep(min(pause, self._grace))
            container.signal(signal.SIGTERM)
        while any(container.running for container in running) and time.monotonic() < began + self._grace:
            time.sleep(0.05)
        for container in running:
            container.signal(signal.SIGKILL)
            container.process.kill()
            container.process.wait()
            self._note_exit(container)
        with suppress(OSError):
            self._report()
            options = {"gracePeriodSeconds": 0, "preconditions": {"uid": self.metadata["uid"]}}
            self.cluster.call("DELETE", self._path, options)


def _now():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
