"""The candidates that a ranker orders: every source's best few, each with every source's score."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from endcap.compute import Array, top
from endcap.compute.kernels import kernel
from endcap.compute.sparse import Sparse
from endcap.ranking.shelf import Shelf, Stack


class Pool(NamedTuple):
    """Customer r's candidates are `products[indptr[r]:indptr[r + 1]]`, which ascend. Sources are in order of name."""

    indptr: Array
    products: Array
    scores: Array
    """(sources, candidates)."""
    causes: Array
    """(sources, candidates): the column of the query that adds most to the score, or -1."""

    @classmethod
    def blank(cls, indptr: Array, products: Array, sources: int) -> Self:
        shape = (sources, len(products))
        return cls(indptr, products, np.zeros(shape, np.float32), np.full(shape, -1, np.int32))

    @classmethod
    def of(cls, shelf: Shelf, stack: Stack, picks: Array, depth: int, wanted: Array | None = None) -> Self:
        """One slice's pool, from what its sources found, and for one customer those of `wanted` that it has."""
        indptr, products, _ = _union(top.best(picks, depth).copy())
        if wanted is not None:
            here = np.intersect1d(wanted, shelf.products, assume_unique=True)
            indptr, products, _ = Sparse.row(np.union1d(products, here))
        pool = cls.blank(indptr, products, len(stack.sources))
        shelf.rate(stack, Sparse(indptr, products, np.empty(0, np.float32)), pool.scores, pool.causes)
        return pool

    @classmethod
    def merged(cls, pools: Sequence[Self], picks: Array, depth: int) -> tuple[Self, Array]:
        """The pool that one slice of all the products would have, and the source that puts each candidate highest."""
        indptr, products, sources = _union(top.best(picks, depth).copy())
        return cls.gathered(pools, indptr, products), sources

    @classmethod
    def gathered(cls, pools: Sequence[Self], indptr: Array, products: Array) -> Self:
        """These candidates, with the scores that the slices' pools have for them."""
        whole = cls.blank(indptr, products, len(pools[0].scores))
        for pool in pools:
            _copy_shared(pool, whole)
        return whole


@kernel
def _union(best: Array) -> tuple[Array, Array, Array]:
    """Each customer's distinct products as offsets and entries, and the source in which each has its best place.

    `best` is (customers, sources, depth) picks, best first.
    """
    customers, count, depth = best.shape
    indptr, products, sources = (
        np.zeros(customers + 1, np.int64),
        np.empty(best.size, np.int32),
        np.empty(best.size, np.uint8),
    )
    keys, size = np.empty(count * depth, np.int64), 0
    for row in range(customers):
        for source in range(count):
            for place in range(depth):
                keys[source * depth + place] = (
                    np.int64(top.product_of(best[row, source, place])) << 32 | place << 8 | source
                )
        last = -1
        for key in np.sort(keys):
            if key >> 32 > last:
                last = key >> 32
                products[size], sources[size] = last, key & 0xFF
                size += 1
        indptr[row + 1] = size
    return indptr, products[:size], sources[:size]


@kernel
def _copy_shared(part: Pool, whole: Pool) -> None:
    for row in range(len(whole.indptr) - 1):
        at, stop = part.indptr[row], part.indptr[row + 1]
        for entry in range(whole.indptr[row], whole.indptr[row + 1]):
            while at < stop and part.products[at] < whole.products[entry]:
                at += 1
            if at < stop and part.products[at] == whole.products[entry]:
                for source in range(len(whole.scores)):
                    whole.scores[source, entry] = part.scores[source, at]
                    whole.causes[source, entry] = part.causes[source, at]
