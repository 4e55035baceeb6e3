"""Events and the catalogue as the arrays that models train on."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from endcap.compute import Array
from endcap.data import activity
from endcap.data.details import Context, Details
from endcap.data.encoding import Encoding
from endcap.data.events import ACTORS, PURCHASE
from endcap.data.histories import DAY, Histories
from endcap.data.ids import Ids, hash_of, hashed
from endcap.errors import NotReady

_STRAY = 0.001  # a share of purchases this small does not turn a publisher into a shop


@dataclass(frozen=True)
class Dataset:
    """It is the same whatever order the events came in."""

    encoding: Encoding
    customers: Ids
    histories: Histories
    """A row for each customer, and after those one for each anonymous visitor or guest order."""
    details: Details

    @classmethod
    def of(cls, events: pl.LazyFrame, catalogue: pl.LazyFrame, weights: Mapping[str, float]) -> Dataset:
        """From the lake's tables."""
        guest = pl.coalesce(hashed(pl.lit(f"{name}:") + pl.col(name)) for name in ACTORS[1:])
        guest = pl.when(pl.col("customer_id").is_null()).then(guest)
        table = events.select("customer_id", "product_id", *activity.columns(), guest=guest).collect()
        if table.is_empty():
            raise NotReady("there are no events to learn from: run `endcap import events FILE` first")
        customers = Ids.of(table["customer_id"])
        products = Ids.of(table["product_id"], catalogue.select("product_id").collect().to_series())
        owners = customers.find(table["customer_id"])
        guests, guest_rows = np.unique(table["guest"].drop_nulls().to_numpy(), return_inverse=True)
        owners[owners < 0] = len(customers) + guest_rows
        encoding = Encoding(
            products, weights, has_purchases=(table["type"] == hash_of(PURCHASE)).sum() > _STRAY * len(table)
        )
        records = activity.records(table)
        del table
        histories = encoding.histories(len(customers) + len(guests), owners, records)
        return cls(encoding, customers, histories, Details(events, catalogue, products))

    @property
    def products(self) -> Ids:
        return self.encoding.products

    @cached_property
    def now(self) -> int:
        """The newest plausible event time: not in the future, nor among a few stragglers long after the rest."""
        times = self._times[self._times <= time.time() + DAY]
        if not len(times):
            return 0
        early, late = np.quantile(times, [0.01, 0.99], method="lower")
        return int(times[times <= late + max(late - early, DAY)].max())

    @cached_property
    def span_days(self) -> float:
        """How long the events go back from `now`. It is zero if they have no times."""
        return max(0.0, self.now - float(np.quantile(self._times, 0.01))) / DAY if len(self._times) else 0.0

    def require_times(self, model: str) -> None:
        if not self.now:
            raise NotReady(f"{model} needs to know when events happened: import events with a timestamp column")

    def latest_contexts(self, rows: Array) -> list[Context]:
        """The context of each row's newest event that has one."""
        histories, latest = self.histories.take(rows), np.full(len(rows), -1)
        numbers = self.details.contexts_of(histories.events["key"])
        order = np.argsort(histories.events["time"], kind="stable")
        order = order[numbers[order] >= 0][::-1]
        owners, newest = np.unique(histories.owners[order], return_index=True)
        latest[owners] = numbers[order[newest]]
        return [self.details.contexts[number] if number >= 0 else {} for number in latest]

    def where(self, keep: Array) -> Dataset:
        """Only the events that `keep` marks, with the same indexes."""
        return replace(self, histories=self.histories.where(keep))

    @cached_property
    def _times(self) -> Array:
        times = self.histories.events["time"]
        return times.compress(times != 0)
