"""How often each value occurs, from which quantiles over any number of blocks follow exactly."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from endcap.compute import Array


@dataclass(frozen=True)
class Tally:
    values: Array
    """Distinct and ascending."""
    counts: Array

    @classmethod
    def of(cls, values: Array) -> Tally:
        return cls(*np.unique(values, return_counts=True))

    def __add__(self, other: Tally) -> Tally:
        values, places = np.unique(np.r_[self.values, other.values], return_inverse=True)
        return Tally(values, np.bincount(places, np.r_[self.counts, other.counts]).astype(np.int64))

    def __len__(self) -> int:
        return int(self.counts.sum())

    def where(self, keep: Array) -> Tally:
        return Tally(self.values[keep], self.counts[keep])

    def at(self, place: int) -> int:
        """The value that would be at this place, from 0, if all were sorted."""
        return int(self.values[np.cumsum(self.counts).searchsorted(place, "right")])

    def quantile(self, share: float) -> float:
        """Interpolated between the two nearest, as NumPy does."""
        last = len(self) - 1
        place, beyond = divmod(last * share, 1)
        return float(np.quantile([self.at(int(place)), self.at(min(int(place) + 1, last))], beyond))
