"""Where the products that customers went on to take stand in a ranking of the whole catalogue."""

from typing import NamedTuple

import numpy as np

from endcap.compute import Array
from endcap.compute.kernels import blocks, in_parallel, inline, kernel
from endcap.compute.sparse import Sparse
from endcap.ranking.customers import Customers
from endcap.ranking.model import Model

_BLOCK_SCORES = 2**23


class Places(NamedTuple):
    """An entry for each entry of the truth. Products that a customer has are not in their ranking, as in a list."""

    indptr: Array
    auc: Array
    """The share of the products that the customer did not take that this one outscores, a tie counting half."""
    ranks: Array
    """From 1, with ties broken by id as in a list."""


def of(model: Model, customers: Customers, truth: Sparse) -> Places | None:
    """None if the model has no score for every product, because it draws its lists from several sources."""
    if model.head.ranker or len(model.head.sources) != 1:
        return None
    (name,) = model.head.sources
    known = customers.histories.owned

    def work(part: slice) -> tuple[Array, Array]:
        rows = np.arange(part.start, part.stop)
        return _place(model.shapes[name].scores(customers.take(rows).queries[name]), truth.take(rows), known.take(rows))

    size = max(1, min(256, _BLOCK_SCORES // len(model.head.encoding.products)))
    auc, ranks = map(np.concatenate, zip(*in_parallel(work, blocks(len(customers), size)), strict=True))
    return Places(truth.indptr, auc, ranks)


@kernel
def _place(scores: Array, truth: Sparse, known: Sparse) -> tuple[Array, Array]:
    """Count instead of sorting: a customer has few products to place. `scores` is overwritten."""
    auc, ranks = np.empty(len(truth.columns)), np.empty(len(truth.columns), np.int64)
    for row in range(len(scores)):
        values, first = scores[row], truth.indptr[row]
        wanted = truth.columns[first : truth.indptr[row + 1]]
        had = known.columns[known.indptr[row] : known.indptr[row + 1]]
        positives, negatives = values[wanted], len(values) - len(wanted) - len(had)
        values[wanted] = np.nan  # which is neither above nor level with anything
        values[had] = np.nan
        for at, score in enumerate(positives):
            above_before, level_before = _count(values[: wanted[at]], score)
            above_after, level_after = _count(values[wanted[at] :], score)
            above, level = above_before + above_after, level_before + level_after
            auc[first + at] = (2 * (negatives - above) - level) / (2 * negatives) if negatives else 0.5
            ahead = (positives[:at] >= score).sum() + (positives[at:] > score).sum()
            ranks[first + at] = 1 + above + level_before + ahead
    return auc, ranks


@inline
def _count(values: Array, score: float) -> tuple[int, int]:
    """How many are above `score`, and how many are level with it."""
    above = level = np.int32(0)  # narrow sums fit twice as many to a SIMD register
    for at in range(len(values)):
        above = np.int32(above + (values[at] > score))
        level = np.int32(level + (values[at] == score))
    return int(above), int(level)
