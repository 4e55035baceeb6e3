"""Start Spark, check that its executors can work, and put its failures into one line."""

import os
import re
import secrets
import shutil
import sys
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from importlib.metadata import version

from py4j.protocol import Py4JError, Py4JJavaError
from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkException

from endcap import errors
from endcap.errors import EndcapError, NotReady
from endcap.spark.blocks import Cluster
from endcap.store.location import Location


@contextmanager
def session(properties: Mapping[str, str], work: Location, start_seconds: float) -> Iterator[Cluster]:
    """Its scratch folder is in `work`, and is deleted at the end."""
    if not (os.environ.get("JAVA_HOME") or shutil.which("java")):
        raise NotReady("Spark needs Java 17 or later: put java on PATH, or set JAVA_HOME")
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")  # which is not used here
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    os.environ.setdefault("SPARK_LOCAL_IP", properties["spark.driver.bindAddress"])
    own = f"spark-{secrets.token_hex(8)}"
    scratch = Location(str(work.folder or work.url)) / own  # executors have another working directory
    with explaining(), ExitStack() as stack:
        stack.callback(lambda: work.delete(f"{own}/{name}" for name in scratch.names()))
        # Records are batched as a shuffle batches them, or a union would serialise them all again.
        context = stack.enter_context(SparkContext(conf=SparkConf().setAll(list(properties.items())), batchSize=-1))
        _greet(cluster := Cluster(context, scratch), start_seconds)
        yield cluster


@contextmanager
def explaining() -> Iterator[None]:
    try:
        yield
    except Py4JJavaError as error:
        raise _explained(str(error)) from error
    except (Py4JError, PySparkException) as error:
        raise EndcapError(f"Spark's Java process has ended: check its version and memory ({error})") from error


def _greet(cluster: Cluster, seconds: float) -> None:
    """Spark would wait for ever for a first executor."""
    scratch, late = cluster.scratch.url, threading.Event()
    cluster.scratch.write("greeting", b"")

    def give_up() -> None:
        late.set()
        cluster.context.cancelAllJobs()

    def answer(_: int) -> tuple[str, bool]:
        return version("endcap"), Location(scratch).read("greeting") is not None

    (timer := threading.Timer(seconds, give_up)).start()
    try:
        ((release, shared),) = cluster.spread([0]).map(answer).collect()
    except Py4JJavaError:
        if late.is_set():
            raise NotReady(
                f"no Spark executor started in {seconds:g} s: check that the cluster has room for their size, "
                "and that they can reach this driver's `host`"
            ) from None
        raise
    finally:
        timer.cancel()
    if release != version("endcap"):
        raise NotReady(f"the executors have Endcap {release}, and the driver {version('endcap')}: install the same")
    if not shared:
        raise NotReady("the executors cannot see the store: use S3, or a folder that is mounted on all of them")


def _explained(trace: str) -> EndcapError:
    """An executor's own error, or else Spark's account without the stack traces."""
    if ours := re.search(r"^endcap\.errors\.(\w+): (.*)", trace, re.MULTILINE):
        kind: type[EndcapError] = getattr(errors, ours[1])
        return kind(ours[2])
    said = trace.partition("\n: ")[2].partition("\n\tat ")[0] or trace
    raised = re.findall(r"^[\w.]+(?::.*|Error)$", said.partition("Traceback")[2], re.MULTILINE)
    account = raised[-1] if raised else re.sub(r"^org\.apache\.[\w.]+: ", "", " ".join(said.split()))
    return EndcapError(f"Spark failed: {account[:600]}")
