"""`--spark`, and the two commands that Spark's pods run."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated

from typer import Option, Typer

from endcap.cli.serving import interrupt_on_signals
from endcap.errors import Cancelled, EndcapError, InvalidInput, NotReady, Unavailable

if TYPE_CHECKING:
    from endcap.progress import Progress
    from endcap.runtime.settings import Settings
    from endcap.store.store import Store
    from endcap.training.engine import Engine

Master = Annotated[
    str | None, Option("--spark", metavar="MASTER", help="Run on Spark, such as local[4] or spark://HOST:7077.")
]
Executors = Annotated[int | None, Option(min=1, max=10**9, help="With --spark: how many executors.")]
Cores = Annotated[int | None, Option(min=1, max=10**9, help="With --spark: each executor's cores.")]
Memory = Annotated[int | None, Option(min=1, max=10**9, help="With --spark: each executor's memory.")]
Deadline = Annotated[int | None, Option(min=1, max=10**9, help="With --server and --spark: when to give up.")]

app = Typer(help="What Spark's pods run on Kubernetes.", no_args_is_help=True)


@contextmanager
def engine(master: str | None, store: Store, settings: Settings, progress: Progress) -> Iterator[Engine]:
    """Spark at `master`, or else this machine."""
    if master is None:
        from endcap.training.engine import HERE

        yield HERE
        return
    if not master.startswith(("local", "spark://", "k8s://")):
        raise InvalidInput(
            f"--spark takes local[N], spark://HOST:PORT, k8s://URL or, with --server, k8s: not {master!r}"
        )
    _require_spark()
    from endcap.spark import properties
    from endcap.spark.engine import Spark
    from endcap.spark.session import session

    spark = settings.spark
    address = properties.Address(settings.host, settings.advertised_host, settings.allow_unauthenticated)
    ours = {"spark.log.level": "INFO"} if settings.log_level == "debug" else {}
    progress("starting Spark's executors", 0)
    with session(ours | properties.of(master, spark, address), store.work, spark.start_seconds) as cluster:
        yield Spark(cluster, spark.block_events)


@app.command()
def driver(description: str) -> None:
    """Carry a job as far as its verdict. The trainer starts this, and publishes the result."""
    from endcap.runtime.settings import load

    interrupt_on_signals()
    settings = load()
    settings = settings.of(settings.tenant)
    from endcap.runtime import logs
    from endcap.runtime.jobs import Jobs
    from endcap.spark.settings import JOB_LABEL
    from endcap.store.store import Store
    from endcap.training.job import Job, Run
    from endcap.v1.trainer_pb2 import JOB_STATE_RUNNING

    job, jobs, store = Job.model_validate_json(description), Jobs(settings), Store(settings.data, settings.tenant)

    def tell(**fields: str | float) -> None:
        with suppress(Unavailable):  # hours of work should outlast a restart of Redis
            if not jobs.update(job.id, JOB_STATE_RUNNING, fields):
                raise Cancelled(f"job {job.id} has ended")

    def progress(activity: str, done: float) -> None:
        tell(activity=activity, done=done)

    assert job.spark
    ours = {"spark.app.name": job.pod, "spark.kubernetes.driver.pod.name": job.pod, "spark.log.level": "WARN"}
    conf = ours | {f"spark.kubernetes.executor.label.{JOB_LABEL}": job.id} | settings.spark.conf
    settings = settings.model_copy(
        update={"spark": settings.spark.model_copy(update={"conf": conf, **dict(job.spark)})}
    )
    try:
        with engine(settings.spark.master, store, settings, progress) as spark:
            Run(store, job, progress, spark).judge()
    except Exception as error:
        tell(error=str(error) if isinstance(error, EndcapError) else f"an internal error: {logs.cause(error)}")
        raise


@app.command()
def executor() -> None:
    """Become one of a driver's executors."""
    _require_spark()
    from endcap.spark.executor import command

    words = command(os.environ)
    os.execvp(words[0], words)


def _require_spark() -> None:
    if not find_spec("pyspark"):
        raise NotReady('--spark needs the spark extra: run `pip install ".[spark]"` in your clone of Endcap')
