"""Add the window's baskets to a source of neighbours.

A similarity is d / (n_i^p · n_j^q) for d shared baskets of n_i and n_j. So with later baskets it is the trained one,
scaled by how much each n has grown, plus the same ratio for the pairs in which at least one product was taken later.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from endcap.compute import Array, sparse
from endcap.compute.growing import padded
from endcap.compute.sparse import Sparse
from endcap.data.histories import DAY
from endcap.freshness.basis import Baskets
from endcap.freshness.changes import Relinking
from endcap.freshness.past import TAKES
from endcap.freshness.window import Window
from endcap.models import baskets
from endcap.models.similarity import Measure, top_k
from endcap.ranking.learning import Pairing

_NEIGHBOURS = 50
_BASKET = 200  # the most of a basket's newest products that are paired


class Moment(NamedTuple):
    trained: int
    now: int
    trending: Array
    """A score for each product, the newcomers too."""


def links(
    pairing: Pairing, trained: tuple[Baskets, Baskets], window: Window, earlier: pl.DataFrame, moment: Moment
) -> Relinking | None:
    """`earlier` is what the window's customers had taken before it."""
    entries = _entries(pairing, window, earlier)
    if not entries["live"].any():
        return None
    count, live = len(moment.trending), entries["live"].to_numpy()
    products, columns = np.unique(entries["product"].to_numpy(), return_inverse=True)
    rows = entries["basket"].rle_id().to_numpy().astype(np.int64)
    discounts = np.bincount(rows)[rows] ** -pairing.size_discount
    weights, ages = entries["weight"].to_numpy() * discounts / discounts.mean(), moment.now - entries["time"].to_numpy()

    def matrix(values: Array) -> Sparse:
        chosen = values > 1e-6
        return Sparse.of(rows[chosen], columns[chosen], np.sqrt(values[chosen]), (rows[-1] + 1, len(products)))

    squares, scales, kept = [], [], []
    for before, half_life, power in zip(trained, pairing.half_lives, pairing.powers, strict=True):
        squares.append(weights * _left_after(ages, half_life))
        old = padded(before.counts * _left_after(moment.now - moment.trained, half_life), count) + 1e-9
        total = old + np.bincount(products[columns], squares[-1] * live, count)
        scales.append(before.unit**0.5 * (before.unit * total[products]) ** -power)
        kept.append(((old / total) ** power).astype(np.float32))
    left, right = matrix(squares[0]), matrix(squares[1] * live)
    if pairing.basket == "sequence":
        owners = entries["owner"].to_numpy()[np.unique(rows, return_index=True)[1]]
        right = baskets.following(right, owners, pairing.reach, len(products))
    elif pairing.basket == "customer":
        left, right = _stacked(left, matrix(squares[0] * live)), _stacked(right, matrix(squares[1] * ~live))
    boosts, zeros = np.maximum(moment.trending[products], 1e-4) ** pairing.trendiness, np.zeros(len(products))
    shrinkage = pairing.shrinkage / (trained[0].unit * trained[1].unit) ** 0.5
    measure = Measure(scales[0], scales[1] * boosts, zeros, zeros, shrinkage=shrinkage)
    found = top_k(left.transposed(len(products)), right, measure, _NEIGHBOURS)
    lengths = np.zeros(count, np.int64)
    lengths[products] = found.lengths
    return Relinking(Sparse(sparse.offsets(lengths), products[found.columns], found.values), *kept)


def _entries(pairing: Pairing, window: Window, earlier: pl.DataFrame) -> pl.DataFrame:
    """`TAKES` in order of their `basket`, and whether each is `live`."""
    before = earlier.with_columns(live=False)
    if pairing.basket == "customer":
        takes = window.takes.filter(~pl.col("known")).select(*TAKES, live=True)
        entries = pl.concat([before, takes]).with_columns(basket="owner")
    elif pairing.basket == "order":
        entries = window.standing.drop_nulls("order").select(*TAKES, live=True, basket="order")
    else:
        before = before.filter(pl.col("time").rank("dense", descending=True).over("owner") <= pairing.reach)
        entries = pl.concat([before, window.standing.select(*TAKES, live=True)])
        entries = entries.with_columns(basket=pl.struct("owner", "time").rank("dense"))
    entries = entries.sort("basket", "time", "product", "weight", "live").unique(
        ["basket", "product"], keep="last", maintain_order=True
    )
    newest = entries.filter(pl.int_range(pl.len(), 0, -1).over("basket") <= _BASKET)
    return newest.with_columns(pl.col("weight").clip(upper_bound=1))


def _left_after(seconds: Array | int, half_life_days: float | None) -> Array:
    return np.asarray(np.exp2(-np.clip(seconds / ((half_life_days or np.inf) * DAY), 0, 30)))


def _stacked(upper: Sparse, lower: Sparse) -> Sparse:
    indptr = np.r_[upper.indptr, upper.indptr[-1] + lower.indptr[1:]]
    return Sparse(indptr, np.r_[upper.columns, lower.columns], np.r_[upper.values, lower.values])
