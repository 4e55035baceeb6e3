"""Make room in arrays and sparse matrices for products that come later."""

import numpy as np

from endcap.compute import Array
from endcap.compute.kernels import kernel
from endcap.compute.sparse import Sparse


def padded(values: Array, rows: int, fill: float = 0) -> Array:
    if len(values) == rows:
        return values
    return np.concatenate([values, np.full((rows - len(values), *values.shape[1:]), fill, values.dtype)])


def lengthened(matrix: Sparse, rows: int) -> Sparse:
    """With empty rows at the end. It shares its entries with `matrix`."""
    return matrix._replace(indptr=padded(matrix.indptr, rows + 1, matrix.indptr[-1]))


def summed(matrix: Sparse, added: Sparse, rows: Array | None = None, columns: Array | None = None) -> Sparse:
    """matrix[r, c] · rows[r] · columns[c] + added[r, c]. A factor that is not given is 1."""
    none = np.zeros(0, np.float32)
    return Sparse(*_summed(matrix, added, none if rows is None else rows, none if columns is None else columns))


@kernel
def _summed(matrix: Sparse, added: Sparse, rows: Array, columns: Array) -> tuple[Array, Array, Array]:
    room, size, one = len(matrix.columns) + len(added.columns), 0, np.float32(1)
    indptr, places, values = (
        np.zeros(len(matrix.indptr), np.int64),
        np.empty(room, np.int32),
        np.empty(room, np.float32),
    )
    for row in range(len(indptr) - 1):
        ours, our_end, theirs, their_end = (
            matrix.indptr[row],
            matrix.indptr[row + 1],
            added.indptr[row],
            added.indptr[row + 1],
        )
        scale = rows[row] if row < len(rows) else one
        while ours < our_end or theirs < their_end:
            left = matrix.columns[ours] if ours < our_end else 2**31
            right = added.columns[theirs] if theirs < their_end else 2**31
            places[size], values[size] = min(left, right), 0
            if left <= right:
                values[size] = matrix.values[ours] * scale * (columns[left] if left < len(columns) else one)
                ours += 1
            if right <= left:
                values[size] += added.values[theirs]
                theirs += 1
            size += 1
        indptr[row + 1] = size
    return indptr, places[:size], values[:size]
