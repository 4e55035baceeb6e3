"""What the models of neighbours share: how many to keep, how to favour what trends, and how to read a history."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from endcap.compute import Array
from endcap.data.dataset import Dataset
from endcap.models.algorithm import Algorithm
from endcap.models.trending import Trending
from endcap.ranking.learning import Learning
from endcap.ranking.model import Source
from endcap.ranking.readers import ByHistory

if TYPE_CHECKING:
    from optuna import Trial


class Neighbourhood(Algorithm):
    neighbours: int = Field(200, ge=1, le=10_000, description="K: how many are kept for each product.")
    history_half_life_days: float | None = Field(None, gt=0, description="A customer's event halves its say in this.")
    trendiness: float = Field(0, ge=0, le=4, description="Multiply by the neighbour's `trending` score to this power.")
    trend_window_days: float | None = Field(None, gt=0, description="The `window_days` of that score.")

    @classmethod
    def suggest(cls, trial: Trial, dataset: Dataset) -> None:
        trial.suggest_int("neighbours", 20, 500, log=True)
        if span := dataset.span_days:
            trial.suggest_float("history_half_life_days", span / 300, 2 * span, log=True)
            trial.suggest_float("trendiness", 0, 1.5)
            trial.suggest_float("trend_window_days", span / 3000, span / 10, log=True)

    def boosts(self, dataset: Dataset) -> Array:
        """What each product's similarities to others are multiplied by."""
        if not self.trendiness:
            return np.ones(len(dataset.products))
        dataset.require_times("trendiness")
        return np.maximum(Trending(window_days=self.trend_window_days).scores(dataset), 1e-4) ** self.trendiness

    def source(self, reason: str, dataset: Dataset) -> Source:
        reader = ByHistory(now=dataset.now, half_life_days=self.history_half_life_days)
        return Source(reason=reason, reader=reader, learning=self.learning())

    def learning(self) -> Learning | None:
        return None
