"""A stored version, opened: its model, its customers, and their lists without any server."""

import tempfile
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from endcap import limits
from endcap.data import activity, visitors
from endcap.data.ids import Ids
from endcap.freshness.basis import Basis
from endcap.freshness.refreshing import Live
from endcap.ranking import local
from endcap.ranking.customers import Customers
from endcap.ranking.model import Model
from endcap.ranking.placements import PLAIN, Placement
from endcap.store import buckets, layout
from endcap.store.feed import Feed
from endcap.store.manifest import Manifest
from endcap.store.store import Store


class Published:
    def __init__(self, store: Store, manifest: Manifest) -> None:
        self._store, self.manifest = store, manifest

    @cached_property
    def model(self) -> Model:
        """As it is now, with all that the lake has gained since the training."""
        (feed := self.feed()).learn()
        return Live.of(self.trained).refreshed(feed.changes()).model

    @property
    def trained(self) -> Model:
        return self._files[0]

    def feed(self, *, recording: bool = False) -> Feed:
        def customers(number: int) -> tuple[Ids, Customers]:
            rows = self.bucket(number)
            return Ids(pl.Series(list(rows), dtype=pl.String)), Customers.from_rows(
                self.trained.head, list(rows.values())
            )

        return Feed(self._store, self.manifest, *self._files, customers, recording=recording)

    @cached_property
    def _files(self) -> tuple[Model, Basis]:
        """Checked and memory-mapped. From S3 it goes through files that are deleted while still mapped."""
        here = (self._store.versions.location / self.manifest.version).folder
        with tempfile.TemporaryDirectory() as scratch:
            folder = here or Path(scratch)
            for name in self.manifest.checksums:
                content = self._store.versions.read(self.manifest, name)
                if not here:
                    (folder / name).parent.mkdir(parents=True, exist_ok=True)
                    (folder / name).write_bytes(content)
            return Model(layout.read_head(folder), layout.read_shapes(folder)), layout.read_basis(folder)

    def bucket(self, number: int) -> dict[str, bytes]:
        """The rows of one bucket, by customer."""
        name = buckets.name(number)
        content, label = self._store.versions.read(self.manifest, name), f"{name} of {self.manifest.version}"
        return buckets.read(content, label, self._store.lake.forgotten.tombstones())

    def current_buckets(self) -> Iterator[dict[str, bytes]]:
        """Every bucket, with the events that came after the training folded in, but for those of newcomers."""
        news = self._news()
        by_bucket = news.with_columns(bucket=buckets.of(news["customer_id"], self.manifest.buckets))
        parts = by_bucket.partition_by("bucket", as_dict=True)
        for number in range(self.manifest.buckets):
            _catch_up(self.trained, rows := self.bucket(number), parts.get((number,), news.clear()))
            yield rows

    def customers(
        self, customer_ids: pl.Series | None, visitor_id: str = "", among: range | None = None
    ) -> Iterator[tuple[pl.Series, Customers]]:
        """Batches of these customers, or of all, with the events that came after the training.

        `among` limits them to those buckets. A request for one customer, or for "", may name a visitor, whose unclaimed
        events then count as theirs.
        """
        newer_events = self._news()
        if visitor_id and customer_ids is not None:
            browsed = visitors.unclaimed(self._store.lake.rows(), visitor_id).top_k(
                limits.VISITOR_LENGTH, by="timestamp"
            )
            newer_events.vstack(_activity(browsed.with_columns(customer_id=pl.lit(customer_ids.item()))), in_place=True)
        named = (newer_events["customer_id"] if customer_ids is None else customer_ids).unique()
        places = buckets.of(named, self.manifest.buckets)
        numbers = among or range(self.manifest.buckets)
        for number in numbers if customer_ids is None else np.intersect1d(numbers, places):
            rows, members = self.bucket(number), named.filter(places == number)
            everyone = pl.Series(list(rows) if customer_ids is None else [], dtype=pl.String)
            ids = Ids.of(members, everyone)
            _catch_up(self.model, rows, newer_events.filter(pl.col("customer_id").is_in(members.implode())))
            yield ids.names, Customers.from_rows(self.model.head, [rows.get(name) for name in ids.names])

    def recommendations(
        self, customer_ids: pl.Series | None, n: int, placement: Placement = PLAIN, among: range | None = None
    ) -> Iterator[pl.DataFrame]:
        """Their lists, as tables."""
        limits.check_list_length(n)
        return (
            local.table(self.version(), ids, customers, placement, n)
            for ids, customers in self.customers(customer_ids, among=among)
        )

    def version(self) -> local.Local:
        def look_up(customer_id: str, visitor_id: str) -> Customers:
            return next(self.customers(pl.Series([customer_id]), visitor_id))[1]

        return local.Local(self.manifest.version, self.model, look_up)

    def _news(self) -> pl.DataFrame:
        return _activity(self._store.lake.news(after=self.manifest.snapshot.events))


def _catch_up(model: Model, rows: dict[str, bytes], events: pl.DataFrame) -> None:
    if events.is_empty():
        return
    head, ids = model.head, Ids.of(events["customer_id"])
    later = head.encoding.histories(len(ids), ids.find(events["customer_id"]), activity.records(events))
    known = Customers.from_rows(head, [rows.get(name) for name in ids.names])
    current = Customers.of(head, known.histories.joined(later).newest(limits.HISTORY_LENGTH), model.shapes)
    rows.update((name, current.row(index)) for index, name in enumerate(ids.names))


def _activity(events: pl.LazyFrame) -> pl.DataFrame:
    return events.select("customer_id", *activity.columns()).collect()
