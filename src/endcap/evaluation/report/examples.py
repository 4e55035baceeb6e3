"""A few customers' lists, to read beside the numbers."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from endcap.data.ids import Ids
from endcap.evaluation import groups
from endcap.evaluation.comparison import BASELINE, Comparison

_LENGTH = 10


@dataclass(frozen=True)
class Example:
    customer: str
    history: int
    wanted: int
    before: list[str]
    """Their newest products, newest first."""
    after: list[str]
    lists: dict[str, list[dict[str, Any]]]
    """By model: each recommendation's `title`, `reason` and `hit`."""


def chosen(comparison: Comparison) -> list[Example]:
    """From each group, one customer of the first step, drawn without regard to their scores."""
    split, scored = next(iter(comparison.slices.test)), comparison.entries[BASELINE].scored
    turns = scored.turns.filter(step=0).sample(fraction=1, shuffle=True, seed=0)
    turns = turns.with_columns(groups.of(turns["history"])).unique("group", keep="first").sort("history")
    cases = split.gathered()
    titles = split.past.details.catalogue["product_id", "title"].drop_nulls()

    def titled(ids: pl.Series) -> pl.Series:
        return ids.replace(titles["product_id"], titles["title"]).alias("title")

    def example(customer: str, history: int, wanted: int) -> Example:
        events = cases.histories.take(Ids(cases.customers).find(pl.Series([customer]))).events
        newest = events["product"][np.argsort(-events["time"], kind="stable")]
        before = split.past.products.names.gather(newest).unique(maintain_order=True).head(_LENGTH)
        after = scored.pairs.filter(step=0, customer_id=customer)["product_id"].head(_LENGTH)
        shown = comparison.lists.filter(pl.col("rank") <= _LENGTH, step=0, customer_id=customer)
        lists = shown.with_columns(titled(shown["product_id"])).rows_by_key("model", named=True)
        return Example(customer, history, wanted, titled(before).to_list(), titled(after).to_list(), lists)

    return [example(*row) for row in turns["customer_id", "history", "wanted"].rows()]
