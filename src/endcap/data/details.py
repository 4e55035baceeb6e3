"""What only some models use: the catalogue, orders and context. Each is read when it is first asked for."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
import polars as pl

from endcap.compute import Array
from endcap.data.ids import Ids

Context: TypeAlias = Mapping[str, str]


@dataclass(frozen=True, eq=False)
class Details:
    """Events are looked up by key, so every split of a data set shares one of these."""

    _events: pl.LazyFrame
    _catalogue: pl.LazyFrame
    _products: Ids

    @cached_property
    def catalogue(self) -> pl.DataFrame:
        """A row for each product index, with nulls for what is not known."""
        everything = self._products.names.to_frame("product_id").lazy()
        return everything.join(self._catalogue, on="product_id", how="left", maintain_order="left").collect()

    @cached_property
    def categories(self) -> pl.DataFrame:
        """A row for each `product` and each `category` that it is in: "A" and "A > B" for a product in "A > B"."""
        levels = (
            pl.col("category").str.split(">").list.eval(pl.element().str.strip_chars().replace("", None).drop_nulls())
        )
        paths = self.catalogue.select(levels=levels).with_row_index("product")
        paths = paths.with_columns(depth=pl.int_ranges(1, pl.col("levels").list.len() + 1)).explode("depth")
        named = paths.drop_nulls().select("product", category=pl.col("levels").list.head("depth").list.join(" > "))
        return named.filter(pl.col("category") != "")

    @cached_property
    def contexts(self) -> list[Context]:
        """The distinct contexts. A value that is not text is spelled as in JSON."""
        return [
            {key: value if isinstance(value, str) else json.dumps(value) for key, value in pairs if value is not None}
            for pairs in (json.loads(text).items() for text in self._contexts[0])
        ]

    def contexts_of(self, keys: Array) -> Array:
        """Which of `contexts` each event has, or -1."""
        return _look_up(self._contexts[1], keys)

    def orders_of(self, keys: Array) -> Array:
        """A number for each event's order, or -1."""
        return _look_up(self._orders, keys)

    @cached_property
    def _orders(self) -> pl.DataFrame:
        return self._numbered("order_id")[1]

    @cached_property
    def _contexts(self) -> tuple[pl.Series, pl.DataFrame]:
        return self._numbered("context")

    def _numbered(self, column: str) -> tuple[pl.Series, pl.DataFrame]:
        table = self._events.select("key", column).drop_nulls().collect()
        distinct = Ids.of(table[column])
        numbers = pl.DataFrame({"key": table["key"], "number": distinct.find(table[column])})
        return distinct.names, numbers.group_by("key").min()


def _look_up(numbers: pl.DataFrame, keys: Array) -> Array:
    found = pl.DataFrame({"key": np.ascontiguousarray(keys)}).join(numbers, on="key", how="left", maintain_order="left")
    return found["number"].fill_null(-1).to_numpy(writable=True)
