"""Weighted sums of a few of the hybrid's sources, which stand in for its ranker. A source that it lacks is skipped."""

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np

from endcap.compute import Array
from endcap.ranking.pool import Pool

Mix: TypeAlias = Mapping[str, float]
DEPTH = 50
SIMPLE: Mix = {"lately": 1.0, "lately-recent": 0.5, "knn": 0.5, "als": 0.5, "trending": 0.3, "popular": 0.1}
"""What a busy router makes do with."""
BY_KIND: Mapping[str, Mix] = {
    "similar": {"content": 1.0, "knn": 1.0, "trending": 0.1, "popular": 0.1},
    "bought-together": {"together": 1.0, "knn": 0.3, "trending": 0.1, "popular": 0.1},
}


def scores(mix: Mix, pool: Pool) -> Array:
    """For one customer: Σ weight · score / the source's best score."""
    shares = np.array([mix[name] for name in sorted(mix)], np.float32) / pool.scores.max(axis=1, initial=1e-30)
    return np.asarray((shares[:, None] * pool.scores.clip(min=0)).sum(axis=0))
