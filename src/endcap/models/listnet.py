"""A linear ranker fitted by ListNet's top-one loss (Cao and others, 2007).

List r is rows `indptr[r]:indptr[r + 1]`, and none is empty.
"""

import numpy as np

from endcap.compute import Array
from endcap.compute.kernels import balanced_blocks, in_parallel, serial_blas

_STEPS = 40
_TOLERANCE = 1e-5  # of the loss


def fit(indptr: Array, features: Array, chosen: Array, prior: Array, regularization: float | Array) -> Array:
    """The w that minimises −Σ chosen · ln softmax(features · w) + Σ λ (w − prior)² / 2, by Newton's method.

    `features` is (rows, len(prior)), and `chosen` counts who took each row.
    """
    ridge = np.broadcast_to(regularization, prior.shape)

    def measure(weights: Array) -> tuple[float, Array, Array]:
        def work(lists: slice) -> tuple[float, Array, Array]:
            edges = indptr[lists.start : lists.stop + 1]
            rows = slice(edges[0], edges[-1])
            return _derivatives(edges - edges[0], features[rows], chosen[rows], weights.astype(features.dtype))

        drift = weights - prior
        penalty = ((ridge * drift**2).sum() / 2, ridge * drift, np.diag(ridge))
        loss, slope, curvature = map(sum, zip(penalty, *in_parallel(work, balanced_blocks(indptr, 8_192)), strict=True))
        return float(loss), np.asarray(slope), np.asarray(curvature)

    with serial_blas():
        weights, stride = prior.astype(np.float64), 1.0
        loss, slope, curvature = measure(weights)
        for _ in range(_STEPS):
            step = np.linalg.solve(curvature, slope)
            if step @ slope <= _TOLERANCE * loss:
                return np.asarray(weights - stride * step)
            if (trial := measure(weights - stride * step))[0] < loss:
                weights, (loss, slope, curvature), stride = weights - stride * step, trial, min(1.0, 2 * stride)
            else:
                stride /= 4
    return weights


def log_shares(indptr: Array, scores: Array) -> Array:
    """ln softmax within each list."""
    starts, lengths = indptr[:-1], np.diff(indptr)
    shifted = scores - np.maximum.reduceat(scores, starts).repeat(lengths)
    return np.asarray(shifted - np.log(np.add.reduceat(np.exp(shifted), starts)).repeat(lengths))


def _derivatives(indptr: Array, features: Array, chosen: Array, weights: Array) -> tuple[float, Array, Array]:
    starts, lengths = indptr[:-1], np.diff(indptr)
    logs = log_shares(indptr, features @ weights)
    shares = np.exp(logs.clip(min=-30))
    means = np.array([shares[a:b] @ features[a:b] for a, b in zip(starts, indptr[1:], strict=True)])
    centred = features - means.repeat(lengths, axis=0)
    slope = -(chosen @ centred)
    centred *= np.sqrt(shares * np.add.reduceat(chosen, starts).repeat(lengths))[:, None]
    return -float(chosen @ logs.astype(np.float64)), slope, centred.T @ centred
