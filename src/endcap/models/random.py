"""Products in a random order for each customer: the floor that any model must beat."""

import numpy as np
from pydantic import Field

from endcap.compute import simd
from endcap.data.dataset import Dataset
from endcap.models.algorithm import Algorithm
from endcap.progress import Progress
from endcap.ranking.factors import Factors
from endcap.ranking.model import Source
from endcap.ranking.readers import ByLot


class Random(Algorithm):
    seed: int = Field(0, ge=0, description="Another seed gives other lists.")

    def fit(self, dataset: Dataset, progress: Progress) -> tuple[Source, Factors]:
        """Products and customers get random directions, so every product is as likely as any to be near."""
        points = np.random.default_rng(self.seed).standard_normal((len(dataset.products), simd.LANES), np.float32)
        directions = points / np.linalg.norm(points, axis=1, keepdims=True)
        return Source(reason="chosen at random", reader=ByLot(seed=self.seed)), Factors.of(directions)
