"""Count the window's takes: into what trends, into each cluster of contexts, and into the ranker's tallies."""

import numpy as np
import polars as pl

from endcap.compute import Array
from endcap.compute.growing import padded
from endcap.compute.sparse import Sparse
from endcap.freshness.basis import Basis
from endcap.freshness.changes import Counts, Shift
from endcap.freshness.window import Window
from endcap.models.hybrid.clock import Takes, shares_later
from endcap.models.hybrid.traits import tallied
from endcap.ranking.learning import Trend
from endcap.ranking.model import Model
from endcap.ranking.priors import Priors
from endcap.ranking.readers import ByCluster
from endcap.ranking.tallies import OF_HOLDERS, Tallies

_HASTE = 8  # how much faster than at the usual pace of events time may pass, so that one click does not age an old log
_SMOOTHING = 3
_CLUSTER_MEMORY = 4  # a cluster's taste changes this many times more slowly than what trends


def counts(model: Model, basis: Basis, window: Window, count: int) -> Counts:
    """For a model as it was trained, which has `count` products by now."""
    head, takes = model.head, window.takes
    products = np.flatnonzero(np.bincount(takes["product"].to_numpy())).astype(np.int32)
    places = np.zeros(count, np.int32)
    places[products] = np.arange(len(products))
    clocks = {False: _Clock(takes, "last"), True: _Clock(takes.filter(~pl.col("known")), "time")}

    def shift(trend: Trend | None, scores: Array) -> Shift:
        if not (trend and len(takes)):
            return Shift(1, np.zeros(len(products), np.float32))
        clock = clocks[trend.first]
        kept, weights = clock.faded(trend.total)
        added = np.bincount(places[clock.takes["product"].to_numpy()], weights, len(products)) / trend.peak
        best = max(kept * scores.max(), (kept * padded(scores, count)[products] + added).max()) or 1.0
        return Shift(float(kept / best), (added / best).astype(np.float32))

    overall, segments = {}, {}
    for name, trend in head.learning(Trend).items():
        if isinstance(shape := model.shapes[name], Priors):
            overall[name] = shift(trend, shape.overall)
            if isinstance(head.sources[name].reader, ByCluster) and len(takes):
                scores = overall[name].of(shape.overall, products, np.arange(count))
                segments[name] = _by_cluster(shape, scores, clocks[False], _CLUSTER_MEMORY * trend.total)
    newest = int(window.standing["time"].to_numpy().max(initial=0))
    now = max(basis.now, min(newest, basis.now + int(_HASTE * basis.pace * len(window.standing))))
    tallies = _tallies(head.ranker.tallies, window, places, len(products)) if head.ranker else None
    return Counts(now, products, shift(head.trend, head.trending.overall), overall, segments, tallies)


class _Clock:
    """Ages takes by the weight of those that came later, and of half the others of the same second."""

    def __init__(self, takes: pl.DataFrame, time: str) -> None:
        self.takes, self._weights = takes, takes["weight"].to_numpy()
        moments = np.unique(takes[time].to_numpy(), return_inverse=True)[1]
        sums = np.bincount(moments, self._weights)
        self._elapsed = float(sums.sum())
        ages = self._elapsed - np.cumsum(sums) + sums / 2
        self._ages = (ages - ages.min(initial=np.inf))[moments]

    def faded(self, total: float) -> tuple[float, Array]:
        """What is left of earlier counts, and of each take, if counts are to add up to about `total`."""
        return np.exp(-min(self._elapsed / total, 20)), self._weights * np.exp(-np.minimum(self._ages / total, 20))


def _by_cluster(trained: Priors, scores: Array, clock: _Clock, memory: float) -> Sparse:
    """Each cluster's share of what trends now: by its trained taste, which fades, and by observed / expected takes."""
    clusters, count, (kept, weights) = trained.width, len(scores), clock.faded(memory)
    before = trained.segments.columns.reshape(clusters, -1)[0]
    pool, plain = np.sort(np.argsort(-scores, kind="stable")[: len(before)]), trained.overall[before] + 1e-6
    shares = np.maximum(trained.segments.values.reshape(clusters, -1) - 2 + trained.overall[before], 1e-6)
    tastes, (_, here, there) = np.ones((clusters, len(pool))), np.intersect1d(pool, before, return_indices=True)
    tastes[:, here] = (shares / (plain / plain.sum()))[:, there] ** kept
    cluster, product = (clock.takes[name].to_numpy() for name in ("cluster", "product"))
    taken = Sparse.of(cluster[cluster >= 0], product[cluster >= 0], weights[cluster >= 0], (clusters, count)).to_scipy(
        count
    )
    observed = taken[:, pool].toarray()
    expected = np.outer(taken.sum(axis=1), observed.sum(axis=0)) / (taken.sum() or 1)
    shares = (scores[pool] + 1e-6) * tastes * (observed + _SMOOTHING) / (expected + _SMOOTHING)
    lifts = 2 + shares / shares.sum(axis=1, keepdims=True) - scores[pool]
    return Sparse.of(np.arange(clusters).repeat(len(pool)), np.tile(pool, clusters), lifts.ravel(), (clusters, count))


def _tallies(trained: Tallies, window: Window, places: Array, count: int) -> Tallies:
    """A customer's share of the activity is taken to be their share of all first takes."""

    def aged(events: pl.DataFrame, total: int) -> Takes:
        owners, products, weights, times = (events[name].to_numpy() for name in ("owner", "product", "weight", "time"))
        _, moments, counts = np.unique(times, return_inverse=True, return_counts=True)
        ages = shares_later(counts, total)
        return Takes(owners, places[products], np.minimum(weights, 1), ages[moments], ages.min(initial=np.inf))

    firsts = window.takes.filter(~pl.col("known"))
    sizes = firsts.select(pl.col("size") + pl.len().over("owner")).to_series().to_numpy()
    shares = [sizes / (trained.first_takes + len(firsts))] * len(OF_HOLDERS)
    return tallied(aged(firsts, trained.first_takes), aged(window.standing, trained.all_takes), sizes, shares, count)
