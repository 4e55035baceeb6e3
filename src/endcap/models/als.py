"""Alternating least squares for implicit feedback (Hu, Koren and Volinsky, 2008).

Minimises Σ c (p − x·y)² + λ (Σ|x|² + Σ|y|²) over all pairs of a customer and a product, where p is 1 if the
pair has events and 0 otherwise, and the confidence c is 1 + α · weight^damping.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from endcap.compute import Array, routes, simd, sparse
from endcap.compute.blocks import Blocks
from endcap.compute.kernels import blocks, in_parallel, serial_blas
from endcap.compute.routes import Routes
from endcap.compute.sparse import Sparse
from endcap.data.dataset import Dataset
from endcap.models.algorithm import Algorithm
from endcap.progress import Progress
from endcap.ranking import least_squares
from endcap.ranking.factors import Factors
from endcap.ranking.fold_in import Confidence, FoldIn, Ridge
from endcap.ranking.model import Source

if TYPE_CHECKING:
    from optuna import Trial

_STEPS = 2  # a row starts from its last answer, so more steps gain less than more sweeps
_BLOCK = 2048


class Als(Algorithm):
    factors: int = Field(64, ge=1, le=1024, description="Length of each vector.")
    iterations: int = Field(10, ge=1, le=10_000, description="Sweeps over customers and products.")
    regularization: float | None = Field(None, ge=1e-6, le=1e9, description="λ. By default it follows `shrinkage`.")
    shrinkage: float = Field(0.4, ge=1e-4, le=100, description="λ relative to the size and confidence of the data.")
    alpha: float = Field(10, ge=0, le=1e6, description="α.")
    damping: float = Field(1, gt=0, le=1, description="Below 1, repeats of a product count less and less.")
    count_scaled: bool = Field(False, description="Multiply λ by each row's number of pairs, as in ALS-WR.")
    half_life_days: float | None = Field(None, gt=0, description="An event's weight halves in this time.")
    window_days: float | None = Field(None, gt=0, description="Older events are ignored.")
    seed: int = Field(0, ge=0, description="For the random start.")

    @classmethod
    def suggest(cls, trial: Trial, dataset: Dataset) -> None:
        trial.suggest_int("factors", 16, 128, step=16)
        trial.suggest_float("shrinkage", 0.04, 2, log=True)
        trial.suggest_float("alpha", 2, 300, log=True)
        trial.suggest_float("damping", 0.4, 1)
        if span := dataset.span_days:
            trial.suggest_float("half_life_days", span / 1000, span, log=True)

    def fit(self, dataset: Dataset, progress: Progress) -> tuple[Source, Factors]:
        confidence = Confidence(now=dataset.now, **self.model_dump())
        extra, count = dataset.each(confidence).keep(), len(dataset.products)
        strength = self.regularization or self._scaled_shrinkage(extra, count)
        ridge = Ridge(strength=strength, count_scaled=self.count_scaled)
        sweeps = self.sweeps(ridge, extra, count)
        for done in range(self.iterations):
            progress("fitting", done / self.iterations)
            _, latest = next(sweeps)
        products = np.concatenate(latest.collect())
        spectrum = diagonalise(products, self.factors)
        fold_in = FoldIn(confidence=confidence, ridge=ridge, spectrum=tuple(spectrum.tolist()))
        return Source(reason="popular with similar customers", fold_in=fold_in), Factors.of(products)

    def sweeps(self, ridge: Ridge, extra: Blocks[Sparse], width: int) -> Iterator[tuple[Blocks[Array], Blocks[Array]]]:
        """The customers' and the `width` products' vectors after each sweep, without end. Both change in place."""
        takers = extra.total(lambda rows: np.bincount(rows.columns, minlength=width))
        customer_edges = sparse.offsets(np.array(extra.map(lambda rows: rows.rows).collect()))
        product_edges = routes.balanced_edges(takers, len(extra))
        by_customer = _Side(extra, product_edges, ridge, self.factors)
        by_product = _Side(routes.transposed(extra, customer_edges, product_edges), customer_edges, ridge, self.factors)
        start = np.random.default_rng(self.seed).random((width, self.factors), np.float32) - 0.5
        start = simd.padded(start * (takers > 0)[:, None] / self.factors**0.5)
        products, length = extra.spread(routes.cut(start, product_edges)), start.shape[1]
        customers = extra.map(lambda rows: np.zeros((rows.rows, length), np.float32))
        while True:
            customers, products = by_customer.solved(customers, products)
            products, customers = by_product.solved(products, customers)
            yield customers, products

    def _scaled_shrinkage(self, extra: Blocks[Sparse], width: int) -> float:
        """λ drops what is weaker than it, so measure it by the strongest pattern that chance would give.

        That is about √(pairs per customer) + √(pairs per product), times the mean confidence.
        """
        takers, customers, summed = extra.total(
            lambda rows: (
                np.bincount(rows.columns, minlength=width),
                np.count_nonzero(rows.lengths),
                rows.values.sum(dtype=np.float64),
            )
        )
        if not (pairs := takers.sum()):
            return self.shrinkage
        per_customer, per_product = pairs / customers, pairs / np.count_nonzero(takers)
        chance = (per_customer**0.5 + per_product**0.5) * (1 + summed / pairs)
        return float(self.shrinkage * chance / ((per_customer * per_product) ** 0.5 if self.count_scaled else 1))


class _Side:
    """The customers or the products. A block of them is sent only those of the other side's vectors that it names."""

    def __init__(self, extra: Blocks[Sparse], other_edges: Array, ridge: Ridge, factors: int) -> None:
        self._routes = Routes.of(extra.map(lambda rows: rows.columns), other_edges)
        self._extra, self._ridge, self._factors = self._routes.renumbered(extra), ridge, factors

    def solved(self, free: Blocks[Array], fixed: Blocks[Array]) -> tuple[Blocks[Array], Blocks[Array]]:
        """This side's vectors improved, and both sides' turned alike, so that no dot product changes by that."""
        ridge, (spectrum, rotation) = self._ridge, _axes(fixed.total(_gram), self._factors)

        def solve(extra: Sparse, vectors: Array, others: Array) -> Array:
            least_squares.solve(extra, others, spectrum, ridge(extra), _rotated(vectors, rotation), _STEPS)
            return vectors

        turned = fixed.map(lambda vectors: _rotated(vectors, rotation))
        return self._extra.map(solve, free, self._routes.fetch(turned)).keep(), turned


