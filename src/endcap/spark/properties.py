"""Spark's configuration for one job."""

import ipaddress
from pathlib import Path
from typing import NamedTuple

import yaml

from endcap.errors import InvalidInput
from endcap.spark.settings import SparkSettings

_HEAP_SHARE, _LEAST_HEAP_MB = 0.4, 520  # the work is done in Python, and Java only holds and moves the blocks
_LOGGING = Path(__file__).with_name("log4j2.properties")
_JAVA = "-XX:+UseParallelGC"
_BRIEF = " -XX:TieredStopAtLevel=1"  # the optimising compiler would cost a local job more than it gives back
_ALWAYS: dict[str, object] = {
    "spark.ui.enabled": False,
    "spark.ui.showConsoleProgress": False,
    "spark.executor.extraJavaOptions": _JAVA,
    "spark.driver.maxResultSize": 0,
    "spark.rpc.message.maxSize": 2047,
    "spark.cleaner.periodicGC.interval": "2min",  # which is when old shuffle files are deleted
    "spark.python.unix.domain.socket.enabled": True,
    "spark.buffer.size": 2**20,
    # Python's workers keep the memory that a task has freed, since faulting it in again costs more than the task.
    "spark.executorEnv.MALLOC_MMAP_THRESHOLD_": 2**28,
    "spark.executorEnv.MALLOC_TRIM_THRESHOLD_": 2**29,
    # Vectors do not compress.
    "spark.rdd.compress": False,
    "spark.shuffle.compress": False,
    "spark.broadcast.compress": False,
    # A task has one core.
    "spark.executorEnv.ENDCAP_THREADS": 1,
    "spark.executorEnv.POLARS_MAX_THREADS": 1,
}


class Address(NamedTuple):
    """Where the driver listens for executors."""

    host: str = "127.0.0.1"
    advertised: str = ""
    allow_unauthenticated: bool = False


def of(master: str, settings: SparkSettings, address: Address) -> dict[str, str]:
    heap = max(_LEAST_HEAP_MB, int(_HEAP_SHARE * settings.executor_memory_mb))
    cores, rest = settings.executor_cores, settings.executor_memory_mb - heap
    sizes: dict[str, dict[str, object]] = {
        "executors": {"spark.executor.instances": settings.executors, "spark.cores.max": settings.executors * cores},
        "executor_cores": {"spark.executor.cores": cores},
        "executor_memory_mb": {"spark.executor.memory": f"{heap}m", "spark.executor.memoryOverhead": f"{rest}m"},
    }
    local, kubernetes = master.startswith("local"), master.startswith("k8s://")
    host, advertised, allow_unauthenticated = Address() if local else address
    if host in ("0.0.0.0", "::") and not advertised:
        raise InvalidInput(f"executors cannot call a driver at {host}: set advertised_host to this machine's address")
    chosen: dict[str, object] = _ALWAYS | {
        "spark.app.name": "endcap",
        "spark.master": master,
        "spark.driver.extraJavaOptions": f"{_JAVA} -Dlog4j2.configurationFile={_LOGGING.as_uri()}" + local * _BRIEF,
        "spark.driver.memory": f"{heap}m",
        "spark.driver.bindAddress": host,
        "spark.driver.host": advertised or host,
    }
    if not (_is_loopback(host) or allow_unauthenticated):
        chosen["spark.authenticate"] = True
    for name, properties in sizes.items():  # another cluster has defaults of its own, which fit its workers
        chosen |= properties if kubernetes or (name in settings.model_fields_set and not local) else {}
    chosen |= (_on_kubernetes(settings) if kubernetes else {}) | settings.conf
    return {name: str(value).lower() if isinstance(value, bool) else str(value) for name, value in chosen.items()}


def _on_kubernetes(settings: SparkSettings) -> dict[str, object]:
    """Spark overwrites the template's image and namespace with its own settings, so those are read from it."""
    try:
        pod = yaml.safe_load(Path(settings.executor_template).read_bytes())
        namespace, container = pod["metadata"]["namespace"], pod["spec"]["containers"][0]
        image = container["image"]
    except (OSError, yaml.YAMLError, LookupError, TypeError) as error:
        raise InvalidInput(
            f"a k8s:// master needs spark.executor_template, a Pod file with a namespace and an image: {error}"
        ) from None
    return {
        "spark.authenticate": True,
        "spark.network.crypto.enabled": True,
        "spark.network.crypto.authEngineVersion": 2,
        "spark.driver.port": 7078,
        "spark.blockManager.port": 7079,
        "spark.kubernetes.namespace": namespace,
        "spark.kubernetes.container.image": image,
        "spark.kubernetes.container.image.pullPolicy": container.get("imagePullPolicy", "IfNotPresent"),
        "spark.kubernetes.executor.podTemplateFile": settings.executor_template,
        "spark.kubernetes.executor.limit.cores": settings.executor_cores,
        # Each of these would need another permission.
        "spark.kubernetes.executor.disableConfigMap": True,
        "spark.kubernetes.driver.ownPersistentVolumeClaim": False,
        "spark.kubernetes.driver.reusePersistentVolumeClaim": False,
        "spark.kubernetes.driver.service.deleteOnTermination": False,
    }


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
