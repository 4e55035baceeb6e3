"""A trained model, and its two halves: the head, which a router holds, and the shapes, which shards split."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self, TypeVar

import numpy as np
from pydantic import BaseModel

from endcap.compute import Array
from endcap.data.encoding import Encoding
from endcap.ranking import mixes
from endcap.ranking.catalogue import Catalogue
from endcap.ranking.factors import Factors
from endcap.ranking.fold_in import FoldIn
from endcap.ranking.launches import Launches
from endcap.ranking.learning import Learning, Trend
from endcap.ranking.neighbours import Neighbours
from endcap.ranking.priors import Priors
from endcap.ranking.ranker import Ranker
from endcap.ranking.readers import ByCluster, ByHistory, Reader
from endcap.ranking.rhythm import Rhythm
from endcap.ranking.shape import Shape
from endcap.ranking.shelf import Shelf

Kind = TypeVar("Kind", bound=Learning)
SHAPES: dict[str, type[Shape]] = {shape.kind: shape for shape in (Factors, Neighbours, Priors)}
Shapes = Mapping[str, Shape]
"""Each source's shape by name, whole or one shard's part."""


class Source(BaseModel, frozen=True):
    """How to turn a customer into a query for a shape, and what to call the products that it finds."""

    reason: str
    detail: str = ""
    """A ranker's fuller reason. It names the `{title}` of the query's product, or the product's own `{category}`."""
    fold_in: FoldIn | None = None
    """Makes a query from products' vectors. That is costly, so the query is kept in the customer's row."""
    reader: Reader | None = None
    """Makes a query from the history and the request's context alone, afresh for each request."""
    learning: Learning | None = None
    """How its shape follows the events and products that come after the training."""

    @property
    def width(self) -> int:
        """How many numbers this source keeps in a customer's row."""
        return len(self.fold_in.spectrum) if self.fold_in else 0

    @property
    def personal(self) -> bool:
        """Whether its query comes from the history."""
        return bool(self.fold_in) or isinstance(self.reader, ByHistory)

    def explain(self, title: str | None, category: str | None) -> str:
        """The `detail`, if what it names is known."""
        known = title if "{title}" in self.detail else category
        return self.detail.format(title=title, category=category) if self.detail and known else self.reason


@dataclass(frozen=True)
class Head:
    encoding: Encoding
    sources: Mapping[str, Source]
    """In order of preference: each fills what those before it left of a list."""
    best_sellers: Priors
    """The last resort. It is in the head so that there is an answer when no shard gives one."""
    trending: Priors
    """What sells now, or else best sellers. The router reads it without asking a shard."""
    rhythm: Rhythm
    catalogue: Catalogue
    ranker: Ranker | None = None
    """Orders what the sources propose for a customer with a history. They fill only what it leaves."""
    trend: Trend | None = None
    """How `trending` follows later events."""
    newcomers: int = 0
    """How many of the products came after the training. They have the last indexes."""
    launches: Launches = field(default_factory=Launches.none)

    @classmethod
    def bare(
        cls, encoding: Encoding, sources: Mapping[str, Source], best_sellers: Priors, ranker: Ranker | None = None
    ) -> Self:
        """With only what an evaluation needs. Every product is eligible."""
        catalogue = Catalogue.blank(len(encoding.products))
        return cls(encoding, sources, best_sellers, best_sellers, Rhythm.blank(), catalogue, ranker)

    @property
    def depth(self) -> int:
        """How many candidates the ranker wants from each source."""
        return self.ranker.depth if self.ranker else 0

    @cached_property
    def by_name(self) -> Array:
        """The sources' positions, in the order of their names."""
        return np.argsort(list(self.sources))

    def mixing(self, mix: mixes.Mix) -> Self:
        """With only the sources of the mix, which then stands in for the ranker."""
        present = {name: weight for name, weight in mix.items() if name in self.sources}
        ranker = self.ranker and replace(self.ranker, depth=mixes.DEPTH, mix=present)
        return replace(self, sources={name: self.sources[name] for name in present}, ranker=ranker)

    @property
    def folds_in(self) -> bool:
        return any(source.fold_in for source in self.sources.values())

    @property
    def learns_from_context(self) -> bool:
        return self.clusters is not None

    @property
    def clusters(self) -> ByCluster | None:
        return next((each.reader for each in self.sources.values() if isinstance(each.reader, ByCluster)), None)

    def learning(self, kind: type[Kind]) -> dict[str, Kind]:
        """The sources that go on learning in this way."""
        return {name: each.learning for name, each in self.sources.items() if isinstance(each.learning, kind)}


@dataclass(frozen=True)
class Model:
    head: Head
    shapes: Shapes

    @cached_property
    def shelf(self) -> Shelf:
        return Shelf(self.shapes)

    def slice(self, products: Array) -> Shapes:
        return {name: shape.take(products) for name, shape in self.shapes.items()}
