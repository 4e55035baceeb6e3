"""The sparse top-K kernel behind every model of neighbours.

It works out d = Σ_b left[i, b] · right[b, j] for one product i at a time, turns each d into a similarity, and
keeps the K best. So memory grows with products × K, and time with the pairs that share some b.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from endcap.compute import Array, routes, sparse, top
from endcap.compute.blocks import Blocks
from endcap.compute.kernels import balanced_blocks, in_parallel, inline, kernel
from endcap.compute.sparse import Sparse, offsets
from endcap.ranking.links import add_row


class Measure(NamedTuple):
    """similarity = f(d) · d / (d + shrinkage) · left_scales[i] · right_scales[j], kept only if it is positive.

    f(d) is d less what chance would give, left_counts[i] · right_counts[j] / total. With `likelihood` it is
    Dunning's log-likelihood ratio G² of the table that d and those counts make, where d is above chance.
    """

    left_scales: Array
    right_scales: Array
    left_counts: Array
    right_counts: Array
    total: float = 1.0
    shrinkage: float = 0.0
    likelihood: bool = False


def among_baskets(left: Blocks[Sparse], right: Blocks[Sparse], measure: Measure, k: int) -> Sparse:
    """`top_k`, where both sides are (baskets, products). A block takes a run of products, and is sent their baskets."""
    width = len(measure.right_scales)
    if len(left) == 1:
        return left.map(lambda ours, theirs: top_k(ours.transposed(width), theirs, measure, k), right).collect()[0]
    costs = left.total(lambda ours, theirs: ours.having(theirs.lengths.repeat(ours.lengths)).column_sums(width), right)
    runs = list(pairwise(routes.balanced_edges(costs, len(left)).tolist()))

    def send(ours: Sparse, theirs: Sparse) -> list[tuple[Sparse, Sparse]]:
        leading = (ours.where((ours.columns >= start) & (ours.columns < stop)) for start, stop in runs)
        return [(part.take(rows := np.flatnonzero(part.lengths)), theirs.take(rows)) for part in leading]

    def compare(messages: list[tuple[Sparse, Sparse]], run: tuple[int, int]) -> Sparse:
        ours, theirs = map(sparse.stacked, zip(*messages, strict=True))
        return top_k(ours.transposed(width).part(*run), theirs, measure, k, run[0])

    return sparse.stacked(left.map(send, right).exchange().map(compare, left.spread(runs)).collect())


def top_k(left: Sparse, right: Sparse, measure: Measure, k: int, first: int = 0) -> Sparse:
    """(products, products), from positive `left` (products, b) and `right` (b, products). The diagonal is empty.

    `left` may be just a run of the products that begins at `first`, and then so is the result.
    """
    if not left.rows:
        return left
    measure = Measure._make([*(array.astype(np.float32) for array in measure[:4]), *measure[4:]])
    k = min(k, len(measure.right_scales))

    def work(rows: slice) -> tuple[Array, Array, Array]:
        picks = top.empty(rows.stop - rows.start, k)
        _best_of_rows(left, right, measure, picks, rows.start, first)
        # With the product in the upper half, sorting puts each row's columns in order and its padding first.
        found = np.sort(top.products(picks).astype(np.int64) << 32 | picks >> 32 & 0xFFFFFFFF)
        kept = found[found >= 0]
        return (found >= 0).sum(axis=1), (kept >> 32).astype(np.int32), kept.astype(np.uint32).view(np.float32)

    cost = offsets(right.lengths[left.columns])[left.indptr] + 8 * k * np.arange(left.rows + 1)
    lengths, columns, values = map(np.concatenate, zip(*in_parallel(work, balanced_blocks(cost, 2**21)), strict=True))
    return Sparse(offsets(lengths), columns, values)


@kernel
def _best_of_rows(left: Sparse, right: Sparse, measure: Measure, picks: Array, start: int, first: int) -> None:
    products, k = len(measure.right_scales), picks.shape[1]
    sums, touched = np.zeros(products, np.float32), np.empty(products + 1, np.uint32)
    shrinkage, kept = np.float32(measure.shrinkage), np.empty(3 * k, np.int64)
    for row in range(len(picks)):
        i = first + start + row
        count = add_row(right, left, start + row, sums, touched)
        sums[i] = 0
        share, scale = np.float32(measure.left_counts[i] / measure.total), measure.left_scales[i]
        size, bar = 0, np.float32(1e-30)
        for j in touched[:count]:
            d, sums[j] = sums[j], 0
            strength = d - share * measure.right_counts[j]
            if measure.likelihood and strength > 0:
                strength = _log_likelihood(d, measure.left_counts[i], measure.right_counts[j], measure.total)
            similarity = strength * (d / (d + shrinkage)) * scale * measure.right_scales[j]
            kept[size] = top.pack(similarity, j)
            size += (similarity >= bar) & (d > 0)
            if size == len(kept):
                _move_best_to_front(kept, size, k)
                size, bar = k, top.threshold(kept[k - 1 :])
        _move_best_to_front(kept, size, k)
        picks[row, : min(size, k)] = kept[: min(size, k)]


@kernel
def _move_best_to_front(picks: Array, size: int, k: int) -> None:
    """Quickselect, which leaves the k-th best at k − 1. It does not branch on the data, so it outruns a heap."""
    low, high = 0, size - 1
    while low < high and k <= size:
        middle = (low + high) // 2
        pivot, picks[middle] = picks[middle], picks[high]
        split = low
        for at in range(low, high):
            pick = picks[np.uint32(at)]
            picks[np.uint32(at)] = picks[np.uint32(split)]
            picks[np.uint32(split)] = pick
            split += pick > pivot
        picks[high] = picks[split]
        picks[split] = pivot
        low, high = (split + 1 if split <= k - 1 else low), (split - 1 if split >= k - 1 else high)


@inline
def _log_likelihood(both: float, left: float, right: float, total: float) -> np.float32:
    """G² = 2 Σ observed · ln(observed / expected) over the four cells."""
    a, b = np.float64(left), np.float64(right)
    d = min(np.float64(both), a, b)
    cells = _cell(d, a * b / total) + _cell(a - d, a * (total - b) / total) + _cell(b - d, b * (total - a) / total)
    return np.float32(2 * (cells + _cell(total - a - b + d, (total - a) * (total - b) / total)))


@inline
def _cell(observed: float, expected: float) -> float:
    return observed * np.log(observed / expected) if observed > 0 and expected > 0 else 0.0
