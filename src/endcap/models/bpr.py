"""Bayesian personalised ranking (Rendle and others, 2009): what a customer took should outscore what they did not.

Only the products' vectors are kept. Customers are folded in by least squares, as for ALS, so that a list follows
a history as it grows.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from endcap.compute import Array
from endcap.compute.sparse import Sparse
from endcap.data.dataset import Dataset
from endcap.errors import InvalidInput
from endcap.models import epochs
from endcap.models.algorithm import Algorithm
from endcap.models.als import diagonalise
from endcap.models.pairwise import Plan, Rate
from endcap.progress import Progress
from endcap.ranking.factors import Factors
from endcap.ranking.fold_in import Confidence, FoldIn, Ridge
from endcap.ranking.model import Source

if TYPE_CHECKING:
    from optuna import Trial


class Bpr(Algorithm):
    factors: int = Field(64, ge=1, le=1024, description="Length of each vector.")
    iterations: int = Field(40, ge=1, le=10_000, description="Epochs. Each takes at most one step for each pair.")
    draws: int = Field(8, ge=1, le=64, description="Products drawn for each negative. 1 is the paper's uniform draw.")
    customer_step: float = Field(0.1, gt=0, le=1, description="η for the customer.")
    positive_step: float = Field(0.1, gt=0, le=1, description="η for the product that was taken.")
    negative_step: float = Field(0.1, gt=0, le=1, description="η for the product that was not.")
    customer_regularization: float = Field(0.02, ge=0, le=1, description="λ for the customer.")
    positive_regularization: float = Field(0.02, ge=0, le=1, description="λ for the product that was taken.")
    negative_regularization: float = Field(0.02, ge=0, le=1, description="λ for the product that was not.")
    half_life_days: float | None = Field(None, gt=0, description="An event's weight halves in this time.")
    alpha: float = Field(10, ge=0, le=1e6, description="Folding in: α, as for ALS.")
    shrinkage: float = Field(5, ge=1e-4, le=1e4, description="Folding in: λ, relative to the mean diagonal of YᵀY.")
    seed: int = Field(0, ge=0, lt=2**63, description="For the random start and the draws.")

    @classmethod
    def suggest(cls, trial: Trial, dataset: Dataset) -> None:
        trial.suggest_int("factors", 32, 128, step=32)
        trial.suggest_int("iterations", 20, 120, log=True)
        trial.suggest_int("draws", 2, 24, log=True)
        for side in ("customer", "positive", "negative"):
            trial.suggest_float(f"{side}_step", 0.04, 0.15, log=True)
            trial.suggest_float(f"{side}_regularization", 0.002, 0.05, log=True)
        trial.suggest_float("shrinkage", 1, 30, log=True)
        if span := dataset.span_days:
            trial.suggest_float("half_life_days", span / 100, span, log=True)

    def fit(self, dataset: Dataset, progress: Progress) -> tuple[Source, Factors]:
        products = self.product_vectors(dataset, progress)
        if not np.abs(products).max() < 1e6:
            raise InvalidInput("training diverged: lower the steps, or raise the regularization")
        spectrum = diagonalise(products, self.factors)
        fold_in = FoldIn(
            confidence=Confidence(now=dataset.now, damping=0.5, window_days=None, **self.model_dump()),
            ridge=Ridge(strength=max(1e-6, self.shrinkage * float(spectrum.sum()) / self.factors), count_scaled=False),
            spectrum=tuple(spectrum.tolist()),
        )
        return Source(reason="popular with similar customers", fold_in=fold_in), Factors.of(products)

    def product_vectors(self, dataset: Dataset, progress: Progress) -> Array:
        return self.descend(dataset, Sparse.empty(len(dataset.products)), Rate(0.0, 0.0), progress).products

    def descend(self, dataset: Dataset, nodes: Sparse, node_rate: Rate, progress: Progress) -> epochs.Learned:
        capped = dataset.strengths(self.half_life_days).map(lambda rows: rows.having(np.minimum(rows.values, 1)))
        pairs, summed = capped.total(lambda rows: (len(rows.values), rows.values.sum(dtype=np.float64)))
        chances = capped.map(lambda rows: rows.having(rows.values * (pairs / (summed or 1)))).keep()
        plan = Plan(
            self.factors,
            self.iterations,
            self.draws,
            self.seed,
            Rate(self.customer_step, self.customer_regularization),
            Rate(self.positive_step, self.positive_regularization),
            Rate(self.negative_step, self.negative_regularization),
            node_rate,
        )
        return epochs.descend(chances, nodes, plan, progress)
