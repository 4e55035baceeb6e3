"""How each product has sold, as sums that later events can be added to, and the traits that a ranker reads in them."""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from endcap.compute import Array
from endcap.compute.blocks import added

HALF_LIVES = (0.3, 0.08, 0.02, 0.005, 0.0012, 0.0003, 0.00007)
"""As shares of all the takes that a model was fitted on."""
OF_TAKERS, OF_EVENTS, OF_HOLDERS = (np.inf, *HALF_LIVES), (np.inf, *HALF_LIVES[1:4]), HALF_LIVES[:2]


class Tallies(NamedTuple):
    """Each array is float32, with a column for each product. Ages are shares of the takes, as half-lives are."""

    first_takes: int
    all_takes: int
    takers: Array
    """Customers' first takes, in a row for each half-life `OF_TAKERS`."""
    events: Array
    """All takes, in a row for each half-life `OF_EVENTS`."""
    holders: Array
    """The share of the activity that comes from customers who have it, in a row for each half-life `OF_HOLDERS`."""
    activity: Array
    """Σ ln(1 + how many products the taker has)."""
    oldest: Array
    """The age of its first take, or 0."""
    newest: Array
    """The age of its last take, or 1."""

    def beside(self, other: Tallies) -> Tallies:
        """With those of other customers over the same time."""
        sums = Tallies._make(added(list(self), list(other)))
        return sums._replace(oldest=np.maximum(self.oldest, other.oldest), newest=np.minimum(self.newest, other.newest))

    def then(self, later: Tallies, products: Array, count: int) -> Tallies:
        """For `count` products, after `later` takes, which have a column for each of `products`."""
        firsts, every = later.first_takes / max(1, self.first_takes), later.all_takes / max(1, self.all_takes)

        def grown(values: Array, fill: float = 0) -> Array:
            return np.pad(values, [*[(0, 0)] * (values.ndim - 1), (0, count - values.shape[-1])], constant_values=fill)

        def faded(values: Array, elapsed: float, half_lives: tuple[float, ...]) -> Array:
            return grown(values * np.exp2(-np.minimum(elapsed / np.array(half_lives, np.float32), 60))[:, None])

        takers, events = faded(self.takers, firsts, OF_TAKERS), faded(self.events, every, OF_EVENTS)
        holders, activity = grown(self.holders), grown(self.activity)
        oldest = grown(self.oldest + np.float32(firsts) * (self.takers[0] > 0))
        newest = grown(np.minimum(self.newest + np.float32(every), 1), 1)
        takers[:, products] += later.takers
        events[:, products] += later.events
        activity[products] += later.activity
        holders[:, products] = np.minimum(holders[:, products] + later.holders, 1)
        oldest[products] = np.maximum(oldest[products], later.oldest)
        newest[products] = np.minimum(newest[products], later.newest)
        return Tallies(self.first_takes, self.all_takes, takers, events, holders, activity, oldest, newest)

    def traits(self, *, timed: bool) -> dict[str, Array]:
        takers = self.takers[0]
        usual = float(self.activity.sum(dtype=np.float64) / (takers.sum(dtype=np.float64) or 1))
        columns = {
            "takers": np.log(takers + 0.5),
            "takers' activity": (self.activity + usual) / (takers + 1) - usual,
            "repeats": np.log((self.events[0] + 1) / (takers + 1)),
        }
        return columns | self._trends() if timed else columns

    def _trends(self) -> dict[str, Array]:
        tick, recent = 10 / (int(self.first_takes) + 1), dict(zip(HALF_LIVES, self.takers[1:], strict=True))
        columns = {f"takers {half_life}": np.log(counts + 0.1) for half_life, counts in recent.items()}
        for longer, shorter in pairwise(HALF_LIVES[:-1]):
            columns[f"trend {shorter}"] = np.log((recent[shorter] + 0.5) / (recent[longer] * shorter / longer + 0.5))
        for half_life, events in zip(OF_EVENTS[1:], self.events[1:], strict=True):
            # A product that arrived lately has had only part of the time in which to be taken.
            exposure = 1.05 - np.exp2(-np.minimum(self.oldest / half_life, 60))
            columns[f"pace {half_life}"] = np.log(recent[half_life] / exposure + 0.1)
            columns[f"events {half_life}"] = np.log(events + 0.1)
        for half_life, holders in zip(OF_HOLDERS, self.holders, strict=True):
            # Only those who lack a product can take it anew, and the busiest customers have the best sellers already.
            columns[f"room {half_life}"] = np.log(1.02 - holders)
        return columns | {"age": np.log(self.oldest + tick), "lull": np.log(self.newest + tick)}
