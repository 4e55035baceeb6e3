"""Turn a customer's history into a vector, given the vectors of the products in it."""

from functools import cached_property

import numpy as np
from pydantic import BaseModel

from endcap.compute import Array
from endcap.compute.sparse import Sparse
from endcap.data.histories import Histories
from endcap.ranking import least_squares
from endcap.ranking.factors import Factors


class Confidence(BaseModel, frozen=True):
    now: int
    alpha: float
    damping: float
    half_life_days: float | None
    window_days: float | None

    def __call__(self, histories: Histories) -> Sparse:
        """c − 1 = α · weight^damping, for each customer and product."""
        weights = histories.strengths(self.now, self.half_life_days, self.window_days)
        return weights._replace(values=self.alpha * weights.values**self.damping)


class Ridge(BaseModel, frozen=True):
    strength: float
    count_scaled: bool

    def __call__(self, extra: Sparse) -> Array:
        """Each row's λ."""
        return (self.strength * (extra.lengths if self.count_scaled else np.ones(extra.rows))).astype(np.float32)


class FoldIn(BaseModel, frozen=True):
    confidence: Confidence
    ridge: Ridge
    spectrum: tuple[float, ...]
    """The diagonal of YᵀY over all products."""

    def __call__(self, histories: Histories, factors: Factors) -> Array:
        """The customers' vectors. `factors` need hold only the products in these histories."""
        extra = self.confidence(histories)
        if len(factors.products) and factors.products[-1] >= len(factors.products):
            extra = extra._replace(columns=np.searchsorted(factors.products, extra.columns).astype(np.int32))
        vectors = np.zeros((len(histories), len(self.spectrum)), np.float32)
        least_squares.solve(extra, factors.vectors, self._spectrum, self.ridge(extra), vectors, len(self.spectrum))
        return vectors

    @cached_property
    def _spectrum(self) -> Array:
        return np.array(self.spectrum, np.float32)
