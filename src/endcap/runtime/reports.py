"""Results, as the messages that both the services and the command line give."""

from __future__ import annotations

from collections.abc import Collection

from google.protobuf.json_format import ParseDict

from endcap import defaults
from endcap.evaluation.results import Evaluation
from endcap.store.manifest import Manifest
from endcap.store.runs import Report
from endcap.store.store import Store
from endcap.v1 import model_pb2
from endcap.v1.ingest_pb2 import Product, Tags


def evaluation(result: Evaluation) -> model_pb2.Evaluation:
    return ParseDict(result.model_dump(mode="json"), model_pb2.Evaluation(), ignore_unknown_fields=True)


def version(store: Store, manifest: Manifest) -> model_pb2.ModelVersion:
    verdict = store.versions.verdict(manifest.version)
    fields = manifest.model_dump(mode="json") | {
        "verdict": verdict.model_dump() if verdict else None,
        "aliases": [alias for alias, current in store.promotions.current().items() if current == manifest.version],
    }
    return ParseDict(fields, model_pb2.ModelVersion(), ignore_unknown_fields=True)


def products(store: Store, product_ids: Collection[str]) -> list[Product]:
    """Those that the catalogue has."""
    rows = store.lake.named_products(product_ids).collect().to_dicts()
    return [Product(tags=Tags(values=row.pop("tags")), **row) for row in rows]


def versions(store: Store) -> list[model_pb2.ModelVersion]:
    return [version(store, manifest) for manifest in store.versions.all()]


def run(report: Report) -> model_pb2.RunReport:
    fields = report.model_dump(mode="json")
    fields["result"] = fields["manifest"] and fields["manifest"] | {"verdict": fields["verdict"]}
    return ParseDict(fields, model_pb2.RunReport(), ignore_unknown_fields=True)


def runs(store: Store, alias: str, limit: int) -> list[model_pb2.RunReport]:
    return [run(report) for report in store.runs.newest(alias, limit or defaults.RUNS)]
