"""The log of served lists, and the hit rates that were last measured from it."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from datetime import date
from functools import cached_property
from typing import TYPE_CHECKING

from pydantic import BaseModel, TypeAdapter

from endcap.store.location import Location

if TYPE_CHECKING:
    import polars as pl

    from endcap.store.forgotten import Forgotten
    from endcap.store.table import Table

_HIT_RATES = "hit-rates.json"
TEXTS = ("token", "customer_id", "visitor_id", "placement", "alias", "version", "experiment", "variant")


class HitRate(BaseModel, frozen=True):
    """Among people who took something soon after a list, how often it was on the list."""

    version: str
    recent: float
    customers: int
    earlier: float | None = None
    """The alias's rate before that, under whichever versions."""
    margin: float | None = None
    """Half the width of an interval around the difference that allows for repeated looks."""

    def fell(self, share: float) -> bool:
        """By at least that share, and beyond chance."""
        if self.earlier is None or self.margin is None:
            return False
        return self.earlier - self.recent > max(self.margin, share * self.earlier)


_RATES = TypeAdapter(dict[str, HitRate])


class Served:
    def __init__(self, location: Location) -> None:
        self._location = location

    @cached_property
    def table(self) -> Table:
        """A row for each list. Rows expire together by `batch`: their experiment, or else their day."""
        import polars as pl  # slow to import, and `status` does without it

        from endcap.data.columns import TIME
        from endcap.store.table import Table

        schema = {"time": TIME, "products": pl.List(pl.String), **dict.fromkeys((*TEXTS, "batch"), pl.String())}
        return Table(self._location / "lists", pl.Schema(schema))

    def add(self, lists: pl.LazyFrame, forgotten: Forgotten) -> None:
        import polars as pl

        batch = pl.coalesce(pl.format("experiment {}", "experiment"), pl.col("time").dt.date().cast(pl.String))
        self.table.append(lambda _: forgotten.screened(lists.with_columns(batch=batch)))

    def expire(self, before: date, experiments: Collection[str]) -> None:
        """Delete the lists of these experiments, and the others from before that day."""
        ended = {f"experiment {name}" for name in experiments}
        for batch in self.table.rows().select("batch").unique().collect().to_series():
            if batch in ended or (batch[0].isdigit() and date.fromisoformat(batch) < before):
                self.table.delete("batch", batch)

    def hit_rates(self) -> dict[str, HitRate]:
        """By alias."""
        return _RATES.validate_json(self._location.read(_HIT_RATES) or b"{}")

    def record(self, rates: Mapping[str, HitRate]) -> None:
        if rates != self.hit_rates():
            self._location.write(_HIT_RATES, _RATES.dump_json(dict(rates)))
