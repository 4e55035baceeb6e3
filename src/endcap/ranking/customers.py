"""Customers as a model version knows them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from endcap.compute import Array
from endcap.compute.sparse import Sparse
from endcap.data.details import Context
from endcap.data.histories import Histories
from endcap.ranking.factors import Factors
from endcap.ranking.model import Head, Shapes
from endcap.ranking.readers import ByHistory
from endcap.ranking.shape import Queries
from endcap.ranking.shelf import Stack


@dataclass(frozen=True)
class Customers:
    """A batch of any size. Someone unknown has an empty history and vectors of zeros."""

    head: Head
    histories: Histories
    vectors: Mapping[str, Array]
    """For each source that folds in, a row for each customer."""
    contexts: Sequence[Context] = ()
    """The context of each one's request, or none at all."""

    @classmethod
    def of(cls, head: Head, histories: Histories, shapes: Shapes, contexts: Sequence[Context] = ()) -> Customers:
        """Fold them in. `shapes` need hold only the `Factors` of the products in these histories."""
        vectors = {}
        for name, source in head.sources.items():
            shape = shapes.get(name)
            if source.fold_in and isinstance(shape, Factors):
                vectors[name] = source.fold_in(histories, shape)
            elif source.fold_in:
                vectors[name] = np.zeros((len(histories), source.width), np.float32)
        return cls(head, histories, vectors, contexts)

    @classmethod
    def from_rows(cls, head: Head, rows: Sequence[bytes | None], contexts: Sequence[Context] = ()) -> Customers:
        """From what `row` gave for each, or None for someone unknown."""
        size = 4 * sum(source.width for source in head.sources.values())
        known = [row or bytes(size) for row in rows]
        joined = np.frombuffer(bytearray().join(row[:size] for row in known), np.float32).reshape(len(rows), size // 4)
        vectors, start = {}, 0
        for name, source in head.sources.items():
            if source.fold_in:
                vectors[name] = np.ascontiguousarray(joined[:, start : start + source.width])
                start += source.width
        return cls(head, Histories.of([row[size:] for row in known]), vectors, contexts)

    def __len__(self) -> int:
        return len(self.histories)

    @cached_property
    def queries(self) -> dict[str, Queries]:
        """For each source, a row for each customer."""
        contexts = self.contexts or [{}] * len(self)
        queries: dict[str, Queries] = {}
        read: dict[object, Queries] = {}  # several sources read a history alike
        for name, source in self.head.sources.items():
            if reader := source.reader:
                key = (reader.now, reader.half_life_days) if isinstance(reader, ByHistory) else name
                queries[name] = read[key] = read[key] if key in read else reader(self.histories, contexts)
            else:
                queries[name] = self.vectors[name] if source.fold_in else Sparse.empty(len(self))
        return queries

    @property
    def stack(self) -> Stack:
        return Stack.of(self.queries)

    def take(self, rows: Array) -> Customers:
        vectors = {name: vectors[rows] for name, vectors in self.vectors.items()}
        contexts = self.contexts and [self.contexts[row] for row in rows]
        return Customers(self.head, self.histories.take(rows), vectors, contexts)

    def row(self, index: int) -> bytes:
        return row_of(self.vectors.values(), self.histories, index)


def row_of(vectors: Iterable[Array], histories: Histories, index: int) -> bytes:
    """One customer as bucket files and Redis keep them: their vectors, then their history."""
    return b"".join([*(rows[index].tobytes() for rows in vectors), histories.row_bytes(index)])
