"""Results, as the messages that both the services and the command line give."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from google.protobuf.json_format import ParseDict

from endcap import defaults
from endcap.errors import Unavailable
from endcap.evaluation.results import Evaluation
from endcap.store.manifest import Manifest
from endcap.store.runs import Report
from endcap.store.store import Store
from endcap.v1 import model_pb2

if TYPE_CHECKING:
    from redis import Redis


def evaluation(result: Evaluation) -> model_pb2.Evaluation:
    return ParseDict(result.model_dump(mode="json"), model_pb2.Evaluation(), ignore_unknown_fields=True)


def version(store: Store, manifest: Manifest) -> model_pb2.ModelVersion:
    verdict = store.versions.verdict(manifest.version)
    fields = manifest.model_dump(mode="json") | {
        "verdict": verdict.model_dump() if verdict else None,
        "aliases": [alias for alias, current in store.promotions.current().items() if current == manifest.version],
    }
    return ParseDict(fields, model_pb2.ModelVersion(), ignore_unknown_fields=True)


def versions(store: Store) -> list[model_pb2.ModelVersion]:
    return [version(store, manifest) for manifest in store.versions.all()]


def run(report: Report) -> model_pb2.RunReport:
    fields = report.model_dump(mode="json")
    fields["result"] = fields["manifest"] and fields["manifest"] | {"verdict": fields["verdict"]}
    return ParseDict(fields, model_pb2.RunReport(), ignore_unknown_fields=True)


def runs(store: Store, alias: str, limit: int) -> list[model_pb2.RunReport]:
    return [run(report) for report in store.runs.newest(alias, limit or defaults.RUNS)]


def status(store: Store, redis: Redis | None, serving: dict[str, str] | None = None) -> model_pb2.Status:
    """`serving` is what the routers serve under each alias. Without it, report what is promoted."""
    aliases = store.promotions.current() if serving is None else serving
    report = model_pb2.Status(model_version=aliases.get(defaults.ALIAS, ""), aliases=aliases)
    if redis:  # before the lake, so that an event on its way there is counted at least once
        from endcap.store.live import Keys
        from endcap.store.stream import EventStream

        with suppress(Unavailable):
            report.undrained_events, report.undrained_seconds = EventStream(redis, Keys(store.tenant)).backlog()
    counts = store.lake.counts()
    report.events, report.customers, report.products = counts.events, counts.customers, counts.products
    return report
