"""Which products a search may return."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from endcap.compute import Array
from endcap.compute.sparse import Sparse
from endcap.data.ids import Ids
from endcap.ranking.catalogue import Catalogue
from endcap.ranking.filters import AVAILABLE, Criteria, Filter


@dataclass(frozen=True)
class Eligible:
    catalogue: Catalogue
    excluded: Sparse
    """For each customer, the products to leave out."""
    criteria: tuple[Criteria, ...] = (AVAILABLE,)
    only: Array | None = None
    """If set, no other product is eligible."""
    count: int | None = None
    """Nor is any from this index on. A shard may have heard of new products before the router."""

    @classmethod
    def by(cls, filters: Sequence[Filter], catalogue: Catalogue, products: Ids, *excluded: Array) -> Eligible:
        """For one customer. Unless a filter names an availability, products must be available."""
        criteria = tuple(each.criteria() for each in filters)
        if not any(each.availability for each in filters):
            criteria += (AVAILABLE,)
        named = (products.known(each.excluded_product_ids) for each in filters if each.excluded_product_ids)
        eligible = cls(catalogue, Sparse.row(_union(*excluded, *named)), criteria)
        for each in filters:
            if each.product_ids:
                eligible = eligible.among(products.known(each.product_ids))
        return eligible

    def among(self, products: Array) -> Eligible:
        return replace(self, only=products if self.only is None else np.intersect1d(self.only, products))

    @cached_property
    def allowed(self) -> Array:
        """For each product, whether it is eligible for a customer who does not exclude it."""
        mask = self.catalogue.eligible(self.criteria)[: self.count]
        if self.only is None:
            return mask
        narrowed, only = np.zeros(len(mask), bool), self.only[self.only < len(mask)]
        narrowed[only] = mask[only]
        return narrowed

    def mask(self) -> Array:
        """For each product, whether it is eligible for the one customer. The caller may change it."""
        mask = self.allowed.copy()
        mask[self.excluded.columns] = False
        return mask


def _union(*parts: Array) -> Array:
    """Of ascending parts."""
    filled = [part for part in parts if len(part)] or [np.zeros(0, np.int32)]
    return filled[0] if len(filled) == 1 else np.unique(np.concatenate(filled))
