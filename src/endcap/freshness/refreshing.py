"""Apply changes to a model, or to the part of one that a shard or a router holds."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from endcap.compute import Array, growing
from endcap.compute.growing import padded
from endcap.compute.sparse import Sparse
from endcap.data.ids import Ids
from endcap.freshness import heads
from endcap.freshness.changes import Changes, Counts, Learned, Relinking
from endcap.ranking import links
from endcap.ranking.factors import Factors
from endcap.ranking.model import Model, Shapes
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

    @classmethod
    def of(cls, trained: Model, index: int = 0, count: int = 1) -> Live:
        return cls(trained, trained, (index, count))

    def refreshed(self, changes: Changes) -> Live:
        before = Live.of(self.trained, *self.slice) if changes.whole else self
        head, shapes = before.model.head, before.model.shapes
        counts, learned = changes.counts or before.counts, changes.learned or before.learned
        if changes.newcomers is not None and len(changes.newcomers):
            head = heads.grown(self.trained.head, head, changes.newcomers)
        if changes.rows is not None:
            head = replace(head, catalogue=head.catalogue.updated(changes.rows["index"].to_numpy(), changes.rows))
        grew = len(head.encoding.products) > len(before.model.head.encoding.products)
        if grew or changes.learned:
            head = heads.taught(self.trained.head, head, learned)
            shapes = self._taught(shapes, head.encoding.products, learned)
        if counts and (grew or changes.counts or changes.learned):
            shapes = {name: self._counted(name, shape, counts) for name, shape in shapes.items()}
        if counts:
            head = heads.counted(self.trained.head, head, counts)
        return Live(self.trained, Model(head, shapes), self.slice, changes.revision, counts, learned)

    def _taught(self, shapes: Shapes, ids: Ids, learned: Learned) -> Shapes:
        products, count, first = ids.shard(*self.slice), len(ids), len(self.trained.head.encoding.products)
        taught = dict(self.trained.shapes)
        for name, shape in taught.items():
            if isinstance(shape, Factors):
                vectors = padded(learned.vectors.get(name, shape.vectors[:0]), count - first)[
                    products[len(shape.products) :] - first
                ]
                taught[name] = _with_vectors(shape, shapes[name], products, vectors)
            elif isinstance(shape, Neighbours):
                taught[name] = Neighbours(
                    products, _linked(shape.similarities, count, learned.links.get(name), products, count)
                )
            elif isinstance(shape, Priors):
                segments = _linked(shape.segments, shape.width, learned.links.get(name), products, count)
                taught[name] = Priors(products, padded(shape.overall, len(products)), segments)
        return taught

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


def _linked(trained: Sparse, rows: int, change: Relinking | None, products: Array, count: int) -> Sparse:
    """With a column for each of `products`, which are some of `count`."""
    if not change:
        return growing.lengthened(trained, rows)
    added = growing.lengthened(links.narrowed(change.added, products, count), rows)
    columns = None if change.columns is None else padded(change.columns, count, 1)[products]
    return growing.summed(growing.lengthened(trained, rows), added, change.rows, columns)
