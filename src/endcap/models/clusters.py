"""Streaming k-means (Sculley, 2010) from a k-means++ start (Arthur and Vassilvitskii, 2007)."""

import numpy as np

from endcap.compute import Array
from endcap.compute.kernels import blocks
from endcap.ranking.readers import nearest

_SAMPLE, _BATCH = 4_096, 1_024
_MEMORY = 20_000  # a centre is the mean of about this many of its newest points, so it follows the traffic


def centres(points: Array, stream: Array, k: int, seed: int) -> Array:
    """(clusters, dimensions), from `points[stream]` in that order. Too few distinct points give fewer than `k`."""
    random = np.random.default_rng(seed)
    found = _spread_out(points[random.choice(stream, _SAMPLE)].astype(np.float64), k, random)
    seen = np.zeros(len(found))
    for part in blocks(len(stream), _BATCH):
        batch = points[stream[part]]
        clusters = nearest(batch, found)
        for cluster in np.unique(clusters):
            members = batch[clusters == cluster]
            seen[cluster] = np.minimum(seen[cluster], _MEMORY) + len(members)
            found[cluster] += (members.mean(axis=0) - found[cluster]) * len(members) / seen[cluster]
    return found


def _spread_out(sample: Array, k: int, random: np.random.Generator) -> Array:
    """Draw each centre with a chance in proportion to its squared distance from the nearest one so far."""
    chosen, distances = [0], np.full(len(sample), np.inf)
    while len(chosen) < k:
        distances = np.minimum(distances, ((sample - sample[chosen[-1]]) ** 2).sum(axis=1))
        if not distances.any():
            break
        chosen.append(random.choice(len(sample), p=distances / distances.sum()))
    return sample[chosen]
