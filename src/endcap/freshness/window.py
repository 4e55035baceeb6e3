"""The newest events since a version's training. All that is live is worked out from them, so its cost is bounded."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from endcap.data import activity
from endcap.data.encoding import Encoding
from endcap.data.events import ACTORS
from endcap.data.histories import DAY
from endcap.data.ids import hashed
from endcap.data.notes import Notes
from endcap.freshness.past import Past
from endcap.ranking.readers import ByCluster

EVENTS = 200_000
_LATE_SECONDS = 3_600
_PAIR = ["owner", "product"]
_SCHEMA = pl.Schema(
    {
        "key": pl.Int64(),
        "owner": pl.Int64(),  # a hash of the customer, or else of the visitor or the order
        "product": pl.Int32(),
        "time": pl.Int64(),
        "weight": pl.Float32(),
        "quantity": pl.Float32(),  # as in a history
        "order": pl.Int64(),
        "context": pl.String(),
        "cluster": pl.Int32(),
        "known": pl.Boolean(),  # whether the owner had taken the product before the training
        "size": pl.Int32(),  # how many products they had
        "expires": pl.Float64(),  # unless the lake confirms it by then
    }
)


def timely(events: pl.LazyFrame, trained: int) -> pl.DataFrame:
    """The newest of the lake's rows, less the old ones that an import fills in and those that are dated ahead."""
    guest = (hashed(pl.lit(f"{name}:") + pl.col(name)) for name in ACTORS[1:])
    owner, order = pl.coalesce(hashed(pl.col("customer_id")), *guest), hashed(pl.col("order_id"))
    seconds = pl.col("timestamp").dt.epoch("s").fill_null(0)
    recent = events.filter(seconds.is_between(trained - _LATE_SECONDS, time.time() + DAY))
    rows = recent.select("product_id", "context", *activity.columns(), owner=owner, order=order)
    return rows.top_k(EVENTS, by=["time", "key"]).collect(engine="streaming")


@dataclass(frozen=True)
class Window:
    events: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=_SCHEMA))
    """By time and key, so that sums over them do not depend on the order of their arrival."""

    def joined(
        self, rows: pl.DataFrame, encoding: Encoding, past: Past, clusters: ByCluster | None, expires: float = math.inf
    ) -> Window:
        """With `timely` rows. Each event counts once, and the lake's copy of it replaces one that would expire."""
        records = encoding.records(activity.records(rows))
        known, sizes = past.known(rows["owner"].to_numpy(), records["product"])
        columns = {name: records[name].copy() for name in ("product", "weight", "quantity")}
        columns |= {"known": known, "size": sizes, "cluster": np.full(len(rows), -1)}
        if clusters:
            notes = Notes(rows)
            found = np.append(clusters.clusters(clusters.points(notes.contexts)), -1)
            columns["cluster"] = found[notes.contexts_of(records["key"])]
        added = (
            rows.with_columns(**columns, expires=expires).filter(pl.col("product") >= 0).select(*_SCHEMA).cast(_SCHEMA)
        )
        both, repeated = pl.concat([self.events, added]), pl.col("key").is_in(added["key"].implode())
        once = both.filter(repeated).sort("expires", "time", descending=[True, False]).unique("key", keep="first")
        return Window(pl.concat([both.filter(~repeated), once]).sort("time", "key").tail(EVENTS))

    def unexpired(self, now: float) -> Window:
        return Window(self.events.filter(pl.col("expires") > now)) if self._first_expiry <= now else self

    @cached_property
    def standing(self) -> pl.DataFrame:
        """The events that have a weight, less those of a product that its customer has then returned."""
        returns = self.events.filter(pl.col("quantity") < 0).select(_PAIR).unique()
        events = self.events.filter(pl.col("weight") > 0)
        if returns.is_empty():
            return events
        net = self.events.join(returns, on=_PAIR, how="semi").group_by(_PAIR).agg(pl.sum("quantity"))
        return events.join(net.filter(pl.col("quantity") <= 0), on=_PAIR, how="anti", maintain_order="left")

    @cached_property
    def takes(self) -> pl.DataFrame:
        """A row for each owner and product, so that nobody counts twice: the `time` of the first, and the `last`."""
        firsts = pl.col("time", "cluster", "known", "size").first()
        weight = pl.col("weight").max().clip(upper_bound=1)
        return self.standing.group_by(_PAIR, maintain_order=True).agg(firsts, weight, last=pl.col("time").last())

    @cached_property
    def _first_expiry(self) -> float:
        return float(self.events["expires"].to_numpy().min(initial=math.inf))
