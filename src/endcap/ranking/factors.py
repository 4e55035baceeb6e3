"""A vector for each product, scored by a dot product."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from endcap.compute import Array, top
from endcap.compute.kernels import blocks, in_parallel
from endcap.compute.sparse import Sparse
from endcap.ranking import scan


@dataclass(frozen=True)
class Factors:
    kind: ClassVar[str] = "factors"

    products: Array
    """The ascending indexes of the products that are here."""
    vectors: Array
    """One float32 row for each, padded to the SIMD width."""

    @classmethod
    def of(cls, vectors: Array) -> Self:
        return cls(np.arange(len(vectors), dtype=np.int32), vectors)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        return cls(**arrays)

    @property
    def width(self) -> int:
        return int(self.vectors.shape[1])

    def arrays(self) -> dict[str, Array]:
        return {"products": self.products, "vectors": self.vectors}

    def take(self, products: Array) -> Self:
        return type(self)(products, self.vectors[np.searchsorted(self.products, products)])

    def search(self, queries: Array, excluded: Sparse, n: int, allowed: Array = top.EVERY) -> Array:
        picks, index = top.empty(len(queries), n), self._index

        def work(rows: slice) -> None:
            scan.search(index, self.vectors, self.products, queries, excluded, allowed, picks, rows.start, rows.stop)

        in_parallel(work, blocks(len(queries), 64))
        return picks

    def rate(self, queries: Array, wanted: Sparse, scores: Array) -> None:
        scan.rate(self.vectors, self.products, queries, wanted, scores)

    def scores(self, queries: Array) -> Array:
        result: Array = queries @ self.vectors.T
        return result

    @cached_property
    def _index(self) -> scan.Index:
        return scan.index(self.vectors)
