"""Events and the catalogue as the arrays that models train on."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias, TypeVar

import numpy as np
import polars as pl

from endcap.compute import Array
from endcap.compute.blocks import Blocks, Here
from endcap.compute.sparse import Sparse
from endcap.compute.tally import Tally
from endcap.data import activity
from endcap.data.dealing import dealt
from endcap.data.details import Details
from endcap.data.encoding import Encoding
from endcap.data.events import ACTORS, PURCHASE
from endcap.data.histories import DAY, Histories
from endcap.data.ids import Ids, hash_of, hashed
from endcap.data.notes import NOTED, Notes
from endcap.errors import NotReady

T = TypeVar("T")
Marks: TypeAlias = Blocks[Array]
"""True or false for each event of a data set."""

_STRAY = 0.001  # a share of purchases this small does not turn a publisher into a shop


@dataclass(frozen=True)
class Block:
    """All the events of some customers. A customer's block is their id's hash, modulo the number of blocks."""

    customers: Ids
    histories: Histories
    """A row for each customer, and after those one for each anonymous visitor or guest order."""

    @classmethod
    def of(cls, table: pl.DataFrame, encoding: Encoding) -> Block:
        customers = Ids.of(table["customer_id"])
        owners = customers.find(table["customer_id"])
        guests, guest_rows = np.unique(table["guest"].drop_nulls().to_numpy(), return_inverse=True)
        owners[owners < 0] = len(customers) + guest_rows
        records = activity.records(table)
        for name in table.columns:  # the table is the larger part of the peak in memory
            table.drop_in_place(name)
        return cls(customers, encoding.histories(len(customers) + len(guests), owners, records))

    def where(self, keep: Array) -> Block:
        return replace(self, histories=self.histories.where(keep))


@dataclass(frozen=True)
class Dataset:
    """It is the same whatever order the events came in."""

    encoding: Encoding
    details: Details
    blocks: Blocks[Block]
    notes: Blocks[Notes]

    @classmethod
    def of(cls, events: pl.LazyFrame, catalogue: pl.LazyFrame, weights: Mapping[str, float]) -> Dataset:
        """From the lake's tables, as one block in this process."""
        return cls._of(Here([_columns(events).collect()]), Here([Notes(events)]), catalogue, weights)

    @classmethod
    def of_parts(cls, parts: Blocks[pl.LazyFrame], catalogue: pl.LazyFrame, weights: Mapping[str, float]) -> Dataset:
        """From events that are cut up in any way, as that many blocks."""
        owner = pl.coalesce(hashed(pl.col("customer_id")), "guest")
        tables = dealt(parts.map(lambda events: _columns(events, *NOTED)), owner).map(lambda rows: rows.collect())
        notes = tables.map(lambda table: Notes(table.select("key", *NOTED))).keep()
        return cls._of(tables, notes, catalogue, weights)

    @classmethod
    def _of(
        cls, tables: Blocks[pl.DataFrame], notes: Blocks[Notes], catalogue: pl.LazyFrame, weights: Mapping[str, float]
    ) -> Dataset:
        def survey(table: pl.DataFrame) -> tuple[int, int, pl.Series]:
            return len(table), int((table["type"] == hash_of(PURCHASE)).sum()), table["product_id"].unique()

        events, purchases, taken = tables.map(survey).reduce(
            lambda a, b: (a[0] + b[0], a[1] + b[1], pl.concat([a[2], b[2]]).unique())
        )
        if not events:
            raise NotReady("there are no events to learn from: run `endcap import events FILE` first")
        products = Ids.of(taken, catalogue.select("product_id").collect().to_series())
        encoding = Encoding(products, weights, has_purchases=purchases > _STRAY * events)
        blocks = tables.map(lambda table: Block.of(table, encoding)).keep()
        return cls(encoding, Details(catalogue, products), blocks, notes)

    @property
    def products(self) -> Ids:
        return self.encoding.products

    @property
    def customers(self) -> Ids:
        """Only on one machine."""
        return self._whole.customers

    @property
    def histories(self) -> Histories:
        """Only on one machine. An algorithm uses `each` and `total`, which work on Spark too."""
        return self._whole.histories

    def each(self, work: Callable[[Histories], T]) -> Blocks[T]:
        return self.blocks.map(lambda block: work(block.histories))

    def total(self, work: Callable[[Histories], T]) -> T:
        return self.blocks.total(lambda block: work(block.histories))

    def strengths(self, half_life_days: float | None = None) -> Blocks[Sparse]:
        now = self.now if half_life_days else 0
        return self.each(lambda histories: histories.strengths(now, half_life_days))

    def during(self, start: float = -np.inf, stop: float = np.inf) -> Marks:
        """The events from `start` on and before `stop`."""
        return self.each(lambda histories: (histories.events["time"] >= start) & (histories.events["time"] < stop))

    def where(self, keep: Marks) -> Dataset:
        """Only the events that `keep` marks, with the same indexes."""
        return replace(self, blocks=self.blocks.map(Block.where, keep))

    @cached_property
    def times(self) -> Tally:
        """Of every event. Zero stands for an unknown time."""
        return self.total(lambda histories: Tally.of(histories.events["time"]))

    @property
    def event_count(self) -> int:
        return len(self.times)

    @cached_property
    def customer_count(self) -> int:
        return self.blocks.total(lambda block: len(block.customers))

    @cached_property
    def now(self) -> int:
        """The newest plausible event time: not in the future, nor among a few stragglers long after the rest."""
        times = self.times.where((self.times.values != 0) & (self.times.values <= time.time() + DAY))
        if not len(times):
            return 0
        early, late = (times.at(int((len(times) - 1) * share)) for share in (0.01, 0.99))
        return int(times.values[times.values <= late + max(late - early, DAY)][-1])

    @cached_property
    def span_days(self) -> float:
        """How long the events go back from `now`. It is zero if they have no times."""
        times = self.times.where(self.times.values != 0)
        return max(0.0, self.now - times.quantile(0.01)) / DAY if len(times) else 0.0

    @property
    def times_so_far(self) -> Tally:
        """Those that are known, up to `now`."""
        return self.times.where((self.times.values > 0) & (self.times.values <= self.now))

    def require_times(self, model: str) -> None:
        if not self.now:
            raise NotReady(f"{model} needs to know when events happened: import events with a timestamp column")

    @property
    def _whole(self) -> Block:
        assert len(self.blocks) == 1, "this needs all the events in one process"
        return self.blocks.collect()[0]


def _columns(events: pl.LazyFrame, *more: str) -> pl.LazyFrame:
    guest = pl.coalesce(hashed(pl.lit(f"{name}:") + pl.col(name)) for name in ACTORS[1:])
    guest = pl.when(pl.col("customer_id").is_null()).then(guest)
    return events.select("customer_id", "product_id", *activity.columns(), *more, guest=guest)
