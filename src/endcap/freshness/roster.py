"""A version's products as they are now: those that it was trained on, then the newcomers, and their catalogue rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from endcap.compute import Array
from endcap.data import products
from endcap.data.histories import DAY
from endcap.data.ids import Ids

NEWCOMERS = 100_000
"""The most that a version takes in. Any more wait for the next training."""
_OWED, _ENOUGH_TAKERS, _NEW_DAYS = 100, 10, 7
_FILTERED = ("category", "brand", "tags", "price", "available", "hidden")
_ROW = pl.Schema({**products.SCHEMA, "first_commit": pl.Int64(), "first_written": pl.Int64(), "index": pl.Int32()})


@dataclass(frozen=True)
class Roster:
    ids: Ids
    trained: int
    launched: int
    """A product is new if it entered the catalogue after this commit."""
    rows: pl.DataFrame
    """What filters know of each product, with its `index` and the `revision` in which it last changed, once stamped."""
    new: pl.DataFrame
    """The whole rows of the newcomers, and of the latest new products among the trained ones."""

    @classmethod
    def of(cls, trained: Ids, launched: int) -> Roster:
        nothing = pl.DataFrame(schema=_ROW)
        return cls(trained, len(trained), launched, _filtered(nothing), nothing)

    @cached_property
    def newcomers(self) -> pl.DataFrame:
        return self.new.filter(pl.col("index") >= self.trained)

    @cached_property
    def named(self) -> pl.DataFrame:
        return self.newcomers.select("product_id", "title", "category")

    def admitting(self, names: pl.Series, share: float = 1) -> Roster:
        """With an index for each of the names that has none, in their order, while `share` of the room lasts."""
        unknown = names.filter(self.ids.find_hashes(Ids(names).hashes) < 0).unique(maintain_order=True)
        if not len(unknown := unknown.head(max(0, self.trained + int(share * NEWCOMERS) - len(self.ids)))):
            return self
        grown = replace(self, ids=Ids(pl.concat([self.ids.names, unknown], rechunk=True)))
        return grown.updated(_blank(unknown.to_frame("product_id")))

    def updated(self, rows: pl.DataFrame) -> Roster:
        """With the lake's changed products, as far as they have indexes."""
        indexes = self.ids.find_hashes(Ids(rows["product_id"]).hashes)
        rows = rows.with_columns(index=pl.Series(indexes, dtype=pl.Int32)).filter(indexes >= 0).select(*_ROW)
        others = ~pl.col("index").is_in(rows["index"].implode())
        new = pl.concat([self.new.filter(others), rows])
        latest = new.filter(pl.col("index") < self.trained, pl.col("first_commit") > self.launched)
        new = pl.concat(
            [latest.top_k(10 * _OWED, by=["first_commit", "index"]), new.filter(pl.col("index") >= self.trained)]
        )
        new, filtered = new.sort("index"), pl.concat([self.rows.filter(others), _filtered(rows)], rechunk=True)
        return replace(self, rows=filtered, new=self.new if new.equals(self.new) else new)

    def cleared(self) -> Roster:
        """With nothing known of any product. Newcomers keep their indexes."""
        trained = self.rows.filter(pl.col("index") < self.trained)["index"]
        return self.updated(
            _blank(pl.concat([self.ids.names.gather(trained).to_frame("product_id"), self.record], how="diagonal"))
        )

    @property
    def record(self) -> pl.DataFrame:
        """The newcomers in order. One that the catalogue has named is `hidden` until it names it again."""
        return self.newcomers.select("product_id", hidden=pl.col("first_commit").is_not_null() | pl.col("hidden"))

    def following(self, record: pl.DataFrame) -> Roster:
        """With those of a `record` that have no index yet."""
        grown = self.admitting(record["product_id"])
        unknown = self.ids.find(record["product_id"]) < 0
        return grown.updated(_blank(record.filter(unknown))) if unknown.any() else self

    def stamped(self, revision: int) -> Roster:
        changed = self.rows["revision"].has_nulls()
        return replace(self, rows=self.rows.with_columns(pl.col("revision").fill_null(revision))) if changed else self

    def owed(self, takers: Array, now: int) -> Array:
        """The latest products to enter the catalogue, among those that can be sold and have too few takers yet."""
        since = pl.col("first_written").max().clip(lower_bound=now) - _NEW_DAYS * DAY
        wanting = self.new.filter(
            pl.col("first_commit") > self.launched,
            pl.col("first_written") > since,
            pl.col("available").fill_null(True) & ~pl.col("hidden").fill_null(False),
            pl.Series(takers[self.new["index"].to_numpy()] < _ENOUGH_TAKERS),
        )
        return np.sort(wanting.top_k(_OWED, by=["first_commit", "index"])["index"].to_numpy())


def _blank(rows: pl.DataFrame) -> pl.DataFrame:
    return pl.concat([pl.DataFrame(schema=_ROW), rows], how="diagonal")


def _filtered(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.select("index", *_FILTERED).with_columns(revision=pl.lit(None, pl.Int64))
