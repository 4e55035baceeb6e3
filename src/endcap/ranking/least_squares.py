"""The weighted least squares of implicit feedback, which both trains ALS and folds a customer in.

Given the other side's vectors y, a row's vector x solves (YᵀY + λI + Σ (c − 1) y yᵀ) x = Σ c y, where the sums
run over the row's entries and c is their confidence. Y is always rotated so that YᵀY is diagonal. That part
of the system is then its own preconditioner, and a conjugate-gradient step has no factors² term.
"""

import numpy as np

from endcap.compute import Array
from endcap.compute.kernels import balanced_blocks, in_parallel, kernel
from endcap.compute.simd import LANES, fma, load, prefetch, splat, store, total
from endcap.compute.sparse import Sparse

_TOLERANCE = 1e-8  # of the squared residual, relative to the first


def solve(extra: Sparse, fixed: Array, spectrum: Array, ridges: Array, vectors: Array, steps: int) -> None:
    """Improve `vectors` in place by up to `steps` steps. `extra` is c − 1, and `spectrum` the diagonal of YᵀY."""

    def work(rows: slice) -> None:
        solve_block(extra, fixed, spectrum, ridges, vectors, steps, rows.start, rows.stop)

    in_parallel(work, balanced_blocks(extra.indptr) if extra.rows > 1 else [slice(0, extra.rows)])


@kernel
def solve_block(
    extra: Sparse, fixed: Array, spectrum: Array, ridges: Array, vectors: Array, steps: int, start: int, stop: int
) -> None:
    """Preconditioned conjugate gradients for rows `start` to `stop`."""
    indptr, columns, values = extra
    width = vectors.shape[1]
    X, RESIDUAL, DIRECTION, IMAGE, DIAGONAL, INVERSE = 0, 1, 2, 3, 4, 5
    work = np.zeros((6, width), np.float32)
    zero, minus, ridge = splat(0.0), splat(-1.0), np.float32(-1)
    for row in range(start, stop):
        first, last = indptr[row], indptr[row + 1]
        if first == last:
            vectors[row] = 0
            continue
        if ridges[row] != ridge:
            ridge = ridges[row]
            for k in range(width):
                work[DIAGONAL, k], work[INVERSE, k] = -(spectrum[k] + ridge), 1 / (spectrum[k] + ridge)
        for k in range(0, width, LANES):
            store(work, X, k, load(vectors, row, k))
            store(work, RESIDUAL, k, fma(load(work, DIAGONAL, k), load(vectors, row, k), zero))
        _add_entries(columns, values, first, last, fixed, work, X, RESIDUAL, np.float32(1))
        size = floor = np.float32(0)
        for step in range(steps):
            sums = zero
            for k in range(0, width, LANES):
                residual = load(work, RESIDUAL, k)
                sums = fma(fma(residual, load(work, INVERSE, k), zero), residual, sums)
            previous, size = size, total(sums)
            floor = floor if step else max(np.float32(_TOLERANCE) * size, np.float32(1e-30))
            if size <= floor:
                break
            keep = splat(size / previous if step else 0.0)
            for k in range(0, width, LANES):
                direction = fma(
                    load(work, RESIDUAL, k), load(work, INVERSE, k), fma(keep, load(work, DIRECTION, k), zero)
                )
                store(work, DIRECTION, k, direction)
                store(work, IMAGE, k, fma(load(work, DIAGONAL, k), direction, zero))
            _add_entries(columns, values, first, last, fixed, work, DIRECTION, IMAGE, np.float32(0))
            sums = zero
            for k in range(0, width, LANES):
                sums = fma(fma(minus, load(work, IMAGE, k), zero), load(work, DIRECTION, k), sums)
            stride = splat(size / total(sums))
            for k in range(0, width, LANES):
                store(vectors, row, k, fma(stride, load(work, DIRECTION, k), load(vectors, row, k)))
                store(work, RESIDUAL, k, fma(stride, load(work, IMAGE, k), load(work, RESIDUAL, k)))


@kernel
def _add_entries(
    columns: Array, extra: Array, first: int, last: int, fixed: Array, work: Array, of: int, to: int, target: np.float32
) -> None:
    """work[to] += Σ (target · c − (c − 1) y·work[of]) y, four entries at a time to keep the multipliers busy."""
    width, nothing, one = fixed.shape[1], np.float32(0), np.float32(1)
    for at in range(first, last, 4):
        i, j, m, n = at, min(at + 1, last - 1), min(at + 2, last - 1), min(at + 3, last - 1)
        p, q, r, s = columns[i], columns[j], columns[m], columns[n]
        if target:  # the row's first pass, which finds the vectors in memory and not in cache
            for ahead in range(min(at + 8, len(columns)), min(at + 12, len(columns))):
                for k in range(0, width, LANES):
                    prefetch(fixed, columns[ahead], k)
        a = b = c = d = splat(0.0)
        for k in range(0, width, LANES):
            x = load(work, of, k)
            a, b = fma(load(fixed, p, k), x, a), fma(load(fixed, q, k), x, b)
            c, d = fma(load(fixed, r, k), x, c), fma(load(fixed, s, k), x, d)
        a = splat(target * (one + extra[i]) - extra[i] * total(a))
        b = splat(target * (one + extra[j]) - extra[j] * total(b) if j > i else nothing)
        c = splat(target * (one + extra[m]) - extra[m] * total(c) if m > j else nothing)
        d = splat(target * (one + extra[n]) - extra[n] * total(d) if n > m else nothing)
        for k in range(0, width, LANES):
            sums = fma(a, load(fixed, p, k), fma(b, load(fixed, q, k), load(work, to, k)))
            store(work, to, k, fma(c, load(fixed, r, k), fma(d, load(fixed, s, k), sums)))
