"""Purchase-frequency groups, as in Walwyn, A Recommender System for e-Retail (2016)."""

from itertools import pairwise

import numpy as np
import polars as pl

from endcap.compute import Array

_TOPS = (10, 30, 100, 300, 1_000)
NAMES = [*(f"{below + 1}–{top}" for below, top in pairwise((0, *_TOPS))), f"{_TOPS[-1] + 1}+"]
EVERYONE = "all"


def index(counts: Array) -> Array:
    """Which of `NAMES` each count is in."""
    return np.searchsorted(_TOPS, counts)


def of(counts: pl.Series) -> pl.Series:
    return pl.Series("group", NAMES, pl.Enum(NAMES)).gather(index(counts.to_numpy()))


def each(customers: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """Everyone, then each group that has rows, smallest histories first."""
    parts = {name: customers.filter(pl.col("group") == name) for name in NAMES}
    return {EVERYONE: customers} | {name: part for name, part in parts.items() if len(part)}
