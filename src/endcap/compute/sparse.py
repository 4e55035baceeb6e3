"""Rows of varying length, laid out as in a CSR matrix."""

from typing import NamedTuple, Self

import numpy as np

from endcap.compute import Array


class Sparse(NamedTuple):
    """Row r has `values[indptr[r]:indptr[r + 1]]` at those `columns`, which ascend.

    Kernels take it whole, and it costs a request far less to make than a SciPy matrix.
    """

    indptr: Array  # int64
    columns: Array  # int32
    values: Array  # float32

    @property
    def rows(self) -> int:
        return len(self.indptr) - 1

    @property
    def lengths(self) -> Array:
        return self.indptr[1:] - self.indptr[:-1]

    def take(self, rows: Array) -> Self:
        indptr, entries = gather(self.indptr, rows)
        return type(self)(indptr, self.columns[entries], self.values[entries])

    def where(self, keep: Array) -> Self:
        """Only the entries that `keep` marks."""
        return type(self)(offsets(keep)[self.indptr], self.columns[keep], self.values[keep])

    def transposed(self, width: int) -> Self:
        from scipy.sparse import csr_array

        flipped = csr_array((self.values, self.columns, self.indptr), shape=(self.rows, width)).tocsc()
        return type(self)(flipped.indptr.astype(np.int64), flipped.indices.astype(np.int32), flipped.data)


def offsets(lengths: Array) -> Array:
    indptr = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=indptr[1:])
    return indptr


def row_of_each(indptr: Array) -> Array:
    """The row that each entry is in."""
    return np.repeat(np.arange(len(indptr) - 1), np.diff(indptr))


def gather(indptr: Array, rows: Array) -> tuple[Array, Array]:
    """The offsets of the chosen rows when put side by side, and where their entries are now. Row -1 is empty."""
    lengths = np.where(rows < 0, 0, indptr[rows + 1] - indptr[rows])
    packed = offsets(lengths)
    return packed, np.arange(packed[-1]) + np.repeat(indptr[rows] - packed[:-1], lengths)
