"""The catalogue, which only some models use. It is read when it is first asked for."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import polars as pl

from endcap.data.ids import Ids

Context: TypeAlias = Mapping[str, str]


@dataclass(frozen=True, eq=False)
class Details:
    """Every split of a data set shares one of these."""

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
