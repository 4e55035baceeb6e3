"""What storage, sharding, serving and evaluation know of a trained algorithm."""

from collections.abc import Mapping
from typing import Any, ClassVar, Protocol, Self, TypeAlias

from endcap.compute import Array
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

    def scores(self, queries: Any) -> Array:
        """Each query's score for every product."""
