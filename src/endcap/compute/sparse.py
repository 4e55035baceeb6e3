"""Rows of varying length, laid out as in a CSR matrix."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from endcap.compute import Array


class Sparse(NamedTuple):
    """Row r has `values[indptr[r]:indptr[r + 1]]` at those `columns`, which ascend.

    Kernels take it whole, and it costs a request far less to make than a SciPy matrix.
    """

    indptr: Array  # int64
    columns: Array  # int32
    values: Array  # float32

    @classmethod
    def empty(cls, rows: int) -> Self:
        return cls(np.zeros(rows + 1, np.int64), np.zeros(0, np.int32), np.zeros(0, np.float32))

    @classmethod
    def row(cls, columns: Array) -> Self:
        """One row, with a one at each of the ascending `columns`."""
        return cls(np.array([0, len(columns)]), columns.astype(np.int32, copy=False), np.ones(len(columns), np.float32))

    @classmethod
    def one_hot(cls, columns: Array) -> Self:
        """A one in each row, at its column. Column -1 leaves a row empty."""
        chosen = columns[columns >= 0].astype(np.int32)
        return cls(offsets(columns >= 0), chosen, np.ones(len(chosen), np.float32))

    @classmethod
    def of(cls, rows: Array, columns: Array, values: Array, shape: tuple[int, int]) -> Self:
        """From entries in any order. Those at the same place add up."""
        from scipy.sparse import csr_array

        return cls.from_scipy(csr_array((values, (rows, columns)), shape=shape))

    @classmethod
    def from_scipy(cls, matrix: Any) -> Self:
        matrix.sum_duplicates()
        indptr, columns = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False)
        return cls(indptr, columns, matrix.data.astype(np.float32, copy=False))

    def to_scipy(self, width: int) -> Any:
        from scipy.sparse import csr_array

        return csr_array((self.values, self.columns, self.indptr), shape=(self.rows, width))

    @property
    def rows(self) -> int:
        return len(self.indptr) - 1

    @property
    def lengths(self) -> Array:
        return self.indptr[1:] - self.indptr[:-1]

    def take(self, rows: Array) -> Self:
        indptr, entries = gather(self.indptr, rows)
        return type(self)(indptr, self.columns[entries], self.values[entries])

    def part(self, start: int, stop: int) -> Self:
        """Those rows, without a copy."""
        first, last = self.indptr[start], self.indptr[stop]
        return type(self)(self.indptr[start : stop + 1] - first, self.columns[first:last], self.values[first:last])

    def where(self, keep: Array) -> Self:
        """Only the entries that `keep` marks."""
        return type(self)(offsets(keep)[self.indptr], self.columns[keep], self.values[keep])

    def transposed(self, width: int) -> Self:
        return self.from_scipy(self.to_scipy(width).tocsc())

    def having(self, values: Array) -> Self:
        """The same places with other values."""
        return type(self)(self.indptr, self.columns, values.astype(np.float32, copy=False))

    def column_sums(self, width: int) -> Array:
        return np.bincount(self.columns, self.values, width).astype(np.float64, copy=False)


def offsets(lengths: Array) -> Array:
    indptr = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=indptr[1:])
    return indptr


def stacked(parts: Sequence[Sparse]) -> Sparse:
    """One below the other."""
    if len(parts) < 2:
        return parts[0] if parts else Sparse.empty(0)
    lengths, columns, values = zip(*((part.lengths, part.columns, part.values) for part in parts), strict=True)
    return Sparse(offsets(np.concatenate(lengths)), np.concatenate(columns), np.concatenate(values))


def row_of_each(indptr: Array) -> Array:
    """The row that each entry is in."""
    return np.repeat(np.arange(len(indptr) - 1), np.diff(indptr))


def gather(indptr: Array, rows: Array) -> tuple[Array, Array]:
    """The offsets of the chosen rows when put side by side, and where their entries are now. Row -1 is empty."""
    lengths = np.where(rows < 0, 0, indptr[rows + 1] - indptr[rows])
    packed = offsets(lengths)
    return packed, np.arange(packed[-1]) + np.repeat(indptr[rows] - packed[:-1], lengths)
