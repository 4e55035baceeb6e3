"""What storage, sharding, serving and evaluation know of a trained algorithm."""

from collections.abc import Mapping
from typing import Any, ClassVar, Protocol, Self, TypeAlias

from endcap.compute import Array, top
from endcap.compute.sparse import Sparse

Queries: TypeAlias = Array | Sparse
"""A float32 row for each customer. One of zeros asks for nothing personal."""


class Shape(Protocol):
    """Per-product arrays that score `Queries`, which are dense for `Factors` and sparse for the other shapes."""

    kind: ClassVar[str]

    @property
    def products(self) -> Array:
        """The ascending indexes of the products that are here."""

    @property
    def width(self) -> int:
        """How many columns a query has."""

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self: ...

    def arrays(self) -> dict[str, Array]: ...

    def take(self, products: Array) -> Self:
        """A shard's part: only these products, which keep their indexes."""

    def search(self, queries: Any, excluded: Sparse, n: int, allowed: Array = top.EVERY) -> Array:
        """Each query's exact `n` best picks (see `compute.top`) among the `allowed` products, in no order."""

    def rate(self, queries: Any, wanted: Sparse, scores: Array, causes: Array) -> None:
        """Write a score for each entry of `wanted`, whose products are all here, into the zeros `scores`.

        Where one column of a sparse query adds most to it, write that into `causes`.
        """

    def scores(self, queries: Any) -> Array:
        """Each query's score for every product."""
