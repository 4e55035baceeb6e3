"""Time ALS to the loss that `implicit` reaches in its default 15 iterations, on the same matrix and threads.

    python -m benchmarks.als [--data FOLDER] [--factors 32 64 128] [--runs 3]

Without a folder it uses Complete Journey and a generated shop, which need no download.
"""

import argparse
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path

import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from benchmarks import models_data
from benchmarks.shops import LARGE, shop
from endcap.compute import Array
from endcap.compute.blocks import Here
from endcap.compute.kernels import blocks, thread_count
from endcap.data.dataset import Dataset
from endcap.models.als import Als
from endcap.progress import silent
from endcap.ranking.fold_in import Ridge

ALPHA, REGULARIZATION, MOST_SWEEPS = 10, 50, 60


def loss(confidence: csr_matrix, customers: Array, products: Array) -> float:
    """Σ c (p − x·y)² + λ (Σ|x|² + Σ|y|²) in float64: every pair as if p were 0, then the true pairs corrected."""
    x, y, pairs = customers.astype(float), products.astype(float), confidence.tocoo()
    total = ((x.T @ x) * (y.T @ y)).sum() + REGULARIZATION * ((x**2).sum() + (y**2).sum())
    for part in blocks(pairs.nnz, 4096):
        scores = np.einsum("ij,ij->i", x[pairs.row[part]], y[pairs.col[part]])
        total += (pairs.data[part] * (1 - scores) ** 2 - scores**2).sum()
    return float(total)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def compare(dataset: Dataset, factors: int, runs: int) -> str:
    weights = dataset.histories.strengths()
    extra = weights._replace(values=ALPHA * weights.values)
    confidence = csr_matrix((1 + extra.values, extra.columns, extra.indptr), (extra.rows, len(dataset.products)))

    def fit_peer() -> AlternatingLeastSquares:
        with threadpool_limits(1, "blas"):  # as its documentation asks
            peer = AlternatingLeastSquares(factors, REGULARIZATION, num_threads=thread_count(), random_state=0)
            peer.fit(confidence, show_progress=False)
        return peer

    peer = fit_peer()
    target = loss(confidence, peer.user_factors, peer.item_factors)
    ridge = Ridge(strength=REGULARIZATION, count_scaled=False)
    endless = Als(factors=factors).sweeps(ridge, Here([extra]), len(dataset.products))
    sweeps = ([side.collect()[0] for side in sides] for sides in islice(endless, MOST_SWEEPS))
    needed = next((done for done, sides in enumerate(sweeps, 1) if loss(confidence, *sides) <= target), None)
    if needed is None:
        return f"not reached in {MOST_SWEEPS} sweeps"
    als = Als(factors=factors, iterations=needed, alpha=ALPHA, regularization=REGULARIZATION)
    theirs, ours = np.min([(seconds(fit_peer), seconds(lambda: als.fit(dataset, silent))) for _ in range(runs)], axis=0)
    return f"implicit {theirs:6.2f} s   endcap {ours:5.2f} s in {needed:2} sweeps   {theirs / ours:.1f}× faster"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--factors", type=int, nargs="+", default=[32, 64, 128])
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    real = models_data.TIMED if options.data else {"complete-journey": models_data.complete_journey}
    print(f"{thread_count()} threads")
    for name, read in {**real, "generated": lambda _: models_data.dataset_of(*shop(*LARGE))}.items():
        loaded = read(options.data)
        for width in options.factors:
            print(f"{name:17}{width:4} factors   {compare(loaded, width, options.runs)}", flush=True)
