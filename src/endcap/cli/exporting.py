"""`endcap export`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from endcap import defaults
from endcap.cli import output, spark
from endcap.cli.options import Data, Json, Length, ServedAlias, Server, connect, open_store
from endcap.errors import InvalidInput
from endcap.progress import silent

if TYPE_CHECKING:
    import polars as pl

    from endcap.v1.recommender_pb2 import RecommendResponse


@dataclass
class _Origin:
    """What the file does not say of its lists."""

    versions: set[str] = field(default_factory=set)
    degraded: int = 0
    impersonal: int = 0


def export(
    out: Annotated[Path, Option(help="A .csv or .parquet file to write.")],
    customers: Annotated[Path | None, Option(help="A file of ids, one to a line.", show_default="everyone")] = None,
    placement: Annotated[str, Option(metavar="NAME", help="With its filter and rules.")] = defaults.PLACEMENT,
    n: Length = defaults.LIST_LENGTH,
    alias: ServedAlias = "",
    master: spark.Master = None,
    data: Data = None,
    server: Server = None,
    as_json: Json = False,
) -> None:
    """Write each customer's list: customer_id, rank, product_id, score."""
    origin = _Origin()
    if not server:
        tables = _from_store(data, customers, placement, n, alias, master, origin)
    elif master is not None:
        raise InvalidInput("--spark needs the store: give --data instead of --server")
    elif customers:
        from endcap.data.exports import read_customer_ids

        lists = connect(server, data).stream(
            read_customer_ids(customers)[0].unique(), n=n, alias=alias, placement=placement
        )
        tables = _tables(lists, origin)
    else:
        raise InvalidInput("a router does not list its customers: give --customers, or export with --data")
    from endcap.data import exports

    with output.progress() as progress:
        progress("exporting", 0)
        count = exports.write(tables, out)
    version = ", ".join(sorted(origin.versions))
    if origin.impersonal:
        output.note(f"{origin.impersonal:,} of the lists are not personal. A router takes each line exactly as an id.")
    if origin.degraded:
        output.note(f"warning: {origin.degraded:,} of the lists are degraded, as a part did not answer: export again.")
    if as_json:
        output.emit({"customers": count, "degraded": origin.degraded, "model_version": version, "out": str(out)})
    else:
        print(f"Wrote lists for {count:,} customers to {out}, from version {version}.")


def _from_store(
    data: str | None, customers: Path | None, name: str, n: int, alias: str, master: str | None, origin: _Origin
) -> Iterator[pl.DataFrame]:
    store, settings = open_store(data)
    from endcap.ranking.placements import named

    placement = named(name, settings.placements)
    manifest = store.promoted(alias or placement.alias)
    origin.versions.add(manifest.version)
    from endcap.data.exports import read_customer_ids

    ids, strangers = read_customer_ids(customers, store.lake.events()) if customers else (None, 0)
    if strangers:
        output.note(f"{strangers:,} of the ids in {customers} have no events, so their lists are not personal.")

    def tables() -> Iterator[pl.DataFrame]:
        with spark.engine(master, store, settings, silent) as engine:
            yield from engine.lists(store, manifest, ids, n, placement)

    return tables()


def _tables(lists: Iterable[tuple[str, RecommendResponse]], origin: _Origin) -> Iterator[pl.DataFrame]:
    import polars as pl

    from endcap.data.exports import COLUMNS

    rows = []
    for customer_id, response in lists:
        origin.versions.add(response.model_version)
        origin.degraded += response.degraded
        origin.impersonal += response.fallback
        rows += [(customer_id, rank, each.product_id, each.score) for rank, each in enumerate(response.products, 1)]
        if len(rows) >= 100_000:
            yield pl.DataFrame(rows, COLUMNS, orient="row")
            rows = []
    yield pl.DataFrame(rows, COLUMNS, orient="row")
