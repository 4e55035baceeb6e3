"""Weighted sums of a few of the hybrid's sources, which stand in for its ranker. A source that it lacks is skipped.

score = (Σ weight · share + 0.05) · Π (share + 0.01)^weight, where the product is over the sources that are the same
for everyone, and the sum over the others. A share is a score over the best of its kind, and so is the sum.
"""

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np

from endcap.compute import Array
from endcap.ranking.pool import Pool

Mix: TypeAlias = Mapping[str, float]
DEPTH = 50
SIMPLE: Mix = {"lately": 1.0, "lately-recent": 0.5, "knn": 0.5, "als": 0.5, "trending": 0.3, "popular": 0.3}
"""What a busy router makes do with."""
BY_KIND: Mapping[str, Mix] = {
    "similar": {"content": 1.0, "knn": 0.5, "lately": 0.5, "trending": 0.15, "popular": 0.15},
    "bought-together": {"together": 1.0, "knn": 0.05, "content": 0.05, "trending": 0.15, "popular": 0.15},
}
_IMPERSONAL = ("trending", "popular")


def scores(mix: Mix, pool: Pool) -> Array:
    """For one customer."""
    total, favour = np.zeros(len(pool.products), np.float32), np.ones(len(pool.products), np.float32)
    for name, shares in zip(sorted(mix), _shares(pool.scores), strict=True):
        if name in _IMPERSONAL:
            favour *= (shares + 0.01) ** mix[name]
        else:
            total += mix[name] * shares
    return np.asarray((_shares(total) + 0.05) * favour)


def _shares(scores: Array) -> Array:
    return np.asarray(np.maximum(scores, 0) / scores.max(axis=-1, keepdims=True, initial=1e-30))
