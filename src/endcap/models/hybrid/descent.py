"""Train a small network to correct the weighted sum, under the same softmax loss, by Adam with weight decay."""

from collections.abc import Sequence

import numpy as np

from endcap.compute import sparse
from endcap.compute.kernels import serial_blas
from endcap.models import listnet
from endcap.models.hybrid.lessons import Lessons
from endcap.progress import Progress
from endcap.ranking.network import REACH, Network

_UNITS, _EPOCHS, _BATCH = 64, 8, 32
_RATE, _DECAY, _WARM_UP = 2e-3, 1.0, 20


def fit(shortlist: Lessons, names: Sequence[str], seed: int, progress: Progress) -> Network:
    """From `Lessons.shortlisted`. A source's raw score has no fixed scale, so it is left out."""
    random, table, worth = np.random.default_rng(seed), shortlist.table, shortlist.worth.astype(np.float32)
    used = np.array([not name.startswith("raw") for name in (*names, "sum")])
    sample = table[:: 1 + len(table) // 100_000].astype(np.float64)
    means, scales = sample.mean(axis=0).astype(np.float32), (used / (sample.std(axis=0) + 0.01)).astype(np.float32)
    inner = 0.05 * random.standard_normal((len(used), _UNITS), np.float32)
    biases, outer = np.zeros(_UNITS, np.float32), 0.02 * random.standard_normal(_UNITS, np.float32)
    states = [(array, np.zeros_like(array), np.zeros_like(array)) for array in (inner, biases, outer)]
    orders = (random.permutation(len(shortlist)) for _ in range(_EPOCHS))
    batches = [batch for order in orders for batch in np.array_split(order, len(order) // _BATCH + 1)]
    with serial_blas():
        for step, batch in enumerate(batches, 1):
            if step % 100 == 1:
                progress("training the ranker", step / len(batches))
            indptr, rows = sparse.gather(shortlist.indptr, batch)
            inputs = ((table[rows] - means) * scales).clip(-REACH, REACH)
            hidden = np.maximum(inputs @ inner + biases, 0)
            shares = np.exp(listnet.log_shares(indptr, table[rows, -1] + hidden @ outer))
            excess = shares * worth[batch].repeat(np.diff(indptr)) - shortlist.gains[rows]
            passed = (hidden > 0) * excess[:, None]
            slopes = (inputs.T @ passed * outer, passed.sum(axis=0) * outer, excess @ hidden)
            rate = _RATE * (1 - step / len(batches)) * min(1, step / _WARM_UP)
            for (array, mean, square), slope in zip(states, slopes, strict=True):
                mean += 0.1 * (slope - mean)
                square += 0.01 * (slope**2 - square)
                array -= rate * (mean / (np.sqrt(square / (1 - 0.99**step)) + 1e-6) + _DECAY * array)
    return Network(means, scales, inner, biases, outer)