def diagonalise(vectors: Array, factors: int) -> Array:
    """Rotate `vectors` until YᵀY is diagonal, and return that."""
    spectrum, rotation = _axes(_gram(vectors), factors)
    _rotated(vectors, rotation)
    return spectrum


def _gram(vectors: Array) -> Array:
    with serial_blas():
        parts = in_parallel(lambda rows: vectors[rows].T @ vectors[rows], blocks(len(vectors), _BLOCK))
    return np.asarray(np.sum(parts, axis=0, dtype=np.float64))


def _axes(gram: Array, factors: int) -> tuple[Array, Array]:
    """The diagonal that YᵀY can be given, and the rotation that gives it."""
    spectrum, rotation = np.zeros(len(gram), np.float32), np.eye(len(gram), dtype=np.float32)
    with serial_blas():
        spectrum[:factors], rotation[:factors, :factors] = np.linalg.eigh(gram[:factors, :factors])
    return spectrum.clip(min=0), rotation


def _rotated(vectors: Array, rotation: Array) -> Array:
    """In place."""

    def work(rows: slice) -> None:
        turned = vectors[rows] @ rotation
        # A factor that λ is shrinking away would end in subnormal numbers, which are many times slower.
        turned += 1e-12
        np.subtract(turned, 1e-12, out=vectors[rows])

    with serial_blas():
        in_parallel(work, blocks(len(vectors), _BLOCK))
    return vectors
