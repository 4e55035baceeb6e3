"""A score for each product, the same for every customer."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from endcap.compute import Array, top
from endcap.compute.kernels import kernel
from endcap.compute.sparse import Sparse


@dataclass(frozen=True)
class Priors:
    kind: ClassVar[str] = "priors"

    products: Array
    """The ascending indexes of the products that are here."""
    values: Array

    @classmethod
    def of(cls, values: Array) -> Self:
        return cls(np.arange(len(values), dtype=np.int32), values.astype(np.float32))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        return cls(**arrays)

    def arrays(self) -> dict[str, Array]:
        return {"products": self.products, "values": self.values}

    def take(self, products: Array) -> Self:
        return type(self)(products, self.values[np.searchsorted(self.products, products)])

    def search(self, queries: Array, excluded: Sparse, n: int) -> Array:
        picks = top.empty(len(queries), n)
        _walk(*self._best_first, excluded, picks)
        return picks

    def scores(self, queries: Array) -> Array:
        return np.tile(self.values, (len(queries), 1))

    @cached_property
    def _best_first(self) -> tuple[Array, Array]:
        order = np.argsort(-self.values, kind="stable")
        return self.products[order], self.values[order]


@kernel
def _walk(products: Array, values: Array, excluded: Sparse, picks: Array) -> None:
    for row, heap in enumerate(picks):
        skipped = excluded.columns[excluded.indptr[row] : excluded.indptr[row + 1]]
        for at in range(len(products)):
            top.offer(heap, values[at], products[at], skipped)
            if heap[0] != top.NOTHING:
                break
