"""Exact top-N by dot product, at the cost of reading a quarter of the bytes, and often of few products.

Each vector y is rounded to int8 codes c with a scale s. By Cauchy–Schwarz, q·y ≤ s(q·c) + |q||y − sc|, so
only a product whose bound reaches the N-th best score so far is scored in float32. Products are scanned
longest first, and the scan ends once |q||y| falls short of that score.
"""

from typing import NamedTuple

import numpy as np

from endcap.compute import Array, top
from endcap.compute.kernels import blocks, in_parallel, inline, kernel
from endcap.compute.simd import LANES, fma, load, peak, splat, store, total
from endcap.compute.sparse import Sparse
from endcap.ranking.links import place_of

BLOCK = 4 * LANES
_ROUNDING = 1e-4  # of |y|: widens every bound by more than float32 sums can be off


class Index(NamedTuple):
    """Products in blocks of `BLOCK`, longest first."""

    rows: Array  # (products,): where each is in the vectors
    codes: Array  # (blocks × factors, BLOCK)
    scales: Array  # (blocks, BLOCK)
    errors: Array  # (blocks, BLOCK): |y − sc|
    norms: Array  # (blocks,): the largest |y|


def index(vectors: Array) -> Index:
    count, width = -(-len(vectors) // BLOCK), vectors.shape[1]
    norms = np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64))
    rows = np.argsort(-norms).astype(np.int32)
    codes = np.zeros((count, width, BLOCK), np.int8)
    scales, errors = np.zeros((2, count * BLOCK), np.float32)

    def quantise(part: slice) -> None:
        exact = vectors[rows[part]].astype(np.float64)
        scale = np.maximum(np.abs(exact).max(axis=1, keepdims=True) / 127, 1e-30)
        rounded = np.rint(exact / scale)
        scales[part] = scale[:, 0]
        errors[part] = np.linalg.norm(exact - rounded * scale, axis=1) + _ROUNDING * norms[rows[part]]
        places = np.arange(part.start, part.stop)
        codes[places // BLOCK, :, places % BLOCK] = rounded

    in_parallel(quantise, blocks(len(rows), 32 * BLOCK))
    longest = norms[rows[::BLOCK]] * (1 + _ROUNDING)
    return Index(rows, codes.reshape(-1, BLOCK), scales.reshape(-1, BLOCK), errors.reshape(-1, BLOCK), longest)


@kernel
def search(
    index: Index,
    vectors: Array,
    products: Array,
    queries: Array,
    excluded: Sparse,
    allowed: Array,
    picks: Array,
    start: int,
    stop: int,
) -> None:
    """Fill the heaps `picks[start:stop]` with the best products for those queries."""
    rows, codes, scales, errors, norms = index
    width = queries.shape[1]
    bounds = np.empty((1, BLOCK), np.float32)
    for query in range(start, stop):
        heap, skipped = picks[query], excluded.columns[excluded.indptr[query] : excluded.indptr[query + 1]]
        length = 0.0
        for factor in range(width):
            length += np.float64(queries[query, factor]) ** 2
        length, bar = np.sqrt(length), top.threshold(heap)
        for block in range(len(norms)):
            if length == 0 or length * norms[block] < bar:
                break
            a = b = c = d = splat(0.0)
            for factor in range(width):
                weight, at = splat(queries[query, factor]), block * width + factor
                a, b = fma(weight, load(codes, at, 0), a), fma(weight, load(codes, at, LANES), b)
                c, d = fma(weight, load(codes, at, 2 * LANES), c), fma(weight, load(codes, at, 3 * LANES), d)
            for part, sums in enumerate((a, b, c, d)):
                slack = fma(splat(length), load(errors, block, part * LANES), splat(0.0))
                bound = fma(sums, load(scales, block, part * LANES), slack)
                if peak(bound) < bar:
                    continue
                store(bounds, 0, 0, bound)
                first = block * BLOCK + part * LANES
                for lane in range(min(LANES, len(rows) - first)):
                    if bounds[0, lane] >= bar and top.allows(allowed, products[rows[first + lane]]):
                        row = rows[first + lane]
                        top.offer(heap, _dot(queries, query, vectors, row), products[row], skipped)
                        bar = top.threshold(heap)


@kernel
def rate(vectors: Array, products: Array, queries: Array, wanted: Sparse, scores: Array) -> None:
    """The dot product for each entry of `wanted`."""
    for query in range(len(queries)):
        for entry in range(wanted.indptr[query], wanted.indptr[query + 1]):
            scores[entry] = _dot(queries, query, vectors, place_of(products, wanted.columns[entry]))


@inline
def _dot(left: Array, i: int, right: Array, j: int) -> float:
    sums = splat(0.0)
    for column in range(0, left.shape[1], LANES):
        sums = fma(load(left, i, column), load(right, j, column), sums)
    return total(sums)  # type: ignore[no-any-return]
