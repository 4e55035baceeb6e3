"""Every event and every product update, kept for good and counted once."""

import uuid
from dataclasses import dataclass

import polars as pl

from endcap.data import events, products
from endcap.store.location import Location
from endcap.store.manifest import Snapshot
from endcap.store.table import Table

IMPORTED = pl.col("import_id").is_not_null()


@dataclass(frozen=True)
class Counts:
    events: int
    customers: int
    products: int


class Lake:
    def __init__(self, location: Location) -> None:
        self._events = Table(location / "events", pl.Schema({**events.SCHEMA, "import_id": pl.String()}))
        self._products = Table(location / "products", products.SCHEMA)

    def import_events(self, batch: pl.DataFrame) -> int:
        """Add the events that no earlier import brought, all or none, and count them."""
        return self._add(batch.with_columns(import_id=pl.lit(uuid.uuid4().hex)), known=IMPORTED)

    def add_live_events(self, batch: pl.DataFrame) -> int:
        """Add the events that the lake has never seen, and count them."""
        return self._add(batch.with_columns(import_id=pl.lit(None, pl.String)), known=pl.lit(True))

    def update_products(self, updates: pl.DataFrame) -> int:
        """Set the fields that are not null, and count the products that this adds or changes."""

        def changes(log: pl.LazyFrame) -> pl.DataFrame:
            touched = log.join(updates.lazy(), on="product_id", how="semi")
            before = updates.lazy().join(
                _catalogue(touched), on="product_id", how="left", suffix="_was", coalesce=False
            )
            differs = (pl.col(f).is_not_null() & pl.col(f).ne_missing(pl.col(f"{f}_was")) for f in products.FIELDS)
            return before.filter(pl.any_horizontal(differs)).select(*products.FIELDS).collect()

        return self._products.append(changes)

    def snapshot(self) -> Snapshot:
        return Snapshot(events=self._events.commit(), products=self._products.commit())

    def arrivals(self, after: int, until: int | None = None) -> pl.LazyFrame:
        """The events that later commits than `after` added, with the superseded ones."""
        return self._events.rows(until).filter(pl.col("commit") > after)

    def events(self, snapshot: Snapshot | None = None) -> pl.LazyFrame:
        """The events that count: an imported line supersedes live events for the same order and product."""
        rows = self._events.rows(snapshot.events if snapshot else None)
        imported, live = rows.filter(IMPORTED), rows.filter(~IMPORTED)
        if live.head(1).collect().is_empty():
            return imported
        for identity in (pl.col("key"), events.line()):
            live = live.join(imported.select(same=identity), left_on=identity, right_on="same", how="anti")
        return pl.concat([imported, live])

    def products(self, snapshot: Snapshot | None = None) -> pl.LazyFrame:
        return _catalogue(self._products.rows(snapshot.products if snapshot else None))

    def counts(self) -> Counts:
        counted = self.events()
        named = pl.concat([counted.select("product_id"), self._products.rows().select("product_id")])
        totals = counted.select(events=pl.len(), customers=pl.col("customer_id").drop_nulls().n_unique())
        distinct = named.select(pl.col("product_id").n_unique()).collect().item()
        return Counts(**totals.collect().row(0, named=True), products=distinct)

    def compact(self) -> None:
        self._events.compact()
        self._products.compact()

    def _add(self, batch: pl.DataFrame, known: pl.Expr) -> int:
        distinct = batch.lazy().filter(pl.col("key").is_first_distinct())
        return self._events.append(
            lambda rows: distinct.join(rows.filter(known).select("key"), on="key", how="anti").collect()
        )


def _catalogue(log: pl.LazyFrame) -> pl.LazyFrame:
    return products.latest(log.sort("commit").drop("commit"))
