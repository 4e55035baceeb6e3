"""Each product's most similar products, scored by summing over a history."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from endcap.compute import Array
from endcap.compute.sparse import Sparse
from endcap.ranking import links
from endcap.ranking.links import Links


@dataclass(frozen=True)
class Neighbours:
    """A query weighs products. A product that is a neighbour of none of them scores zero and is never picked."""

    kind: ClassVar[str] = "neighbours"

    products: Array
    """The ascending indexes of the products that are here as candidates."""
    similarities: Sparse
    """Positive. A row for every product of the model, and a column for each place in `products`."""

    @classmethod
    def of(cls, similarities: Sparse) -> Self:
        return cls(np.arange(similarities.rows, dtype=np.int32), similarities)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        return cls(arrays["products"], Sparse(*(arrays[name] for name in Sparse._fields)))

    @property
    def width(self) -> int:
        return self.similarities.rows

    def arrays(self) -> dict[str, Array]:
        return {"products": self.products, **self.similarities._asdict()}

    def take(self, products: Array) -> Self:
        places = np.searchsorted(self.products, products)
        return type(self)(products, links.narrowed(self.similarities, places, len(self.products)))

    @property
    def links(self) -> Links:
        return Links(self.similarities, np.zeros(0, np.float32), np.zeros(0, np.int64))

    def scores(self, queries: Sparse) -> Array:
        return links.scores(self.similarities, np.zeros(len(self.products), np.float32), queries)
