"""A placement's rules, applied to the model's order. They move products, and never make a list shorter."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from endcap.compute import Array
from endcap.compute.kernels import kernel
from endcap.ranking.eligible import Eligible
from endcap.ranking.filters import Filter
from endcap.ranking.model import Head
from endcap.ranking.placements import Placement

_UNCAPPED = 2**31


@dataclass(frozen=True)
class Rules:
    head: Head
    placement: Placement

    @cached_property
    def pins(self) -> dict[int, int]:
        """Each pinned product and its first position, in order of position."""
        listed = sorted(self.placement.pin.items())
        found = self.head.encoding.products.indexes([product_id for _, product_id in listed]).tolist()
        pins: dict[int, int] = {}
        for product, (position, _) in zip(found, listed, strict=True):
            if product >= 0:
                pins.setdefault(product, position)
        return pins

    def arrange(self, ranked: Array, eligible: Eligible, n: int, offset: int = 0) -> list[int]:
        """The page of `n` that follows `offset` products. Best sellers step in when `ranked` runs out."""
        free = eligible.mask()
        ahead = [product for product, position in self.pins.items() if position > offset and free[product]]
        pinned = [product for product in ahead if self.pins[product] <= offset + n]
        free[ahead] = False
        buried = np.zeros(len(free), bool)
        for each in self.placement.bury:
            buried |= matching(self.head, each)
        orders = self._boosted(ranked), self.head.best_sellers.ranking
        categories, brands = (_Cap.of(groups, most, pinned) for _, groups, most in self.caps())
        page: list[int] = _choose(orders, free, buried, categories, brands, n - len(pinned)).tolist()
        page += ahead[len(pinned) :][: n - len(pinned) - len(page)]  # a later page's pins, if nothing else is left
        for product in pinned:
            page.insert(self.pins[product] - offset - 1, product)
        return page

    def caps(self) -> Iterator[tuple[str, Array, int | None]]:
        """Each one's name, the code of each product's group, and the most that a group may have."""
        yield "max_per_category", self.head.catalogue.categories, self.placement.max_per_category
        yield "max_per_brand", self.head.catalogue.brands, self.placement.max_per_brand

    def _boosted(self, ranked: Array) -> Array:
        factors = np.ones(len(ranked))
        for boost in self.placement.boost:
            factors[matching(self.head, boost)[ranked]] *= boost.by
        return ranked[np.lexsort((-factors, np.arange(1, len(ranked) + 1) / factors))]


def matching(head: Head, match: Filter) -> Array:
    """For each product, whether it matches. Unless the filter says so, it need not be available."""
    anyhow = match if match.availability else match.model_copy(update={"availability": "any"})
    return Eligible.by([anyhow], head.catalogue, head.encoding.products).mask()


class _Cap(NamedTuple):
    groups: Array
    """Each product's."""
    room: Array
    """How many more of each group the list may have."""

    @classmethod
    def of(cls, groups: Array, most: int | None, pinned: list[int]) -> Self:
        room = (most or _UNCAPPED) - np.bincount(groups[pinned], minlength=groups.max() + 1)
        room[0] = _UNCAPPED  # products with no category or brand are no group
        return cls(groups, room)


@kernel
def _choose(orders: tuple[Array, Array], free: Array, buried: Array, a: _Cap, b: _Cap, n: int) -> Array:
    """Up to `n` of the `free` products: those within both caps, and then the others, each with the buried last."""
    chosen, size = np.empty(n, np.int32), 0
    for capped, last in ((True, False), (True, True), (False, False), (False, True)):
        for order in orders:
            for product in order:
                if size == n:
                    return chosen
                fits = not capped or min(a.room[a.groups[product]], b.room[b.groups[product]]) > 0
                if free[product] and buried[product] == last and fits:
                    chosen[size], free[product], size = product, False, size + 1
                    a.room[a.groups[product]] -= 1
                    b.room[b.groups[product]] -= 1
    return chosen[:size]
