"""Hold events back, to see whether a model fitted on the rest would have foreseen them.

To add a way of splitting, write a function that marks the events to hold back, and name it in `SPLITS`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from endcap.compute import Array, sparse
from endcap.compute.sparse import Sparse
from endcap.data.dataset import Dataset
from endcap.errors import InvalidInput


def by_time(dataset: Dataset, share: float) -> Array:
    """The newest `share` of the events, with all others of their first moment. If that is all, `at_random`."""
    newest = _last(dataset.histories.events["time"], share)
    return at_random(dataset, share) if newest.all() else newest


def by_customer(dataset: Dataset, share: float) -> Array:
    """Each customer's newest `share` of events, rounded up to whole moments, but never their first moment."""
    if not dataset.span_days:
        raise InvalidInput("splitting by customer needs events with a timestamp: use the random split")
    histories = dataset.histories
    times, owners = histories.events["time"], histories.owners
    ascending = times[np.lexsort((times, owners))]
    start, stop = histories.indptr[owners], histories.indptr[owners + 1]
    cut = ascending[stop - np.ceil(share * (stop - start) - 1e-9).astype(np.int64).clip(min=1)]
    return np.asarray((times >= cut) & (times > ascending[start]) & (owners < len(dataset.customers)))


def at_random(dataset: Dataset, share: float) -> Array:
    """A `share` of the events, the same every time. A customer's events with one product stay together."""
    events = dataset.histories.events
    pairs = dataset.histories.owners << 32 | events["product"]
    return _last(events["key"][np.searchsorted(pairs, pairs)], share)  # keys are hashes


SPLITS: dict[str, Callable[[Dataset, float], Array]] = {"time": by_time, "customer": by_customer, "random": at_random}


@dataclass(frozen=True)
class Split:
    past: Dataset
    customers: Array
    """The rows of `past` that have something to foresee."""
    truth: Sparse
    """What each of them then took or bought for the first time, among products that someone had taken before."""
    taken: Array
    """For each row of `past`, how many products it has taken."""
    takers: Array
    """For each product, how many rows of `past` have taken it."""

    @classmethod
    def of(cls, dataset: Dataset, past: Array, future: Array) -> Self:
        """From two masks over the events."""
        earlier = dataset.where(past)
        later = dataset.histories.where(future)
        before, after = earlier.histories.strengths(), later.strengths()
        owners = sparse.row_of_each(after.indptr)
        taken, takers = before.lengths.astype(np.int32), np.bincount(before.columns, minlength=len(dataset.products))
        known = (owners < len(dataset.customers)) & (taken[owners] > 0) & (takers[after.columns] > 0)
        first_bought = _also_in(after, later.owned) & ~_also_in(after, earlier.histories.owned)
        truth = after.where(known & (~_also_in(after, before) | first_bought))
        customers = np.flatnonzero(truth.lengths)
        return cls(earlier, customers, truth.take(customers), taken, takers)

    def sampled(self, limit: int) -> Self:
        """With at most `limit` customers, the same ones every time."""
        if len(self.customers) <= limit:
            return self
        rows = np.sort(np.random.default_rng(0).choice(len(self.customers), limit, replace=False))
        return replace(self, customers=self.customers[rows], truth=self.truth.take(rows))


def _last(order: Array, share: float) -> Array:
    """The `share` that come last in `order`, and any that tie with them."""
    first = int(len(order) * (1 - share) + 0.5)
    return order >= np.partition(order, first)[first] if first < len(order) else np.zeros(len(order), bool)


def _also_in(matrix: Sparse, other: Sparse) -> Array:
    """For each entry, whether `other` has it too."""
    pairs, others = _pairs(matrix), np.append(_pairs(other), np.iinfo(np.int64).max)
    return np.asarray(others[np.searchsorted(others, pairs)] == pairs)


def _pairs(matrix: Sparse) -> Array:
    """One ascending number for each entry."""
    return np.asarray(sparse.row_of_each(matrix.indptr) << 32 | matrix.columns)
