"""How good recommendations are. Every metric runs from 0 to 1.

To add one, write a function that gives a value for each customer, and name it in `AT_K` or `WHOLE`.
Its docstring explains it in the report.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from endcap.compute import Array
from endcap.errors import InvalidInput
from endcap.evaluation.places import Places


@dataclass(frozen=True)
class Shown:
    """Lists of k products, a row for each customer, and how they turned out."""

    products: Array
    """-1 pads a short list."""
    hit: Array
    """Whether the customer went on to take each."""
    wanted: Array
    """How many products each customer went on to take."""
    takers: Array
    """For each product of the catalogue, how many customers had taken it before."""
    population: int
    """How many customers had taken anything before."""

    @property
    def ranks(self) -> Array:
        return np.arange(1, self.hit.shape[1] + 1)

    @property
    def possible(self) -> Array:
        """The hits that a perfect list would have."""
        return np.asarray(np.minimum(self.wanted, self.hit.shape[1]))


def ndcg(shown: Shown) -> Array:
    """The hits, each counting for less the lower it stands, relative to a perfect list."""
    discounts = 1 / np.log2(shown.ranks + 1)
    # Summed in the same order as the ideal, so that a perfect list gets exactly 1.
    return np.asarray((shown.hit * discounts).cumsum(axis=1)[:, -1] / discounts.cumsum()[shown.possible - 1])


def precision(shown: Shown) -> Array:
    """The share of the list that the customer went on to take."""
    return np.asarray(shown.hit.mean(axis=1))


def recall(shown: Shown) -> Array:
    """The share of what the customer went on to take that was in the list."""
    return np.asarray(shown.hit.sum(axis=1) / shown.wanted)


def average_precision(shown: Shown) -> Array:
    """The precision down to each hit, summed, relative to a perfect list."""
    return np.asarray((shown.hit * shown.hit.cumsum(axis=1) / shown.ranks).sum(axis=1) / shown.possible)


def reciprocal_rank(shown: Shown) -> Array:
    """One over the rank of the list's first hit, or zero if it has none."""
    return np.asarray((shown.hit / shown.ranks).max(axis=1))


def novelty(shown: Shown) -> Array:
    """How little known the listed products are: 0 if everyone has taken them, 1 if at most one customer has."""
    listed = shown.products >= 0
    surprise = np.log(shown.population / shown.takers[shown.products].clip(min=1)) / np.log(max(shown.population, 2))
    return np.asarray((surprise * listed).sum(axis=1) / listed.sum(axis=1).clip(min=1))


def auc(places: Places) -> Array:
    """The chance that a product that the customer went on to take outscores one that they did not."""
    return np.asarray(np.add.reduceat(places.auc, places.indptr[:-1]) / np.diff(places.indptr))


def whole_reciprocal_rank(places: Places) -> Array:
    """One over the rank of the first hit, however far down the catalogue it is."""
    return np.asarray(1 / np.minimum.reduceat(places.ranks, places.indptr[:-1]))


AT_K: dict[str, Callable[[Shown], Array]] = {
    "ndcg": ndcg,
    "precision": precision,
    "recall": recall,
    "map": average_precision,
    "mrr": reciprocal_rank,
    "novelty": novelty,
}
"""These need only a list."""
WHOLE: dict[str, Callable[[Places], Array]] = {"auc": auc, "mrr_all": whole_reciprocal_rank}
"""These need a score for every product."""


def coverage(products: pl.Series, catalogue: int) -> float:
    """The share of the catalogue that is in anyone's list."""
    return products.n_unique() / catalogue


def check(metric: str) -> None:
    if metric not in AT_K | WHOLE:
        raise InvalidInput(f"there is no metric called {metric!r}: choose from {', '.join(AT_K | WHOLE)}")


def meaning(metric: str) -> str:
    return {**AT_K, **WHOLE, "coverage": coverage}[metric].__doc__ or ""


def label(metric: str, k: int) -> str:
    """How a metric is written for people, such as NDCG@10."""
    word = " ".join(part.upper() if part in {"ndcg", "map", "mrr", "auc"} else part for part in metric.split("_"))
    return word if metric in WHOLE else f"{word}@{k}"
