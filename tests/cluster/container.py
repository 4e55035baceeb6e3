"""A Pod's container as a local process, in a bubblewrap sandbox with the Pod's user, mounts and host names.

An image is this checkout, its virtual environment and the machine's /usr. Pods share the machine's network, so each
has a loopback address of its own, which takes the place of 0.0.0.0 in its command and environment.
"""

import base64
import math
import os
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
from kubernetes.utils import parse_quantity

from tests.servers import program

ROOT = Path(__file__).parents[2]
_TOOLS = (ROOT / ".tools").resolve()
_IMAGE = [
    *map(Path, ["/usr", "/bin", "/lib", "/lib64", "/etc/alternatives", "/etc/ld.so.cache", "/etc/ssl"]),
    *Path("/etc").glob("java*"),
    *map(Path, [sys.base_prefix, sys.prefix, ROOT, _TOOLS]),
]
_ENTRYPOINTS = {"endcap": ["endcap"], "valkey": [], "seaweedfs": ["weed"]}  # by the first word of an image's name
_KERNELS = ROOT / ".kernel_cache"


class Container:
    def __init__(self, pod, spec):
        self.pod, self.spec, self.name = pod, spec, spec["name"]
        self.log = pod.folder / f"{self.name}.log"
        self.process, self.probed = None, 0.0
        self.status = {"name": self.name, "image": spec["image"], "imageID": "", "ready": False, "restartCount": 0}
        self.status["state"] = {"waiting": {"reason": "ContainerCreating"}}

    def start(self):
        """Raises LookupError if there is no such image."""
        entrypoint = _ENTRYPOINTS[re.split("[-:]", self.spec["image"].rpartition("/")[2])[0]]
        command = [*self.spec.get("command", entrypoint), *self.spec.get("args", [])]
        environment = self._environment()
        command = [self._localised(_expanded(part, environment)) for part in command]
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                self._sandboxed(command), env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def execute(self, *command, **options):
        """What `kubectl exec` does."""
        sandboxed = self._sandboxed(list(map(str, command)))
        return subprocess.run(sandboxed, env=self._environment(), capture_output=True, text=True, **options)

    def signal(self, number):
        """Bubblewrap passes no signal on, so send it to the container's first process."""
        with suppress(psutil.NoSuchProcess):
            for first in psutil.Process(self.process.pid).children() if self.running else ():
                first.send_signal(number)

    @property
    def running(self):
        return bool(self.process) and self.process.poll() is None

    @property
    def last_words(self):
        return self.pod.folder / f"{self.name}.termination"

    def _sandboxed(self, command):
        security = self.pod.spec.get("securityContext", {}) | self.spec.get("securityContext", {})
        user = security.get("runAsUser", 10001)
        options = [
            "--die-with-parent",
            "--new-session",
            "--unshare-user",
            "--unshare-pid",
            "--as-pid-1",
            "--unshare-uts",
        ]
        options += ["--uid", user, "--gid", user, "--hostname", self.pod.name[:63], "--proc", "/proc", "--dev", "/dev"]
        self.last_words.touch()
        options += ["--bind", self.last_words, self.spec["terminationMessagePath"], "--dir", "/tmp"]
        for name, path in self.pod.system_files(user).items():
            options += ["--ro-bind", path, name]
        for mount in sorted(self.spec.get("volumeMounts", []), key=lambda mount: mount["mountPath"]):
            source = self.pod.volumes[mount["name"]] / mount.get("subPath", "")
            if mount["mountPath"] == self._variables().get("NUMBA_CACHE_DIR"):  # or each Pod would compile for a minute
                (source := _KERNELS).mkdir(exist_ok=True)
            options += ["--ro-bind" if mount.get("readOnly") else "--bind", source, mount["mountPath"]]
        for path in _IMAGE:
            options += ["--ro-bind-try", path, path]
        options += ["--remount-ro", "/"] * security.get("readOnlyRootFilesystem", False)
        return [program("bwrap"), *map(str, options), "--chdir", self.spec.get("workingDir", "/tmp"), *command]

    def _environment(self):
        java = Path(program("java")).parents[1]
        return {
            "PATH": os.pathsep.join(map(str, [Path(sys.prefix, "bin"), _TOOLS / "bin", java / "bin", os.defpath])),
            "HOME": "/tmp",
            "HOSTNAME": self.pod.name,
            "JAVA_HOME": str(java),
            "KUBERNETES_SERVICE_HOST": "127.0.0.1",
            "KUBERNETES_SERVICE_PORT": str(self.pod.cluster.port),
            "SPARK_LOCAL_IP": self.pod.address,
            "AWS_EC2_METADATA_DISABLED": "true",
            **{name: value for name, value in os.environ.items() if name.startswith("OPENBLAS_")},
            **{name: self._localised(value) for name, value in self._variables().items()},
        }

    def _variables(self):
        variables = {}
        for source in self.spec.get("envFrom", []):
            kind = "secret" if "secretRef" in source else "configMap"
            variables |= {key: value.decode() for key, value in self.pod.content(kind, source[f"{kind}Ref"]).items()}
        for variable in self.spec.get("env", []):
            if "valueFrom" not in variable:
                variables[variable["name"]] = _expanded(variable.get("value", ""), variables)
            elif (value := self._referred(**variable["valueFrom"])) is not None:
                variables[variable["name"]] = value
        return variables

    def _referred(self, fieldRef=None, resourceFieldRef=None, secretKeyRef=None, configMapKeyRef=None):
        if fieldRef:
            return self.pod.field(fieldRef["fieldPath"])
        if resourceFieldRef:
            bound, resource = resourceFieldRef["resource"].split(".")
            return str(math.ceil(parse_quantity(self.spec["resources"][bound][resource])))
        reference = secretKeyRef or configMapKeyRef
        content = self.pod.content("secret" if secretKeyRef else "configMap", reference)
        return (
            None
            if reference.get("optional") and reference["key"] not in content
            else content[reference["key"]].decode()
        )

    def _localised(self, text):
        return text.replace("0.0.0.0", self.pod.address)


def decoded(kind, resource):
    """A Secret's or a ConfigMap's content, as bytes by key."""
    decode = base64.b64decode if kind == "secret" else str.encode
    return {key: decode(value) for key, value in resource.get("data", {}).items()}


def _expanded(text, variables):
    return re.sub(r"\$\((\w+)\)", lambda match: variables.get(match[1], match[0]), text)
