"""Hold events back, to see whether a model fitted on the rest would have foreseen them."""

from dataclasses import dataclass

import numpy as np

from endcap.compute import Array, sparse
from endcap.compute.sparse import Sparse
from endcap.data.dataset import Dataset


@dataclass(frozen=True)
class Split:
    past: Dataset
    customers: Array
    """The rows of `past` that have something to foresee."""
    truth: Sparse
    """What each of them then took for the first time, among products that someone had taken before."""


def by_time(dataset: Dataset, share: float) -> Split:
    """Hold back the newest `share` of the events. If they have no times, hold back a share at random."""
    order = dataset.histories.events["time" if dataset.span_days else "key"]  # keys are hashes
    if not len(order):
        return held_back(dataset, np.zeros(0, bool))
    return held_back(dataset, order >= np.quantile(order, 1 - share, method="higher"))


def held_back(dataset: Dataset, future: Array) -> Split:
    """Split at the events that `future` marks."""
    past = dataset.where(~future)
    before, after = past.histories.strengths(), dataset.histories.where(future).strengths()
    owners = sparse.row_of_each(after.indptr)
    known = (owners < len(dataset.customers)) & (before.lengths > 0)[owners]
    known &= np.bincount(before.columns, minlength=len(dataset.products))[after.columns] > 0
    earlier = np.append(_pairs(before), np.iinfo(np.int64).max)
    pairs = _pairs(after)
    truth = after.where(known & (earlier[np.searchsorted(earlier, pairs)] != pairs))
    customers = np.flatnonzero(truth.lengths)
    return Split(past, customers, truth.take(customers))


def _pairs(matrix: Sparse) -> Array:
    """One ascending number for each entry."""
    return np.asarray(sparse.row_of_each(matrix.indptr) << 32 | matrix.columns)
