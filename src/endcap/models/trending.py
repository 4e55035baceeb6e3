"""What is popular now and what is new, overall or in the category that a request names.

score = popularity + (popularity + 1) · freshness · recency, scaled so that the best is 1, where
recency = g(published) + update_share · g(updated) and g(t) = decay^((max(0, now − t − offset) / scale)²).
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from pydantic import Field

from endcap.compute import Array
from endcap.compute.sparse import Sparse
from endcap.compute.tally import Tally
from endcap.data.dataset import Dataset
from endcap.data.histories import DAY, Histories
from endcap.data.ids import Ids
from endcap.models.algorithm import Algorithm
from endcap.models.popular import customer_counts
from endcap.progress import Progress
from endcap.ranking.learning import Trend
from endcap.ranking.model import Source
from endcap.ranking.priors import Priors
from endcap.ranking.readers import ByCategory

if TYPE_CHECKING:
    from optuna import Trial

WINDOWS = ((1, 1), (4, 1 / 8), (16, 1 / 64), (np.inf, 1 / 4096))
"""Multiples of the window and what a customer in each counts as. The longer ones order what the first leaves level."""
_NEWEST_SHARE, _NEWEST_EVENTS = 0.01, 100


class Trending(Algorithm):
    window_days: float | None = Field(None, gt=0, description="By default, the time of the newest 1% of the events.")
    freshness: float = Field(1, ge=0, le=1e6, description="A new product counts 1 + this many times.")
    update_share: float = Field(0.25, ge=0, le=1, description="What an update is worth beside a publication.")
    offset_days: float = Field(0, ge=0, description="A product is wholly new for this long.")
    scale_days: float | None = Field(None, gt=0, description="Recency then falls to `decay` in this. Default: window.")
    decay: float = Field(0.5, gt=0, lt=1, description="See `scale_days`.")

    @classmethod
    def suggest(cls, trial: Trial, dataset: Dataset) -> None:
        if span := dataset.span_days:
            trial.suggest_float("window_days", span / 10_000, span / 4, log=True)
            trial.suggest_float("freshness", 0.01, 100, log=True)
            trial.suggest_float("scale_days", span / 3000, span / 4, log=True)

    def fit(self, dataset: Dataset, progress: Progress) -> tuple[Source, Priors]:
        dataset.require_times("trending")
        members = dataset.details.categories
        names = Ids.of(members["category"])
        # No overall score is above 1, so a category's products come first, in the order in which they trend.
        lifts, shape = np.full(len(members), 2), (len(names), len(dataset.products))
        segments = Sparse.of(names.find(members["category"]), members["product"].to_numpy(), lifts, shape)
        scores, trend = self.scaled(dataset)
        source = Source(reason="trending", reader=ByCategory(categories=tuple(names.names)), learning=trend)
        return source, Priors.of(scores, segments)

    def scores(self, dataset: Dataset) -> Array:
        """From 0 to 1 for each product."""
        return self.scaled(dataset)[0]

    def scaled(self, dataset: Dataset) -> tuple[Array, Trend]:
        window, now, count = self.window(dataset), dataset.now, len(dataset.products)
        measured = dataset.each(lambda rows: (popularity(rows, now, window, count), _first_events(rows, count)))
        counts, firsts = measured.reduce(lambda a, b: (a[0] + b[0], np.minimum(a[1], b[1])))
        published, updated = (self._recency(times, now, window) for times in _dates(dataset, firsts))
        scores = counts + (counts + 1) * self.freshness * (published + self.update_share * updated)
        return scaled(scores, float(counts.sum()))

    def window(self, dataset: Dataset) -> float:
        if self.window_days:
            return self.window_days
        times = dataset.times_so_far
        ages = Tally(dataset.now - times.values[::-1], times.counts[::-1])
        return max(60, ages.quantile(min(1, max(_NEWEST_SHARE, _NEWEST_EVENTS / len(ages))))) / DAY

    def _recency(self, times: Array, now: int, window: float) -> Array:
        """Zero for a time that is unknown or still to come, so that a hold-out learns nothing from later dates."""
        beyond = np.maximum(0, (now - times) / DAY - self.offset_days) / (self.scale_days or window)
        return np.where((times > 0) & (times <= now), self.decay ** (beyond**2), 0)


def scaled(scores: Array, takers: float, *, first: bool = False) -> tuple[Array, Trend]:
    """Scores that count so many `takers`, scaled so that the best is 1, and how they follow later events."""
    peak = float(scores.max()) or 1.0
    return scores / peak, Trend(peak=peak, total=max(takers, 1.0), first=first)


def popularity(histories: Histories, now: int, window_days: float, products: int) -> Array:
    """Each product's customers within the window, and a little for those before it."""
    windows = (
        worth * customer_counts(histories.strengths(now, None, window_days * multiple), products)
        for multiple, worth in WINDOWS
    )
    return np.asarray(sum(windows))


def _first_events(histories: Histories, products: int) -> Array:
    events, firsts = histories.events, np.full(products, np.iinfo(np.int64).max)
    np.minimum.at(firsts, np.ascontiguousarray(events["product"]), np.ascontiguousarray(events["time"]))
    return firsts


def _dates(dataset: Dataset, firsts: Array) -> tuple[Array, Array]:
    """When each product was published, which by default is its first event, and when it was updated."""
    dates = dataset.details.catalogue.select(pl.col("published_at", "updated_at").dt.epoch("s").fill_null(0))
    published, updated = (column.to_numpy() for column in dates)
    return np.where(published != 0, published, firsts), updated
