"""The shapes of one slice, searched together. A request then enters a kernel once, and not once for each source."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from endcap.compute import Array, top
from endcap.compute.sparse import Sparse, stacked
from endcap.errors import InvalidInput
from endcap.ranking import links
from endcap.ranking.factors import Factors
from endcap.ranking.neighbours import Neighbours
from endcap.ranking.priors import Priors
from endcap.ranking.shape import Queries, Shape


class Stack(NamedTuple):
    """Some sources' queries for some customers."""

    sources: tuple[str, ...]
    """In order of name."""
    dense: Mapping[str, Array]
    sparse: Sparse
    """A row for each customer for the first of the other sources, then for the second, and so on."""

    @classmethod
    def of(cls, queries: Mapping[str, Queries]) -> Self:
        sources = tuple(sorted(queries))
        dense = {name: query for name, query in queries.items() if not isinstance(query, Sparse)}
        return cls(sources, dense, stacked([query for name in sources if isinstance(query := queries[name], Sparse)]))


class Shelf:
    def __init__(self, shapes: Mapping[str, Shape]) -> None:
        self.shapes, self.products = shapes, next(iter(shapes.values())).products
        self.factors = {name: shape for name, shape in shapes.items() if isinstance(shape, Factors)}
        linked = {name: shape.links for name, shape in shapes.items() if isinstance(shape, Neighbours | Priors)}
        self._bank = links.bank(linked.values()) if linked else None
        self._numbers = {name: number for number, name in enumerate(linked)}

    def search(self, stack: Stack, excluded: Sparse, n: int, allowed: Array = top.EVERY) -> Array:
        """(customers, sources, n): each query's exact best picks among the `allowed` products, in no order."""
        picks = np.full((excluded.rows, len(stack.sources), n), top.NOTHING)
        for name, queries in stack.dense.items():
            picks[:, stack.sources.index(name)] = self.factors[name].search(queries, excluded, n, allowed)
        if stack.sparse.rows:
            links.search(self._bank, self._asked(stack), self.products, excluded, allowed, picks)
        return picks

    def rate(self, stack: Stack, wanted: Sparse, scores: Array, causes: Array) -> None:
        """Write each source's score for each entry of `wanted`, whose products are all here, into the zeros `scores`.

        Where one column of a sparse query adds most to a score, write that into `causes`.
        """
        for name, queries in stack.dense.items():
            self.factors[name].rate(queries, wanted, scores[stack.sources.index(name)])
        if stack.sparse.rows:
            links.rate(self._bank, self._asked(stack), self.products, wanted, scores, causes)

    def check(self, stack: Stack) -> None:
        """For one customer's queries that came over the wire. Kernels check no bounds."""
        widths = {name: self.factors[name].width for name in stack.sources if name in self.factors}
        if len(self.shapes.keys() & stack.sources) < len(stack.sources):
            raise InvalidInput(f"sources must be distinct, and among: {', '.join(self.shapes)}")
        if {name: query.size for name, query in stack.dense.items()} != widths:
            raise InvalidInput(f"vectors must have these lengths: {widths}")
        if stack.sparse.rows + len(widths) != len(stack.sources):
            raise InvalidInput("lengths needs one entry for each source that has no vector")

    def _asked(self, stack: Stack) -> links.Asked:
        pairs = [(source, self._numbers[name]) for source, name in enumerate(stack.sources) if name in self._numbers]
        return links.Asked(np.array(pairs), stack.sparse)
