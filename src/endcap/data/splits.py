"""Hold events back, to see whether a model fitted on the rest would have foreseen them.

To add a way of splitting, write a function that marks the events to hold back, and name it in `SPLITS`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from endcap.compute import Array, sparse
from endcap.compute.blocks import Blocks
from endcap.compute.sparse import Sparse
from endcap.compute.tally import Tally
from endcap.data.dataset import Block, Dataset, Marks
from endcap.data.details import Context
from endcap.data.histories import Histories
from endcap.data.notes import Notes
from endcap.errors import InvalidInput

_COARSE = 48  # a hash's bits below those that first place it


def by_time(dataset: Dataset, share: float) -> Marks:
    """The newest `share` of the events, with all others of their first moment. If that is all, `at_random`."""
    start = _start_of_last(dataset.times, share)
    everything = not dataset.event_count or start == dataset.times.values[0]
    return at_random(dataset, share) if everything else dataset.during(start)


def by_customer(dataset: Dataset, share: float) -> Marks:
    """Each customer's newest `share` of events, rounded up to whole moments, but never their first moment."""
    if not dataset.span_days:
        raise InvalidInput("splitting by customer needs events with a timestamp: use the random split")

    def mark(block: Block) -> Array:
        histories = block.histories
        times, owners = histories.events["time"], histories.owners
        ascending = times[np.lexsort((times, owners))]
        start, stop = histories.indptr[owners], histories.indptr[owners + 1]
        cut = ascending[stop - np.ceil(share * (stop - start) - 1e-9).astype(np.int64).clip(min=1)]
        return np.asarray((times >= cut) & (times > ascending[start]) & (owners < len(block.customers)))

    return dataset.blocks.map(mark).keep()


def at_random(dataset: Dataset, share: float) -> Marks:
    """A `share` of the events, the same every time. A customer's events with one product stay together."""

    def draw(histories: Histories) -> Array:
        pairs = histories.owners << 32 | histories.events["product"]
        return np.asarray(histories.events["key"][np.searchsorted(pairs, pairs)])  # keys are hashes

    def coarse(lots: Array) -> Array:
        return lots >> _COARSE << _COARSE

    # A tally of the lots themselves would be as large as the events, so only those near the cut are told apart.
    lots = dataset.each(draw)
    near = _start_of_last(lots.total(lambda own: Tally.of(coarse(own))), share)
    start = _start_of_last(lots.total(lambda own: Tally.of(np.where(coarse(own) == near, own, coarse(own)))), share)
    return lots.map(lambda own: own >= start).keep()


SPLITS: dict[str, Callable[[Dataset, float], Marks]] = {"time": by_time, "customer": by_customer, "random": at_random}


class Truth(NamedTuple):
    """A block's customers who have something to foresee."""

    customers: pl.Series
    products: Sparse
    """What each then took or bought for the first time, among products that someone had taken before."""

    def of_only(self, keep: Array) -> Self:
        return type(self)(self.customers.filter(keep), self.products.take(np.flatnonzero(keep)))


class Cases(NamedTuple):
    """Customers to foresee, in order of id, with what is known of them."""

    customers: pl.Series
    histories: Histories
    contexts: list[Context]
    """Each one's latest, or none at all."""
    truth: Sparse

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        customers, histories, contexts, truths = zip(*parts, strict=True)
        ids, listed = pl.concat(customers), [context for part in contexts for context in part]
        order = ids.arg_sort().to_numpy().astype(np.int64)
        ordered = [listed[row] for row in order] if listed else []
        return cls(ids.sort(), Histories.stacked(histories).take(order), ordered, sparse.stacked(truths).take(order))


@dataclass(frozen=True)
class Split:
    past: Dataset
    customers: pl.Series
    """The ids of those who have something to foresee, in order."""
    truths: Blocks[Truth]
    takers: Array
    """For each product, how many rows of `past` have taken it."""
    population: int
    """How many have taken anything."""

    @classmethod
    def of(cls, dataset: Dataset, past: Marks, future: Marks) -> Self:
        earlier, count = dataset.where(past), len(dataset.products)
        before = earlier.strengths()
        takers, population = before.total(
            lambda rows: (np.bincount(rows.columns, minlength=count), int(np.count_nonzero(rows.lengths)))
        )

        def foreseeable(block: Block, before: Sparse, later: Block) -> Truth:
            after = later.histories.strengths()
            owners = sparse.row_of_each(after.indptr)
            known = (owners < len(block.customers)) & (before.lengths[owners] > 0) & (takers[after.columns] > 0)
            first_bought = _also_in(after, later.histories.owned) & ~_also_in(after, block.histories.owned)
            truth = after.where(known & (~_also_in(after, before) | first_bought))
            rows = np.flatnonzero(truth.lengths)
            return Truth(block.customers.names.gather(rows), truth.take(rows))

        truths = earlier.blocks.map(foreseeable, before, dataset.where(future).blocks).keep()
        customers = pl.concat(truths.map(lambda truth: truth.customers).collect()).sort()
        return cls(earlier, customers, truths, takers, population)

    def sampled(self, limit: int) -> Self:
        """With at most `limit` customers, the same ones every time."""
        if len(self.customers) <= limit:
            return self
        chosen = self.customers.gather(np.sort(np.random.default_rng(0).choice(len(self.customers), limit, False)))
        truths = self.truths.map(lambda truth: truth.of_only(truth.customers.is_in(chosen.implode()).to_numpy()))
        return replace(self, customers=chosen, truths=truths)

    def cases(self, *, contexts: bool = False) -> Blocks[Cases]:
        def look_up(block: Block, truth: Truth, notes: Notes | None = None) -> Cases:
            histories = block.histories.take(block.customers.find(truth.customers))
            return Cases(truth.customers, histories, notes.latest_contexts(histories) if notes else [], truth.products)

        return self.past.blocks.map(look_up, self.truths, *[self.past.notes] * contexts)

    def gathered(self, *, contexts: bool = False) -> Cases:
        """All the cases in this process."""
        return Cases.joined(self.cases(contexts=contexts).collect())


def _start_of_last(order: Tally, share: float) -> float:
    """The lowest value among the `share` that come last, or infinity if that is none."""
    first = int(len(order) * (1 - share) + 0.5)
    return order.at(first) if first < len(order) else np.inf


def _also_in(matrix: Sparse, other: Sparse) -> Array:
    """For each entry, whether `other` has it too."""
    pairs, others = _pairs(matrix), np.append(_pairs(other), np.iinfo(np.int64).max)
    return np.asarray(others[np.searchsorted(others, pairs)] == pairs)


def _pairs(matrix: Sparse) -> Array:
    """One ascending number for each entry."""
    return np.asarray(sparse.row_of_each(matrix.indptr) << 32 | matrix.columns)
