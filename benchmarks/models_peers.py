"""`implicit`'s counterparts of `als`, `bpr` and `knn`, and where to search for their settings."""

import warnings
from typing import Any

import numpy as np
from implicit import nearest_neighbours
from implicit.cpu.als import AlternatingLeastSquares
from implicit.cpu.bpr import BayesianPersonalizedRanking
from optuna import Trial
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from endcap.compute import Array
from endcap.compute.kernels import thread_count
from endcap.data.dataset import Dataset
from endcap.data.splits import Split

warnings.filterwarnings("ignore", module="implicit")


def suggest(name: str, trial: Trial) -> None:
    trial.suggest_categorical("binary", [True, False])
    if name == "knn":
        trial.suggest_categorical("kind", ["Cosine", "TFIDF", "BM25"])
        trial.suggest_int("K", 20, 500, log=True)
        return
    trial.suggest_int("factors", 32, 128, step=32)
    if name == "als":
        trial.suggest_float("regularization", 1, 1000, log=True)
        trial.suggest_float("alpha", 1, 100, log=True)
    else:
        trial.suggest_float("regularization", 0.001, 0.05, log=True)
        trial.suggest_float("learning_rate", 0.01, 0.15, log=True)


def matrix(dataset: Dataset, binary: bool = True) -> csr_matrix:
    indptr, columns, counts = dataset.histories.strengths()
    return csr_matrix(
        (np.sign(counts) if binary else counts, columns, indptr), (len(indptr) - 1, len(dataset.products))
    )


def fitted(name: str, counts: csr_matrix, kind: str = "Cosine", **settings: Any) -> Any:
    with threadpool_limits(1, "blas"):  # as `implicit` asks
        if name == "knn":
            model = getattr(nearest_neighbours, f"{kind}Recommender")(num_threads=thread_count(), **settings)
        else:
            factory = {"als": AlternatingLeastSquares, "bpr": BayesianPersonalizedRanking}[name]
            model = factory(num_threads=thread_count(), random_state=0, **settings)
        model.fit(counts, show_progress=False)
    return model


def lists(name: str, settings: dict[str, Any], split: Split, k: int) -> Array:
    others = dict(settings)
    counts = matrix(split.past, others.pop("binary", True))
    counts = counts.astype(np.float64) if name == "knn" else counts
    rows = split.past.customers.find(split.customers)
    return np.asarray(fitted(name, counts, **others).recommend(rows, counts[rows], N=k)[0])
