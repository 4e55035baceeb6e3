"""Time as the data tells it: minutes for news, weeks for a shop."""

from typing import NamedTuple

import numpy as np

from endcap.compute import Array
from endcap.compute.blocks import Blocks
from endcap.compute.tally import Tally
from endcap.data.dataset import Dataset
from endcap.data.histories import DAY, Histories


class Takes(NamedTuple):
    """Events, with their ages counted in events. That clock stands still through nights and holidays."""

    owners: Array
    products: Array
    weights: Array
    ages: Array
    """The share of the takes that came later, with half of those of the same moment."""
    youngest: np.float32
    """The least age in any block."""

    @classmethod
    def of(cls, dataset: Dataset, *, first: bool) -> Blocks["Takes"]:
        """Every event that has a weight, or with `first` only each customer's first with each product."""
        now = dataset.now
        picked = dataset.each(lambda histories: _picked(histories, now, first)).keep()
        times = picked.total(lambda own: own.times)
        ages, moments = shares_later(times.counts, len(times)), times.values

        def aged(own: _Picked) -> "Takes":
            own_ages = ages[moments.searchsorted(own.times.values)][own.moments]
            return cls(own.owners, own.products, own.weights, own_ages, ages.min(initial=1))

        return picked.map(aged)

    def counts(self, half_life: float, products: int) -> Array:
        """Each product's takes, where one halves as this share of them goes by. The newest counts in full."""
        return np.bincount(self.products, self.faded(half_life), products)

    def faded(self, half_life: float) -> Array:
        halvings = (self.ages - self.youngest) / np.float32(half_life)
        return np.asarray(self.weights * np.exp2(-np.minimum(halvings, 60)))


class _Picked(NamedTuple):
    owners: Array
    products: Array
    weights: Array
    times: Tally
    moments: Array
    """Which of `times` each has."""


def _picked(histories: Histories, now: int, first: bool) -> _Picked:
    events, owners = histories.events, histories.owners
    kept = np.flatnonzero(events["weight"] > 0)
    weights = events["weight"][kept]
    if first and len(kept):
        starts = np.flatnonzero(np.diff(owners[kept] << 32 | events["product"][kept], prepend=-1))
        kept, weights = kept[starts], np.maximum.reduceat(weights, starts)
    times, moments, counts = np.unique(events["time"][kept].clip(max=now), return_inverse=True, return_counts=True)
    return _Picked(owners[kept], events["product"][kept], np.minimum(weights, 1), Tally(times, counts), moments)


def shares_later(counts: Array, total: int) -> Array:
    """From how many takes there are at each moment, in order, the age of each moment."""
    return np.asarray((counts.sum() - np.cumsum(counts) + (counts - 1) / 2) / max(1, total), np.float32)


def horizon_days(dataset: Dataset, share: float) -> float:
    """How long the newest `share` of the events took, or zero if they have no times."""
    if not dataset.span_days:
        return 0.0
    newest = dataset.now - dataset.times_so_far.quantile(1 - share)
    return max(newest / DAY, share * dataset.span_days / 20)
