"""`endcap status`."""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from endcap.cli import experiments, output
from endcap.cli.options import Data, Json, Server, connect, open_store

if TYPE_CHECKING:
    from google.protobuf.timestamp_pb2 import Timestamp

    from endcap.v1.model_pb2 import AliasStatus, Status

Rows = Iterator[tuple[str, str]]
_CAUSES = {"request": "on request", "schedule": "on schedule", "events": "after new events", "drift": "after drift"}


def status(data: Data = None, server: Server = None, as_json: Json = False) -> None:
    """Show what is live and how good it is, the ingest lag and the shards. --server takes the router's address."""
    if server:
        report = connect(server, data).status()
    else:
        store, settings = open_store(data)
        from endcap.runtime import overview

        report = overview.from_store(store, settings)
    if as_json:
        output.emit(output.fields(report) | {"model_version": report.model_version or None})
    else:
        output.table(["", ""], _rows(report))


def _rows(report: Status) -> Rows:
    counts = f"{report.events:,} events, {report.customers:,} customers, {report.products:,} products"
    yield "data", f"about {counts}" if report.estimated else counts
    for model in report.models:
        yield from _model(model, report)
    if not report.models:
        yield "model", "none yet"
    for experiment in report.experiments:
        yield f"experiment {experiment.name}", experiments.standing(experiment)
    if report.HasField("undrained_events"):
        yield "ingest lag", f"{report.undrained_seconds:.1f} s, with {report.undrained_events:,} events only in Redis"
    elif report.running:
        yield "ingest lag", "unknown: Redis is off or does not answer"
    yield from _shards(report) if report.running else [("services", "not running")]


def _model(model: AliasStatus, report: Status) -> Rows:
    version, serving = model.promoted, report.aliases.get(model.alias)
    described = f"{version.model}, trained {_ago(version.created_at)} on {version.events:,} events"
    yield f"model {model.alias}", f"{version.version}: {described if version.model else 'missing or damaged'}"
    if serving != version.version:
        yield "  not live yet", f"routers serve {serving or 'nothing'}"
    scores = version.evaluation
    tested = f"NDCG@{scores.k} {scores.scores.ndcg:.4f}, where best sellers have {scores.best_sellers.ndcg:.4f}"
    yield "  hold-out", tested if version.HasField("evaluation") else "none"
    if model.HasField("hit_rate"):
        rate = model.hit_rate
        earlier = f", and {rate.earlier:.1%} before" if rate.HasField("earlier") else ""
        yield "  live hit rate", f"{rate.recent:.1%} over {rate.customers:,} customers{earlier}"
    if (run := model.last_run).job_id not in ("", version.version):
        why = run.error or (run.result.verdict.reason if run.outcome == "refused" else "")
        yield "  last run", f"{_ago(run.started_at)}, {_CAUSES[run.cause]}: {run.outcome}" + (why and f" ({why})")
    if model.held:
        yield "  held", f"by a rollback, until `endcap models release --alias {model.alias}`"
    elif model.HasField("next_run"):
        yield "  next run", f"{model.next_run.ToDatetime():%Y-%m-%d %H:%M} UTC"


def _shards(report: Status) -> Rows:
    wanted = {model.promoted.version for model in report.models}
    for count in sorted({shard.count for shard in report.shards}):
        for index in range(count):
            states = [
                f"{'loading' if wanted.difference(shard.versions) else 'ready'} at {shard.address}"
                for shard in report.shards
                if (shard.index, shard.count) == (index, count)
            ]
            yield f"shard {index} of {count}", ", ".join(states) or "DOWN"
    if not report.shards:
        yield "shards", "all DOWN"


def _ago(then: Timestamp) -> str:
    seconds = max(0, time.time() - then.seconds)
    for unit, size in (("days", 86_400), ("hours", 3_600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f} {unit} ago"
    return f"{seconds:.0f} s ago"
