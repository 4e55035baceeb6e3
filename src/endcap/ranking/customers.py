"""Customers as a model version knows them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from endcap.compute import Array
from endcap.data.histories import Histories
from endcap.ranking.factors import Factors
from endcap.ranking.model import Head, Shapes


@dataclass(frozen=True)
class Customers:
    """A batch of any size. Someone unknown has an empty history and queries of zeros."""

    histories: Histories
    queries: dict[str, Array]
    """For each source, a row for each customer."""

    @classmethod
    def of(cls, head: Head, histories: Histories, shapes: Shapes) -> Customers:
        """Work the queries out. `shapes` need hold only the products in these histories."""
        queries = {}
        for name, source in head.sources.items():
            shape = shapes.get(name)
            if source.fold_in and isinstance(shape, Factors):
                queries[name] = source.fold_in(histories, shape)
            else:
                queries[name] = np.zeros((len(histories), source.width), np.float32)
        return cls(histories, queries)

    @classmethod
    def from_rows(cls, head: Head, rows: Sequence[bytes | None]) -> Customers:
        """From what `row` gave for each, or None for someone unknown."""
        size = 4 * sum(source.width for source in head.sources.values())
        known = [row or bytes(size) for row in rows]
        joined = np.frombuffer(bytearray().join(row[:size] for row in known), np.float32).reshape(len(rows), size // 4)
        queries, start = {}, 0
        for name, source in head.sources.items():
            queries[name] = np.ascontiguousarray(joined[:, start : start + source.width])
            start += source.width
        return cls(Histories.of([row[size:] for row in known]), queries)

    def __len__(self) -> int:
        return len(self.histories)

    def row(self, index: int) -> bytes:
        """One customer as bucket files and Redis keep them: their queries, then their history."""
        return b"".join([*(query[index].tobytes() for query in self.queries.values()), self.histories.row_bytes(index)])
