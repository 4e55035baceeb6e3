"""Apply changes to a model, or to the part of one that a shard or a router holds."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from operator import is_

import numpy as np

from endcap.compute import Array, growing
from endcap.compute.growing import padded
from endcap.compute.sparse import Sparse
from endcap.freshness import heads
from endcap.freshness.changes import Changes, Counts, Learned, Paired, Relinking
from endcap.ranking import links
from endcap.ranking.factors import Factors
from endcap.ranking.model import Model
from endcap.ranking.neighbours import Neighbours
from endcap.ranking.priors import Priors
from endcap.ranking.shape import Shape


@dataclass(frozen=True)
class Live:
    """A model as it is now. Nothing is changed in place, so a request that holds `model` sees one state."""

    trained: Model
    model: Model
    slice: tuple[int, int] = (0, 1)
    """Which shard's products the shapes hold, and of how many."""
    revision: str = ""
    counts: Counts | None = None
    learned: Learned = field(default_factory=Learned.nothing)
    paired: Paired = field(default_factory=lambda: Paired(0, {}))
    unpaired: bool = False
    """Whether it has shapes, and there is a newer `Paired` for them."""

    @classmethod
    def of(cls, trained: Model, index: int = 0, count: int = 1) -> Live:
        return cls(trained, trained, (index, count))

    def refreshed(self, changes: Changes) -> Live:
        before = Live.of(self.trained, *self.slice) if changes.whole else self
        parts = {name: getattr(changes, name) or getattr(before, name) for name in ("counts", "learned", "paired")}
        after, head, shapes = replace(before, **parts), before.model.head, before.model.shapes
        if changes.newcomers is not None and len(changes.newcomers):
            head = heads.grown(self.trained.head, head, changes.newcomers)
        if changes.rows is not None:
            head = replace(head, catalogue=head.catalogue.updated(changes.rows["index"].to_numpy(), changes.rows))
        ids = head.encoding.products
        if taught := changes.learned or changes.paired or len(ids) > len(before.model.head.encoding.products):
            head, products = heads.taught(self.trained.head, head, after.learned), ids.shard(*self.slice)
            shapes = {name: after._taught(name, before, products, len(ids)) for name in shapes}
        if after.counts and (taught or changes.counts):
            shapes = {name: self._counted(name, shape, after.counts) for name, shape in shapes.items()}
        if after.counts:
            head = heads.counted(self.trained.head, head, after.counts)
        unpaired = bool(shapes) and after.paired.number != changes.pairing
        return replace(after, model=Model(head, shapes), revision=changes.revision, unpaired=unpaired)

    def _taught(self, name: str, before: Live, products: Array, count: int) -> Shape:
        """For `products`, which are this slice's share of `count`."""
        trained, current, first = (
            self.trained.shapes[name],
            before.model.shapes[name],
            len(self.trained.head.encoding.products),
        )
        if isinstance(trained, Factors):
            vectors = padded(self.learned.vectors.get(name, trained.vectors[:0]), count - first)
            return _with_vectors(trained, current, products, vectors[products[len(trained.products) :] - first])
        if isinstance(trained, Priors):
            segments = _linked(trained.segments, self._relinkings(name), products, count)
            return Priors(products, padded(trained.overall, len(products)), segments)
        assert isinstance(trained, Neighbours)
        if isinstance(current, Neighbours) and all(map(is_, self._relinkings(name), before._relinkings(name))):
            return Neighbours(products, growing.lengthened(current.similarities, count))
        grown = growing.lengthened(trained.similarities, count)
        return Neighbours(products, _linked(grown, self._relinkings(name), products, count))

    def _relinkings(self, name: str) -> list[Relinking | None]:
        return [self.paired.links.get(name), self.learned.links.get(name)]

    def _counted(self, name: str, shape: Shape, counts: Counts) -> Shape:
        trained = self.trained.shapes[name]
        if name not in counts.overall or not (isinstance(trained, Priors) and isinstance(shape, Priors)):
            return shape
        overall = counts.overall[name].of(trained.overall, counts.products, shape.products)
        if segments := counts.segments.get(name):
            width = max(segments.columns.max(initial=0), shape.products.max(initial=0)) + 1
            return Priors(shape.products, overall, links.narrowed(segments, shape.products, width))
        return replace(shape, overall=overall)


def _with_vectors(trained: Factors, current: Shape, products: Array, vectors: Array) -> Shape:
    """The current shape if it has them already, since its index for searching is costly to build."""
    same = isinstance(current, Factors) and np.array_equal(current.vectors[len(trained.products) :], vectors)
    return current if same else Factors(products, np.concatenate([trained.vectors, vectors]))


def _linked(matrix: Sparse, changes: list[Relinking | None], products: Array, count: int) -> Sparse:
    """With a column for each of `products`, which are some of `count`."""
    for change in filter(None, changes):
        added = growing.lengthened(links.narrowed(change.added, products, count), matrix.rows)
        columns = None if change.columns is None else padded(change.columns, count, 1)[products]
        matrix = growing.summed(matrix, added, change.rows, columns)
    return matrix
