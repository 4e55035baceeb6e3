"""How good lists are. Each function gives one value from 0 to 1 for each customer."""

import numpy as np

from endcap.compute import Array
from endcap.compute.kernels import kernel
from endcap.compute.sparse import Sparse


def ndcg(hit: Array, wanted: Array) -> Array:
    discounts = 1 / np.log2(np.arange(hit.shape[1]) + 2)
    ideal = discounts.cumsum()[np.minimum(wanted, hit.shape[1]) - 1]
    result: Array = (hit * discounts).cumsum(axis=1)[:, -1] / ideal
    return result


def precision(hit: Array, wanted: Array) -> Array:
    result: Array = hit.mean(axis=1)
    return result


def recall(hit: Array, wanted: Array) -> Array:
    result: Array = hit.sum(axis=1) / wanted
    return result


AT_K = {"ndcg": ndcg, "precision": precision, "recall": recall}


@kernel
def hits(lists: Array, truth: Sparse) -> Array:
    """Whether each listed product is one that its customer went on to take."""
    found = np.zeros(lists.shape, np.bool_)
    for row in range(len(lists)):
        wanted = truth.columns[truth.indptr[row] : truth.indptr[row + 1]]
        for rank in range(lists.shape[1]):
            for product in wanted:
                found[row, rank] |= product == lists[row, rank]
    return found


@kernel
def auc(scores: Array, truth: Sparse, known: Sparse) -> Array:
    """The chance that a product in `truth` outscores another of the whole catalogue, a tie counting half.

    Products in `known`, which the customer had taken before, are neither. `scores` is overwritten.
    """
    result = np.empty(len(scores))
    for row in range(len(scores)):
        values, wanted = scores[row], truth.columns[truth.indptr[row] : truth.indptr[row + 1]]
        positives = values[wanted]
        values[wanted] = np.inf
        values[known.columns[known.indptr[row] : known.indptr[row + 1]]] = np.inf
        negatives = len(values) - len(wanted) - (known.indptr[row + 1] - known.indptr[row])
        halves = 0
        for positive in positives:
            for product in range(len(values)):
                halves += (values[product] < positive) + (values[product] <= positive)
        result[row] = halves / (2 * negatives * len(wanted)) if negatives else 0.5
    return result
