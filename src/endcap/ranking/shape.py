"""What storage, sharding, serving and evaluation know of a trained algorithm."""

from collections.abc import Mapping
from typing import ClassVar, Protocol, Self

from endcap.compute import Array
from endcap.compute.sparse import Sparse


class Shape(Protocol):
    """Per-product arrays that score queries. A query is a float32 row, and one of zeros asks for nothing."""

    kind: ClassVar[str]

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self: ...

    def arrays(self) -> dict[str, Array]: ...

    def take(self, products: Array) -> Self:
        """A shard's part: only these products, which keep their indexes."""

    def search(self, queries: Array, excluded: Sparse, n: int) -> Array:
        """Each query's exact `n` best picks (see `compute.top`), in no order."""

    def scores(self, queries: Array) -> Array:
        """Each query's score for every product."""
