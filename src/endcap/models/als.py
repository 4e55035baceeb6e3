"""Alternating least squares for implicit feedback (Hu, Koren and Volinsky, 2008).

Minimises Σ c (p − x·y)² + λ (Σ|x|² + Σ|y|²) over all pairs of a customer and a product, where p is 1 if the
pair has events and 0 otherwise, and the confidence c is 1 + α · weight^damping.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from endcap.compute import Array, simd
from endcap.compute.kernels import blocks, in_parallel, serial_blas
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
        extra = confidence(dataset.histories)
        ridge = Ridge(strength=self.regularization or self._scaled_shrinkage(extra), count_scaled=self.count_scaled)
        for done, sides in enumerate(islice(self.sweeps(ridge, extra, len(dataset.products)), self.iterations), 1):
            progress("fitting", done / self.iterations)
            products = sides[1]
        spectrum = diagonalise(products, self.factors)
        fold_in = FoldIn(confidence=confidence, ridge=ridge, spectrum=tuple(spectrum.tolist()))
        return Source(reason="popular with similar customers", fold_in=fold_in), Factors.of(products)

    def sweeps(self, ridge: Ridge, extra: Sparse, product_count: int) -> Iterator[tuple[Array, Array]]:
        """The customers' and the products' vectors after each sweep, without end. Both change in place."""
        by_product = extra.transposed(product_count)
        start = np.random.default_rng(self.seed).random((product_count, self.factors), np.float32) - 0.5
        products = simd.padded(start * (by_product.lengths > 0)[:, None] / self.factors**0.5)
        customers = np.zeros((extra.rows, products.shape[1]), np.float32)
        while True:
            for rows, free, fixed in ((extra, customers, products), (by_product, products, customers)):
                spectrum = diagonalise(fixed, self.factors, free)
                least_squares.solve(rows, fixed, spectrum, ridge(rows), free, _STEPS)
            yield customers, products

    def _scaled_shrinkage(self, extra: Sparse) -> float:
        """λ drops what is weaker than it, so measure it by the strongest pattern that chance would give.

        That is about √(pairs per customer) + √(pairs per product), times the mean confidence.
        """
        if not len(extra.values):
            return self.shrinkage
        counts = (extra.lengths, np.bincount(extra.columns))
        per_customer, per_product = (len(extra.values) / np.count_nonzero(side) for side in counts)
        chance = (per_customer**0.5 + per_product**0.5) * (1 + extra.values.mean(dtype=np.float64))
        return float(self.shrinkage * chance / ((per_customer * per_product) ** 0.5 if self.count_scaled else 1))


def diagonalise(vectors: Array, factors: int, *others: Array) -> Array:
    """Rotate `vectors` until YᵀY is diagonal, and return that. `others` turn too, so no dot product changes."""
    with serial_blas():
        parts = in_parallel(lambda rows: vectors[rows].T @ vectors[rows], blocks(len(vectors), _BLOCK))
        gram = np.asarray(np.sum(parts, axis=0, dtype=np.float64))
        spectrum, rotation = np.zeros(len(gram), np.float32), np.eye(len(gram), dtype=np.float32)
        spectrum[:factors], rotation[:factors, :factors] = np.linalg.eigh(gram[:factors, :factors])
        for side in (vectors, *others):
            _rotate(side, rotation)
    return spectrum.clip(min=0)


def _rotate(vectors: Array, rotation: Array) -> None:
    def work(rows: slice) -> None:
        turned = vectors[rows] @ rotation
        # A factor that λ is shrinking away would end in subnormal numbers, which are many times slower.
        turned += 1e-12
        np.subtract(turned, 1e-12, out=vectors[rows])

    in_parallel(work, blocks(len(vectors), _BLOCK))
