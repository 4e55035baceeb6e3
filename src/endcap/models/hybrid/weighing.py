"""The weighted sum: where its weights start, and how past windows move them."""

from collections.abc import Sequence

import numpy as np

from endcap.compute import Array
from endcap.models import listnet
from endcap.models.hybrid.lessons import Lessons

_UNWEIGHED = ("raw", "taste", "customer: products", "customer: recent", "customer: idleness", "customer: tenure")
"""These have no fixed scale or are the same throughout a list, so only trees can use them."""
_FIRMNESS = 30.0


def fixed(names: Sequence[str]) -> Array:
    """Every source counts alike."""
    sources = np.array([name.startswith("source") for name in names])
    return np.asarray(2 * sources / sources.sum(), np.float32)


def fit(lessons: Lessons, names: Sequence[str]) -> Array:
    """Held to the `fixed` weights, so that a few lessons change little."""
    used, weights = np.flatnonzero([not name.startswith(_UNWEIGHED) for name in names]), fixed(names)
    if not len(lessons):
        return weights
    table = lessons.table.take(used, axis=1)
    weights[used] = listnet.fit(lessons.indptr, table, lessons.gains, weights[used], _FIRMNESS)
    return weights
