"""Item-to-item nearest neighbours: products are similar if they turn up in the same baskets.

A basket is all that a customer took, or one order. For what comes next, each visit is paired with the same
customer's following visits. A product's entry in a basket is x = √min(1, weight), so that Σ x² counts its baskets.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, get_args

import numpy as np
from pydantic import Field

from endcap.compute import Array, sparse
from endcap.compute.blocks import Blocks
from endcap.compute.sparse import Sparse
from endcap.data.dataset import Dataset
from endcap.data.histories import Histories
from endcap.models import baskets
from endcap.models.neighbourhood import Neighbourhood
from endcap.models.similarity import Measure, among_baskets
from endcap.progress import Progress
from endcap.ranking.learning import Pairing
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
        similarities = among_baskets(left, right, measure, self.neighbours)
        return self.source(_REASONS[self.basket], dataset), Neighbours.of(similarities)

    def learning(self) -> Pairing:
        """BM25 and the likelihood ratio both grow with the shared baskets, whatever the products' own counts."""
        powers = (1 - self.asymmetry, self.asymmetry) if self.similarity in ("cosine", "pearson") else (0, 0)
        return Pairing(half_lives=(self.half_life_days, self.half_life_days), powers=powers, **self.model_dump())

    def _baskets(self, dataset: Dataset) -> tuple[Blocks[Sparse], Blocks[Sparse]]:
        """(baskets, products) twice: the products that lead, and those that they lead to."""
        now, count = dataset.now, len(dataset.products)

        def entries(rows: Blocks[Histories]) -> Blocks[Sparse]:
            return self._entries(rows.map(lambda own: own.strengths(now, self.half_life_days)).keep(), count)

        if self.basket == "sequence":
            visits = baskets.visits(dataset)
            left = entries(visits.map(lambda own: own.histories))
            return left, left.map(lambda rows, own: baskets.following(rows, own.owners, self.reach, count), visits)
        both = entries(baskets.orders(dataset) if self.basket == "order" else dataset.each(lambda rows: rows))
        return both, both

    def _entries(self, weights: Blocks[Sparse], products: int) -> Blocks[Sparse]:
        if self.similarity == "bm25":  # a product is a document, and its baskets are its words
            lengths, summed = weights.total(lambda rows: (rows.column_sums(products), rows.values.sum()))
            average = summed / max(np.count_nonzero(lengths), np.intp(1))

        def squared(rows: Sparse) -> Array:
            sizes = rows.lengths[sparse.row_of_each(rows.indptr)].astype(np.float32)
            if self.similarity == "bm25":
                damping = _K1 * (1 - _B + _B * lengths[rows.columns] / average)
                squares = (rows.values * (_K1 + 1) / (rows.values + damping) * np.log1p(products / sizes)) ** 2
            else:
                squares = np.minimum(rows.values, 1)
            return np.asarray(squares * sizes ** np.float32(-self.size_discount))

        squares = weights.map(squared)
        total, count = squares.total(lambda values: (values.sum(dtype=np.float64), len(values)))
        # On average an entry counts as one, so that `shrinkage` means the same under any weighting.
        return weights.map(lambda rows, values: rows.having(np.sqrt(values / (total / max(count, 1)))), squares)

    def _measure(self, left: Blocks[Sparse], right: Blocks[Sparse], products: int) -> Measure:
        ones, zeros = np.ones(products), np.zeros(products)
        if self.similarity == "bm25":
            return Measure(ones, ones, zeros, zeros, shrinkage=self.shrinkage)
        counts = left.total(lambda *sides: [side.having(side.values**2).column_sums(products) for side in sides], right)
        if self.similarity == "cosine":
            return Measure(*self._scales(*counts), zeros, zeros, shrinkage=self.shrinkage)
        total = left.total(lambda *sides: float(np.maximum(*map(_largest, sides)).sum()), right) or 1.0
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
