"""Trending products, ordered for visitors whose requests look alike. It needs no history.

Contexts are clustered. In each cluster a ListNet orders the trending products by their trending score and by how
much more than others that cluster has taken them. It learns from past windows: what trended as each one began, and
what the cluster then took.
"""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from pydantic import Field

from endcap.compute import Array
from endcap.compute.sparse import Sparse
from endcap.data.dataset import Dataset
from endcap.data.histories import DAY
from endcap.errors import NotReady
from endcap.models import clusters, listnet
from endcap.models.trending import WINDOWS, Trending
from endcap.progress import Progress
from endcap.ranking.model import Source
from endcap.ranking.priors import Priors
from endcap.ranking.readers import ByCluster

if TYPE_CHECKING:
    from optuna import Trial

_TRAITS = 256  # the commonest; a value that is nearly unique, such as an address, cannot group visitors anyway
_STREAM = 500_000


class _Choices(NamedTuple):
    """Each customer's first event with each product, where its context is in a cluster."""

    clusters: Array
    products: Array
    times: Array


class Context(Trending):
    clusters: int = Field(8, ge=1, le=256, description="k.")
    candidates: int = Field(100, ge=1, le=10_000, description="How many trending products each cluster orders.")
    windows: int = Field(24, ge=1, le=1_000, description="How many past windows the rankers learn from.")
    smoothing: float = Field(3, gt=0, description="Added to a cluster's observed and expected counts.")
    regularization: float = Field(10, gt=0, description="How firmly a ranker is held to plain trending.")
    seed: int = Field(0, ge=0, description="For the first centres.")

    @classmethod
    def suggest(cls, trial: Trial, dataset: Dataset) -> None:
        super().suggest(trial, dataset)
        trial.suggest_int("clusters", 2, 32, log=True)
        trial.suggest_float("smoothing", 0.5, 30, log=True)
        trial.suggest_float("regularization", 1, 300, log=True)

    def fit(self, dataset: Dataset, progress: Progress) -> tuple[Source, Priors]:
        dataset.require_times("context")
        reader, choices = self._clustered(dataset)
        count, width = len(reader.centres), len(dataset.products)
        trending = self.model_copy(update={"window_days": self.window(dataset)})
        window, times = trending.window(dataset) * DAY, dataset.histories.events["time"]
        overall = trending.scores(dataset)
        pool, current = self._features(overall, choices, count, dataset.now, window)
        features, chosen = np.zeros((self.windows, *current.shape)), np.zeros((self.windows, count, len(pool)))
        for index in range(self.windows):
            progress("fitting", index / self.windows)
            start = dataset.now - (index + 1) * window
            if (past := dataset.where(times <= start)).now:
                listed, features[index] = self._features(trending.scores(past), choices, count, start, window)
                chosen[index] = _counts(choices, start, start + window, count, width)[:, listed]
        prior = np.eye(current.shape[-1])[0]
        indptr, shares = np.arange(self.windows + 1) * len(pool), np.zeros((count, len(pool)))
        for cluster in range(count):
            table = features[:, cluster].reshape(-1, len(prior))
            weights = listnet.fit(indptr, table, chosen[:, cluster].ravel(), prior, self.regularization)
            shares[cluster] = np.exp(listnet.log_shares(indptr[:2], (current[cluster] * weights).sum(axis=1)))
        # With the overall score, a candidate's comes to 2 + its share, which is above every other product's.
        lifts = (2 + shares - overall[pool]).ravel()
        segments = Sparse.of(np.arange(count).repeat(len(pool)), np.tile(pool, count), lifts, (count, width))
        return Source(reason="trending with visitors like you", reader=reader), Priors.of(overall, segments)

    def _clustered(self, dataset: Dataset) -> tuple[ByCluster, _Choices]:
        events, contexts = dataset.histories.events, dataset.details.contexts
        numbers = dataset.details.contexts_of(events["key"])
        used, rows, uses = np.unique(numbers[numbers >= 0], return_inverse=True, return_counts=True)
        tally: Counter[tuple[str, str]] = Counter()
        for number, times_used in zip(used, uses, strict=True):
            tally.update(dict.fromkeys(contexts[number].items(), times_used))
        if not tally:
            raise NotReady('context needs events with a context column, such as {"device": "phone", "region": "NY"}')
        traits = tuple(sorted(tally, key=lambda trait: (-tally[trait], trait))[:_TRAITS])
        points = ByCluster(traits=traits).points([contexts[number] for number in used])
        stream = rows[np.argsort(events["time"][numbers >= 0], kind="stable")]
        found = clusters.centres(points, stream[points.sum(axis=1)[stream] > 0][-_STREAM:], self.clusters, self.seed)
        reader = ByCluster(traits=traits, centres=found.round(6).tolist())
        cluster = np.full(len(events), -1)
        cluster[numbers >= 0] = reader.clusters(points)[rows]
        first = np.diff(dataset.histories.owners << 32 | events["product"], prepend=-1) != 0
        counted = first & (cluster >= 0) & (events["weight"] > 0)
        return reader, _Choices(cluster[counted], events["product"][counted], events["time"][counted])

    def _features(self, trend: Array, choices: _Choices, count: int, now: float, window: float) -> tuple[Array, Array]:
        """The candidates, and (clusters, candidates, features): ln trend, then ln(observed / expected) by window."""
        pool = np.argsort(-trend, kind="stable")[: self.candidates]
        columns = [np.tile(np.log(trend[pool] + 1e-9), (count, 1))]
        for multiple, _ in WINDOWS:
            counts = _counts(choices, now - window * multiple, now, count, len(trend))
            expected = np.outer(counts.sum(axis=1), counts[:, pool].sum(axis=0)) / max(1, counts.sum())
            columns.append(np.log((counts[:, pool] + self.smoothing) / (expected + self.smoothing)))
        return pool, np.stack(columns, axis=-1)


def _counts(choices: _Choices, after: float, until: float, count: int, products: int) -> Array:
    """(clusters, products)."""
    within = (choices.times > after) & (choices.times <= until)
    cells = choices.clusters[within] * products + choices.products[within]
    return np.bincount(cells, minlength=count * products).reshape(count, products)
