"""Item-to-item nearest neighbours: products are similar if they turn up in the same baskets.

A basket is all that a customer took, or one order. For what comes next, each visit is paired with the same
customer's following visits. A product's entry in a basket is x = √min(1, weight), so that Σ x² counts its baskets.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, get_args

import numpy as np
from pydantic import Field

from endcap.compute import Array, sparse
from endcap.compute.sparse import Sparse
from endcap.data.dataset import Dataset
from endcap.models import baskets
from endcap.models.neighbourhood import Neighbourhood
from endcap.models.similarity import Measure, top_k
from endcap.progress import Progress
from endcap.ranking.model import Source
from endcap.ranking.neighbours import Neighbours

if TYPE_CHECKING:
    from optuna import Trial

Similarity = Literal["cosine", "pearson", "bm25", "log-likelihood"]
_REASONS = {"customer": "taken by customers like you", "order": "often bought together", "sequence": "often comes next"}
_K1, _B = 1.2, 0.75  # BM25's usual constants


class Knn(Neighbourhood):
    similarity: Similarity = Field("bm25", description="How shared baskets become a similarity.")
    basket: Literal["customer", "order", "sequence"] = Field("customer", description="What counts as together.")
    reach: int = Field(3, ge=1, le=50, description="For `sequence`: how many later visits count.")
    shrinkage: float = Field(1, ge=0, le=1e6, description="λ: n shared baskets keep n / (n + λ) of a similarity.")
    asymmetry: float = Field(0.5, ge=0, le=1, description="Above 0.5, popular neighbours are discounted more.")
    size_discount: float = Field(0.5, ge=0, le=2, description="A basket counts as its size to minus this power.")
    half_life_days: float | None = Field(None, gt=0, description="An event's weight in a basket halves in this time.")

    @classmethod
    def suggest(cls, trial: Trial, dataset: Dataset) -> None:
        super().suggest(trial, dataset)
        trial.suggest_categorical("similarity", get_args(Similarity))
        trial.suggest_float("shrinkage", 0.1, 100, log=True)
        trial.suggest_float("asymmetry", 0.1, 0.7)
        trial.suggest_float("size_discount", 0, 1)
        if span := dataset.span_days:
            trial.suggest_float("half_life_days", span / 50, 2 * span, log=True)

    def fit(self, dataset: Dataset, progress: Progress) -> tuple[Source, Neighbours]:
        progress("fitting", 0)
        count = len(dataset.products)
        left, right = self._baskets(dataset)
        measure = self._measure(left, right, count)
        measure = measure._replace(right_scales=measure.right_scales * self.boosts(dataset))
        similarities = top_k(left.transposed(count), right, measure, self.neighbours)
        return self.source(_REASONS[self.basket], dataset), Neighbours.of(similarities)

    def _baskets(self, dataset: Dataset) -> tuple[Sparse, Sparse]:
        """(baskets, products) twice: the products that lead, and those that they lead to."""
        if self.basket == "sequence":
            visits, owners = baskets.visits(dataset)
            left = self._entries(visits.strengths(dataset.now, self.half_life_days), len(dataset.products))
            return left, baskets.following(left, owners, self.reach, len(dataset.products))
        histories = baskets.orders(dataset) if self.basket == "order" else dataset.histories
        both = self._entries(histories.strengths(dataset.now, self.half_life_days), len(dataset.products))
        return both, both

    def _entries(self, weights: Sparse, products: int) -> Sparse:
        if not len(weights.values):
            return weights
        sizes = weights.lengths[sparse.row_of_each(weights.indptr)].astype(np.float32)
        if self.similarity == "bm25":  # a product is a document, and its baskets are its words
            lengths = weights.column_sums(products)[weights.columns]
            average = weights.values.sum() / np.count_nonzero(np.bincount(weights.columns))
            saturated = weights.values * (_K1 + 1) / (weights.values + _K1 * (1 - _B + _B * lengths / average))
            squares = (saturated * np.log1p(products / sizes)) ** 2
        else:
            squares = np.minimum(weights.values, 1)
        squares = squares * sizes ** np.float32(-self.size_discount)
        # On average an entry counts as one, so that `shrinkage` means the same under any weighting.
        return weights.having(np.sqrt(squares / squares.mean(dtype=np.float64)))

    def _measure(self, left: Sparse, right: Sparse, products: int) -> Measure:
        ones, zeros = np.ones(products), np.zeros(products)
        if self.similarity == "bm25":
            return Measure(ones, ones, zeros, zeros, shrinkage=self.shrinkage)
        counts = [side.having(side.values**2).column_sums(products) for side in (left, right)]
        if self.similarity == "cosine":
            return Measure(*self._scales(*counts), zeros, zeros, shrinkage=self.shrinkage)
        total = float(np.maximum(_largest(left), _largest(right)).sum()) or 1.0
        if self.similarity == "pearson":
            scales = self._scales(*(count * (1 - count / total) for count in counts))
            return Measure(*scales, counts[0], counts[1], total, self.shrinkage)
        return Measure(ones, ones, counts[0], counts[1], total, self.shrinkage, likelihood=True)

    def _scales(self, left: Array, right: Array) -> tuple[Array, Array]:
        """One over each side's spread, to powers that add up to one. A product with no spread tells nothing."""
        left, right = (np.where(spread > 1e-12, spread, np.inf) for spread in (left, right))
        return left ** (self.asymmetry - 1), right**-self.asymmetry


def _largest(entries: Sparse) -> Array:
    """What each basket counts as: its largest x²."""
    result = np.zeros(entries.rows)
    result[entries.lengths > 0] = np.maximum.reduceat(entries.values, entries.indptr[:-1][entries.lengths > 0])
    return result**2
