"""Trending products, ordered for visitors whose requests look alike. It needs no history.

Contexts are clustered. In each cluster a ListNet orders the trending products by their trending score and by how
much more than others that cluster has taken them. It learns from past windows: what trended as each one began, and
what the cluster then took.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from pydantic import Field

from endcap.compute import Array
from endcap.compute.blocks import Blocks
from endcap.compute.sparse import Sparse
from endcap.data.dataset import Block, Dataset
from endcap.data.histories import DAY
from endcap.data.notes import Notes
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


class _Seen(NamedTuple):
    """Which of a block's events have a context, and the row of `contexts` that each of those has."""

    events: Array
    rows: Array
    contexts: list[Mapping[str, str]]

    def traits(self) -> Counter[tuple[str, str]]:
        tally: Counter[tuple[str, str]] = Counter()
        for context, uses in zip(self.contexts, np.bincount(self.rows), strict=True):
            tally.update(dict.fromkeys(context.items(), uses))
        return tally


class _Stream(NamedTuple):
    """Events, as the row of `points` that each one's context is, and their times."""

    points: Array
    rows: Array
    times: Array

    def newest(self) -> _Stream:
        """Enough to find centres from, oldest first."""
        order = np.argsort(self.times, kind="stable")[-_STREAM:]
        used, rows = np.unique(self.rows[order], return_inverse=True)
        return _Stream(self.points[used], rows, self.times[order])

    def joined(self, other: _Stream) -> _Stream:
        rows = np.r_[self.rows, other.rows + len(self.points)]
        return _Stream(np.r_[self.points, other.points], rows, np.r_[self.times, other.times]).newest()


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
        window = trending.window(dataset) * DAY
        overall, trend = trending.scaled(dataset)
        pool, current = self._features(overall, choices, count, dataset.now, window)
        features, chosen = np.zeros((self.windows, *current.shape)), np.zeros((self.windows, count, len(pool)))
        for index in range(self.windows):
            progress("fitting", index / self.windows)
            start = dataset.now - (index + 1) * window
            if (past := dataset.where(dataset.during(stop=np.floor(start) + 1))).now:
                listed, features[index] = self._features(trending.scores(past), choices, count, start, window)
                chosen[index] = _counts(choices, [start], start + window, count, width)[0][:, listed]
        prior = np.eye(current.shape[-1])[0]
        indptr, shares = np.arange(self.windows + 1) * len(pool), np.zeros((count, len(pool)))
        for cluster in range(count):
            table = features[:, cluster].reshape(-1, len(prior))
            weights = listnet.fit(indptr, table, chosen[:, cluster].ravel(), prior, self.regularization)
            shares[cluster] = np.exp(listnet.log_shares(indptr[:2], (current[cluster] * weights).sum(axis=1)))
        # With the overall score, a candidate's comes to 2 + its share, which is above every other product's.
        lifts = (2 + shares - overall[pool]).ravel()
        segments = Sparse.of(np.arange(count).repeat(len(pool)), np.tile(pool, count), lifts, (count, width))
        source = Source(reason="trending with visitors like you", reader=reader, learning=trend)
        return source, Priors.of(overall, segments)

    def _clustered(self, dataset: Dataset) -> tuple[ByCluster, Blocks[_Choices]]:
        def look_up(block: Block, notes: Notes) -> _Seen:
            numbers = notes.contexts_of(block.histories.events["key"])
            used, rows = np.unique(numbers[numbers >= 0], return_inverse=True)
            return _Seen(numbers >= 0, rows, [notes.contexts[number] for number in used])

        seen = dataset.blocks.map(look_up, dataset.notes).keep()
        if not (tally := seen.total(_Seen.traits)):
            raise NotReady('context needs events with a context column, such as {"device": "phone", "region": "NY"}')
        plain = ByCluster(traits=tuple(sorted(tally, key=lambda trait: (-tally[trait], trait))[:_TRAITS]))

        def newest(own: _Seen, block: Block) -> _Stream:
            points = plain.points(own.contexts)
            placed = points.sum(axis=1)[own.rows] > 0
            return _Stream(points, own.rows[placed], block.histories.events["time"][own.events][placed]).newest()

        stream = seen.map(newest, dataset.blocks).reduce(_Stream.joined)
        found = clusters.centres(stream.points, stream.rows, self.clusters, self.seed)
        reader = ByCluster(traits=plain.traits, centres=found.round(6).tolist())

        def choices(own: _Seen, block: Block) -> _Choices:
            events, cluster = block.histories.events, np.full(len(own.events), -1)
            cluster[own.events] = reader.clusters(plain.points(own.contexts))[own.rows]
            first = np.diff(block.histories.owners << 32 | events["product"], prepend=-1) != 0
            counted = first & (cluster >= 0) & (events["weight"] > 0)
            return _Choices(cluster[counted], events["product"][counted], events["time"][counted])

        return reader, seen.map(choices, dataset.blocks).keep()

    def _features(
        self, trend: Array, choices: Blocks[_Choices], count: int, now: float, window: float
    ) -> tuple[Array, Array]:
        """The candidates, and (clusters, candidates, features): ln trend, then ln(observed / expected) by window."""
        pool = np.argsort(-trend, kind="stable")[: self.candidates]
        columns = [np.tile(np.log(trend[pool] + 1e-9), (count, 1))]
        for counts in _counts(choices, [now - window * multiple for multiple, _ in WINDOWS], now, count, len(trend)):
            expected = np.outer(counts.sum(axis=1), counts[:, pool].sum(axis=0)) / max(1, counts.sum())
            columns.append(np.log((counts[:, pool] + self.smoothing) / (expected + self.smoothing)))
        return pool, np.stack(columns, axis=-1)


def _counts(choices: Blocks[_Choices], afters: list[float], until: float, count: int, products: int) -> list[Array]:
    """(clusters, products), for the period after each of `afters`."""

    def since(own: _Choices, after: float) -> Array:
        within = (own.times > after) & (own.times <= until)
        cells = own.clusters[within] * products + own.products[within]
        return np.bincount(cells, minlength=count * products).reshape(count, products)

    return choices.total(lambda own: [since(own, after) for after in afters])
