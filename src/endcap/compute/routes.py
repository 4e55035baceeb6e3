"""Matrices that are cut into blocks of rows, and how each block gets just the vectors that its entries name."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from endcap.compute import Array, sparse
from endcap.compute.blocks import Blocks
from endcap.compute.sparse import Sparse


@dataclass(frozen=True)
class Routes:
    """Block b holds the vectors numbered from `edges[b]` up to `edges[b + 1]`, and wants some from every block."""

    edges: Array
    wanted: Blocks[Array]
    """Ascending numbers. A lone block has all the vectors at hand, so it is given them all."""
    asked: Blocks[list[Array]]
    """Which of its own rows each block has to send to each."""

    @classmethod
    def of(cls, numbers: Blocks[Array], edges: Array) -> Routes:
        """From the numbers that each block needs, in any order and with repeats."""

        def ask(wanted: Array) -> list[Array]:
            return [part - start for part, start in zip(cut(wanted, wanted.searchsorted(edges)), edges, strict=False)]

        alone = len(numbers) == 1
        wanted = numbers.map(lambda own: np.arange(edges[-1], dtype=np.int32) if alone else np.unique(own)).keep()
        return cls(edges, wanted, wanted.map(ask).exchange().keep())

    def fetch(self, held: Blocks[Array]) -> Blocks[Array]:
        """The wanted vectors, in order."""
        if len(held) == 1:
            return held
        messages = held.map(lambda vectors, asked: [vectors.take(rows, axis=0) for rows in asked], self.asked)
        return messages.exchange().map(np.concatenate)

    def give_back(self, fetched: Blocks[Array]) -> Blocks[list[Array]]:
        """To each holder, every block's copy of the rows that were `asked` of it."""
        edges = self.edges
        return fetched.map(lambda vectors, wanted: cut(vectors, wanted.searchsorted(edges)), self.wanted).exchange()

    def renumbered(self, matrix: Blocks[Sparse]) -> Blocks[Sparse]:
        """With columns that count the wanted vectors."""

        def renumber(rows: Sparse, wanted: Array) -> Sparse:
            return rows._replace(columns=wanted.searchsorted(rows.columns).astype(np.int32))

        return matrix if len(matrix) == 1 else matrix.map(renumber, self.wanted).keep()


def balanced_edges(costs: Array, count: int) -> Array:
    """Where to cut rows into `count` runs of about equal cost."""
    running = np.cumsum(costs + 1)
    return np.asarray(np.r_[0, running.searchsorted(running[-1] * np.arange(1, count) / count), len(costs)])


def cut(rows: Array, edges: Array) -> list[Array]:
    return [rows[start:stop] for start, stop in pairwise(edges)]


def transposed(matrix: Blocks[Sparse], row_edges: Array, column_edges: Array) -> Blocks[Sparse]:
    """The columns as rows, cut at `column_edges`. The blocks of `matrix` start at `row_edges`."""

    def send(rows: Sparse, number: int) -> list[Sparse]:
        turned = rows.transposed(column_edges[-1])
        turned.columns[:] += row_edges[number]
        return [turned.part(start, stop) for start, stop in pairwise(column_edges)]

    def join(parts: list[Sparse]) -> Sparse:
        if len(parts) == 1:
            return parts[0]
        whole = sparse.stacked(parts)
        side_by_side = whole.take(np.arange(whole.rows).reshape(len(parts), parts[0].rows).T.ravel())
        return side_by_side._replace(indptr=side_by_side.indptr[:: len(parts)].copy())

    return matrix.map(send, matrix.numbers()).exchange().map(join)
