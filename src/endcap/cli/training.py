"""`endcap train`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

from typer import Option

from endcap import defaults
from endcap.cli import output, spark, wording
from endcap.cli.options import Alias, Assignments, Data, Json, MinCustomers, Server, Since, connect, open_store, recipe
from endcap.errors import EndcapError, InvalidInput, NotReady

if TYPE_CHECKING:
    from endcap.client import Client
    from endcap.progress import Progress
    from endcap.runtime.settings import Settings
    from endcap.store.store import Store
    from endcap.v1.model_pb2 import ModelVersion, Recipe


def train(
    model: Annotated[str, Option(help="The algorithm.")] = defaults.MODEL,
    assignments: Assignments = None,
    tune: Annotated[bool, Option(help="Search for settings and score them, or only fit once.")] = True,
    retune: Annotated[bool, Option("--retune", help="Search again, and do not reuse the live settings.")] = False,
    since: Since = None,
    min_customers: MinCustomers = 1,
    alias: Alias = defaults.ALIAS,
    master: spark.Master = None,
    executors: spark.Executors = None,
    executor_cores: spark.Cores = None,
    executor_memory_mb: spark.Memory = None,
    deadline_seconds: spark.Deadline = None,
    data: Data = None,
    server: Server = None,
    as_json: Json = False,
) -> None:
    """Tune a model, evaluate it, and publish it if it passes. --server takes the trainer's address."""
    request = recipe(model, assignments, tune, since, min_customers)
    if retune and not tune:
        raise InvalidInput("--retune searches and --no-tune does not: leave one out")
    request.retune = retune
    sizes = {"executors": executors, "executor_cores": executor_cores, "executor_memory_mb": executor_memory_mb}
    if master is None and any(sizes.values()):
        raise InvalidInput("executors belong to Spark: add --spark")
    if deadline_seconds and not (master and server):
        raise InvalidInput("--deadline-seconds is kept by the trainer: add --server and --spark k8s")
    if server and master not in (None, "k8s"):
        raise InvalidInput("the trainer's settings name its Spark master: with --server, give --spark k8s")
    with output.progress() as progress:
        if server:
            from endcap.v1.trainer_pb2 import SparkSize

            size = SparkSize(
                **{name: value or 0 for name, value in sizes.items()}, deadline_seconds=deadline_seconds or 0
            )
            client = connect(server, data)
            version = await_job(client, client.submit(request, alias, size if master else None), progress)
        else:
            store, settings = open_store(data)
            settings = settings.model_copy(update={"spark": settings.spark.sized(**sizes)})
            version = train_here(store, settings, request, alias, progress, master)
    if as_json:
        output.emit({"model_version": version.version, **output.fields(version)})
    else:
        show(version, filtered=bool(since) or min_customers > 1)
    overrule = f"To overrule: endcap models promote {version.version}" + f" --alias {alias}" * (alias != defaults.ALIAS)
    if not version.verdict.passed:
        raise NotReady(f"not published: {version.verdict.reason}. {overrule}")
    if alias not in version.aliases:
        raise NotReady(f"not live: {alias} was changed meanwhile. {overrule}")


def train_here(
    store: Store, settings: Settings, request: Recipe, alias: str, progress: Progress, master: str | None = None
) -> ModelVersion:
    from endcap.runtime import reports
    from endcap.runtime.recipes import recipe_of
    from endcap.training.job import Job, Run

    job = Job.new(store, recipe_of(request, settings), alias)
    with spark.engine(master, store, settings, progress) as engine:
        run = Run(store, job, progress, engine)
        run.publish()
    version = reports.version(store, run.fit())
    store.prune(settings.keep_versions)
    return version


def await_job(client: Client, job_id: str, progress: Progress) -> ModelVersion:
    """Ctrl-C cancels the job."""
    try:
        for job in client.watch(job_id):
            progress(job.activity or "waiting for a worker", job.done)
    except KeyboardInterrupt:
        client.cancel(job_id)
        raise
    if not job.HasField("result"):
        raise EndcapError(f"job {job_id} " + (f"failed: {job.error}" if job.error else "was cancelled"))
    return job.result


def show(version: ModelVersion, *, filtered: bool = False) -> None:
    settings = sorted(output.fields(version)["settings"].items())
    chosen = ", ".join(
        f"{k}={v:.3g}" if isinstance(v, float) else f"{k}={v}" for k, v in settings if v not in (None, [])
    )
    counts = f"{version.events:,} events, {version.customers:,} customers and {version.products:,} products"
    print(f"Trained {version.model} on {'a part of ' * filtered}{counts}.")
    if chosen:
        print(f"Settings: {chosen}")
    for line in wording.choices(version):
        print(line)
    if version.HasField("evaluation"):
        print()
        output.scores({version.model: version.evaluation})
        print()
    if version.aliases:
        print(f"Published version {version.version} as {', '.join(version.aliases)}: {version.verdict.reason}.")
    if version.HasField("evaluation"):
        print(wording.outcome(version.evaluation))
