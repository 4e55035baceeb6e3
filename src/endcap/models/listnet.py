"""A linear ranker fitted by ListNet's top-one loss (Cao and others, 2007)."""

import numpy as np

from endcap.compute import Array
from endcap.compute.kernels import serial_blas


def fit(features: Array, chosen: Array, prior: Array, regularization: float) -> Array:
    """The w that minimises −Σ chosen · ln softmax(features · w) + λ |w − prior|² / 2.

    `features` is (lists, products, len(prior)). `chosen` (lists, products) counts who took each.
    """
    from scipy.optimize import minimize

    def loss(weights: Array) -> tuple[float, Array]:
        logs, drift = log_shares(features, weights), weights - prior
        excess = np.exp(logs) * chosen.sum(axis=1, keepdims=True) - chosen
        value = regularization * (drift**2).sum() / 2 - (chosen * logs).sum()
        return value, np.einsum("lp,lpf->f", excess, features) + regularization * drift

    with serial_blas():
        return np.asarray(minimize(loss, prior, jac=True, method="L-BFGS-B").x)


def log_shares(features: Array, weights: Array) -> Array:
    """ln softmax(features · weights) within each list."""
    scores = np.einsum("...f,f->...", features, weights)
    return np.asarray(scores - np.logaddexp.reduce(scores, axis=-1, keepdims=True))
