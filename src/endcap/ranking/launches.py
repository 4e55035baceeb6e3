"""Show new products, so that they can earn the events that a model needs. They get at most one place in a list."""

from typing import NamedTuple, Self

import numpy as np

from endcap.compute import Array
from endcap.compute.kernels import inline, kernel
from endcap.compute.sparse import Sparse
from endcap.data.histories import Histories
from endcap.ranking.eligible import Eligible

REASON = "new"
SHORTEST, PLACE = 4, 10
"""A list of at least the one length gives up its last place, or else the other."""
_RELATED, _UNRELATED = 1 / 2, 1 / 8  # the shares of lists that show one, where one fits and where none does


class Launches(NamedTuple):
    products: Array
    """The new products that have yet to earn their first takers."""
    kin: Sparse
    """A row for each product, and a column for each of those: how alike they are."""
    turn: int
    """Lots are drawn anew when this changes."""

    @classmethod
    def none(cls) -> Self:
        return cls(np.zeros(0, np.int32), Sparse.empty(0), 0)

    def chosen(self, listed: Array, histories: Histories, eligible: Eligible) -> Array:
        """For each row of `listed`, which is a customer's list, the product to add, or -1.

        It is drawn by its likeness to the list and the history. A list that has a new product already gets no other.
        """
        lists, excluded = np.ascontiguousarray(listed, np.int32), eligible.excluded
        return _chosen(self, lists, histories.indptr, histories.events, eligible.allowed, excluded)


@kernel
def _chosen(launches: Launches, listed: Array, indptr: Array, events: Array, allowed: Array, excluded: Sparse) -> Array:
    (products, kin, turn), chosen = launches, np.full(len(listed), -1, np.int32)
    for row in range(len(listed)):
        likeness, lot, history = (
            np.zeros(len(products)),
            turn + listed[row].sum(),
            events[indptr[row] : indptr[row + 1]],
        )
        for event in history:
            lot += event["key"]
        if _uniform(lot) >= _RELATED:
            continue
        for event in history:
            _add(kin, event["product"], likeness)
        for product in listed[row]:
            _add(kin, product, likeness)
        best, floor = 0.0, 1e-9 * (_uniform(lot) < _UNRELATED)
        skipped = excluded.columns[excluded.indptr[row] : excluded.indptr[row + 1]]
        for place, product in enumerate(products):
            if product in listed[row]:
                chosen[row] = -1
                break
            draw = (likeness[place] + floor) / -np.log(_uniform(lot + 1 + product))  # wins in proportion to its weight
            if draw > best and allowed[product] and product not in skipped:
                best, chosen[row] = draw, product
    return chosen


@inline
def _add(kin: Sparse, product: int, likeness: Array) -> None:
    if 0 <= product < len(kin.indptr) - 1:
        for entry in range(kin.indptr[product], kin.indptr[product + 1]):
            likeness[kin.columns[entry]] += kin.values[entry] ** 2


@inline
def _uniform(seed: int) -> float:
    """Between 0 and 1, by two rounds of multiplying and folding."""
    mixed = np.uint64(seed) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
    return float((mixed >> np.uint64(40)) + 0.5) / 2**24
