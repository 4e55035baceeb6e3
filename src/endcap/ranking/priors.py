"""A score for each product that is the same for everyone, and what a segment such as a category adds to it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from endcap.compute import Array
from endcap.compute.sparse import Sparse
from endcap.ranking import links
from endcap.ranking.links import Links


@dataclass(frozen=True)
class Priors:
    """A query weighs segments. An empty one gets the overall scores."""

    kind: ClassVar[str] = "priors"

    products: Array
    """The ascending indexes of the products that are here."""
    overall: Array
    segments: Sparse
    """Positive. A row for each segment, and a column for each place in `products`."""

    @classmethod
    def of(cls, overall: Array, segments: Sparse | None = None) -> Self:
        return cls(np.arange(len(overall), dtype=np.int32), overall.astype(np.float32), segments or Sparse.empty(0))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        return cls(arrays["products"], arrays["overall"], Sparse(*(arrays[name] for name in Sparse._fields)))

    @property
    def width(self) -> int:
        return self.segments.rows

    def arrays(self) -> dict[str, Array]:
        return {"products": self.products, "overall": self.overall, **self.segments._asdict()}

    def take(self, products: Array) -> Self:
        places = np.searchsorted(self.products, products)
        return type(self)(products, self.overall[places], links.narrowed(self.segments, places, len(self.products)))

    @cached_property
    def links(self) -> Links:
        return Links(self.segments, self.overall, np.argsort(-self.overall, kind="stable"))

    def scores(self, queries: Sparse) -> Array:
        return links.scores(self.segments, self.overall, queries)

    @cached_property
    def ranking(self) -> Array:
        """The products, best first."""
        return np.asarray(self.products[self.links.best_first])
