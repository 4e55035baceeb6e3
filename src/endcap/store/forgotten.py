"""Tombstones: the digests of the customers who have been forgotten, and of the visitor ids that they used."""

from collections.abc import Collection
from dataclasses import dataclass

import polars as pl
from pydantic import BaseModel

from endcap.data.ids import digested
from endcap.store.location import Location
from endcap.store.table import Edit, Table

_PROGRESS = "_erased"  # Delta's vacuum leaves names with an underscore alone


@dataclass(frozen=True)
class Tombstones:
    """As they stood at one commit."""

    commit: int
    digests: pl.Series
    """Sorted."""

    def among(self, field: str, rows: pl.LazyFrame) -> pl.Series:
        """The ids in a column that are forgotten."""
        if self.digests.is_empty():
            return self.digests
        ids = rows.select(pl.col(field).drop_nulls().unique()).collect()
        digests = ids.select(digested(field)).to_series()
        nearest = self.digests.gather(self.digests.search_sorted(digests).clip(upper_bound=len(self.digests) - 1))
        return ids.to_series().filter(nearest == digests)

    def edit(self, rows: pl.LazyFrame) -> Edit:
        """Drop their rows. On a device that they shared, another customer's rows lose only the visitor id."""
        found = {field: self.among(field, rows) for field in ("customer_id", "visitor_id")}
        if not any(map(len, found.values())):
            return Edit(pl.lit(False), lambda rows: rows)
        customer, visitor = (pl.col(field).is_in(ids.implode()).fill_null(False) for field, ids in found.items())
        theirs = customer | (visitor & pl.col("customer_id").is_null())
        others = pl.when(~visitor).then("visitor_id").alias("visitor_id")
        return Edit(customer | visitor, lambda rows: rows.remove(theirs).with_columns(others))

    def screened(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        """Rows that have a `customer_id` and a `visitor_id`, with nothing of the forgotten."""
        return self.edit(rows).apply(rows)


NONE = Tombstones(0, pl.Series(dtype=pl.String))


class Erased(BaseModel, frozen=True):
    """How far the store's erasure has got."""

    tombstones: int = 0
    """Those up to this commit have left no trace."""
    events: int = 0
    """The lake's commit by then. A job with an older snapshot may have read their rows."""


class Forgotten:
    def __init__(self, location: Location) -> None:
        self._location, self._table, self._known = location, Table(location, pl.Schema({"digest": pl.String()})), NONE

    def tombstones(self) -> Tombstones:
        if (commit := self._table.commit()) != (known := self._known).commit:
            known = self._known = Tombstones(commit, self.between(0, commit).sort())
        return known

    def between(self, after: int, until: int) -> pl.Series:
        return self._table.rows(until).filter(pl.col("commit") > after).collect()["digest"]

    def add(self, field: str, ids: Collection[str] | pl.Series) -> None:
        if len(ids):
            digests = pl.LazyFrame({field: ids}).select(digest=digested(field)).unique()
            self._table.append(lambda rows: digests.join(rows, on="digest", how="anti"))
            self._table.compact()

    def follow_links(self, rows: pl.LazyFrame) -> Tombstones:
        """Forget the visitor ids that these rows link to a forgotten customer."""
        signed_in = rows.drop_nulls("visitor_id")
        if len(customers := self.tombstones().among("customer_id", signed_in)):
            theirs = signed_in.filter(pl.col("customer_id").is_in(customers.implode()))
            self.add("visitor_id", theirs.select("visitor_id").unique().collect().to_series())
        return self.tombstones()

    def screened(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        """For a writer. Call it within `Table.append`'s `choose`, which a purge makes start over."""
        return self.tombstones().screened(rows)

    def edit(self, rows: pl.LazyFrame) -> Edit:
        """For `Table.purge`."""
        return self.follow_links(rows).edit(rows)

    def erased(self) -> Erased:
        return Erased.model_validate_json(self._location.read(_PROGRESS) or b"{}")

    def record(self, erased: Erased) -> None:
        self._location.write(_PROGRESS, erased.model_dump_json().encode())

    def pending(self) -> bool:
        """Whether the store may still hold rows of somebody who has a tombstone."""
        return (commit := self._table.commit()) > 0 and commit > self.erased().tombstones
