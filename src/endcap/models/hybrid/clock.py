"""Time as the data tells it: minutes for news, weeks for a shop."""

from typing import NamedTuple, Self

import numpy as np

from endcap.compute import Array
from endcap.data.dataset import Dataset
from endcap.data.histories import DAY


class Takes(NamedTuple):
    """Events, with their ages counted in events. That clock stands still through nights and holidays."""

    owners: Array
    products: Array
    weights: Array
    ages: Array
    """The share of the takes that came later, with half of those of the same moment."""

    @classmethod
    def of(cls, dataset: Dataset, *, first: bool) -> Self:
        """Every event that has a weight, or with `first` only each customer's first with each product."""
        events, owners = dataset.histories.events, dataset.histories.owners
        kept = np.flatnonzero(events["weight"] > 0)
        weights = events["weight"][kept]
        if first and len(kept):
            starts = np.flatnonzero(np.diff(owners[kept] << 32 | events["product"][kept], prepend=-1))
            kept, weights = kept[starts], np.maximum.reduceat(weights, starts)
        _, moments, counts = np.unique(
            events["time"][kept].clip(max=dataset.now), return_inverse=True, return_counts=True
        )
        ages = (len(kept) - np.cumsum(counts) + (counts - 1) / 2) / max(1, len(kept))
        return cls(owners[kept], events["product"][kept], np.minimum(weights, 1), ages[moments].astype(np.float32))

    def counts(self, half_life: float, products: int) -> Array:
        """Each product's takes, where one halves as this share of them goes by. The newest counts in full."""
        return np.bincount(self.products, self.faded(half_life), products)

    def faded(self, half_life: float) -> Array:
        halvings = (self.ages - self.ages.min(initial=1)) / np.float32(half_life)
        return np.asarray(self.weights * np.exp2(-np.minimum(halvings, 60)))


def horizon_days(dataset: Dataset, share: float) -> float:
    """How long the newest `share` of the events took, or zero if they have no times."""
    if not dataset.span_days:
        return 0.0
    times = dataset.histories.events["time"]
    newest = dataset.now - float(np.quantile(times[(times > 0) & (times <= dataset.now)], 1 - share))
    return max(newest / DAY, share * dataset.span_days / 20)
