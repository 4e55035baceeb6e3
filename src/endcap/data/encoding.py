"""The one place where ids and event types become indexes and weights."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from endcap.compute import Array
from endcap.data.events import CLICK, PURCHASE, RECOMMENDED_CLICK, RETURN, VIEW
from endcap.data.histories import HISTORY, Histories
from endcap.data.ids import Ids, hash_of


@dataclass(frozen=True)
class Encoding:
    products: Ids
    weights: Mapping[str, float]
    """By event type. A type that is not named weighs as a view."""
    has_purchases: bool
    """Where hardly anything is bought, as at a publisher, a customer has whatever they have opened."""

    def histories(self, count: int, owners: Array, activity: Array) -> Histories:
        """`ACTIVITY` records, and the row that each belongs to. Those of unknown products are left out."""
        events = self.records(activity)
        known = events["product"] >= 0
        return Histories.grouped(count, owners[known], events if known.all() else events.compress(known))

    def records(self, activity: Array) -> Array:
        """`ACTIVITY` records as `HISTORY` records. An unknown product is -1."""
        events = np.zeros(len(activity), HISTORY)
        for name in ("key", "time", "milliseconds", "line", "imported"):
            events[name] = activity[name]
        events["product"] = self.products.find_hashes(activity["product"])
        kinds = activity["type"].copy()
        events["weight"] = self.weights[VIEW]
        click = self.weights.get(CLICK, self.weights[VIEW])
        for name, weight in {RECOMMENDED_CLICK: click, **self.weights, RETURN: 0}.items():
            events["weight"][kinds == hash_of(name)] = weight
        gained = (kinds == hash_of(PURCHASE)) | (not self.has_purchases)
        events["quantity"] = np.where(kinds == hash_of(RETURN), -1, gained) * activity["quantity"]
        return events
