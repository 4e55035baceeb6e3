"""What an executor's pod runs. Spark's own start-up script for this is not in the pyspark package."""

from collections.abc import Mapping
from pathlib import Path

import pyspark

from endcap.errors import InvalidInput

_BACKEND = "org.apache.spark.scheduler.cluster.k8s.KubernetesExecutorBackend"
_ARGUMENTS = {
    "--driver-url": "SPARK_DRIVER_URL",
    "--executor-id": "SPARK_EXECUTOR_ID",
    "--cores": "SPARK_EXECUTOR_CORES",
    "--app-id": "SPARK_APPLICATION_ID",
    "--hostname": "SPARK_EXECUTOR_POD_IP",
    "--resourceProfileId": "SPARK_RESOURCE_PROFILE_ID",
    "--podName": "SPARK_EXECUTOR_POD_NAME",
}


def command(given: Mapping[str, str]) -> list[str]:
    """From the variables that the driver has set on the pod."""
    if missing := [name for name in _ARGUMENTS.values() if name not in given]:
        raise InvalidInput(f"{missing[0]} is not set: only a Spark driver on Kubernetes starts this command")
    numbered = {int(name.rpartition("_")[2]): value for name, value in given.items() if "SPARK_JAVA_OPT_" in name}
    return [
        f"{given['JAVA_HOME']}/bin/java" if given.get("JAVA_HOME") else "java",
        *(numbered[number] for number in sorted(numbered)),
        f"-Xmx{given['SPARK_EXECUTOR_MEMORY']}",
        *("-cp", str(Path(pyspark.__file__).with_name("jars") / "*"), _BACKEND),
        *(word for flag, name in _ARGUMENTS.items() for word in (flag, given[name])),
    ]
