"""Which of their purchases a customer is due to make again."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from endcap.compute import Array
from endcap.compute.kernels import kernel
from endcap.compute.sparse import Sparse
from endcap.data.histories import DAY, Histories

_APART = DAY // 2  # purchases closer than this are one occasion
_HALF_LIFE = 0.15  # of the span
_USUAL_WEIGHTS = (0.5, 0.5, 0, 0.3, 0, 0, 0, -0.1, 0)


class Habits(NamedTuple):
    """An entry for each product that each customer has bought and not returned. Times are in seconds."""

    bought: Sparse
    occasions: Array
    recent: Array
    """The occasions, faded with age."""
    stretch: Array
    """From the first occasion to the last."""
    elapsed: Array
    """Since the last."""

    @classmethod
    def of(cls, histories: Histories, now: int, span: float) -> Self:
        return cls(histories.owned, *_habits(histories.indptr, histories.events, histories.owned, now, span))


class Rhythm(NamedTuple):
    now: int
    span: float
    """How many seconds the events cover."""
    weights: Array
    loyalty: Array
    """For each product, ln of the repeat purchases that a buyer makes."""
    gaps: Array
    """For each product, the usual seconds between purchases."""

    @classmethod
    def blank(cls, now: int = 0, span: float = 365.0 * DAY) -> Self:
        """Knows nothing of any product, and favours what was bought often and lately."""
        return cls(now, span, np.array(_USUAL_WEIGHTS), np.zeros(1, np.float32), np.full(1, span / 4, np.float32))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        return cls(int(arrays["now"]), float(arrays["span"]), arrays["weights"], arrays["loyalty"], arrays["gaps"])

    def arrays(self) -> dict[str, Array]:
        return {name: np.asarray(value) for name, value in self._asdict().items()}

    def scores(self, histories: Histories) -> Sparse:
        """Relative chances. They are above zero, which is the score of what a customer has never bought."""
        habits = Habits.of(histories, self.now, self.span)
        return habits.bought.having(np.exp(self.features(habits) @ self.weights))

    def features(self, habits: Habits) -> Array:
        """A customer's own gap for a product starts from the usual one, which counts as one more of theirs."""
        known = np.minimum(habits.bought.columns, len(self.gaps) - 1)  # the last entry stands for any new product
        gaps = (habits.stretch + self.gaps[known]) / habits.occasions
        due, repeated = np.log((habits.elapsed + _APART) / gaps), habits.occasions > 1
        early, late = np.minimum(due, 0), np.maximum(due, 0)
        counts = np.log(habits.occasions), np.log(habits.recent + 0.05), np.log(gaps)
        return np.column_stack([*counts, self.loyalty[known], repeated, early, early * repeated, late, late * repeated])


@kernel
def _habits(indptr: Array, events: Array, bought: Sparse, now: int, span: float) -> tuple[Array, Array, Array, Array]:
    occasions, recent, stretch, elapsed = np.zeros((4, len(bought.columns)))
    for row in range(len(indptr) - 1):
        at, stop, present = indptr[row], indptr[row + 1], now
        for event in events[at:stop]:
            present = max(present, min(event["time"], now + int(span)))
        for entry in range(bought.indptr[row], bought.indptr[row + 1]):
            first = last = 0
            while at < stop and events[at]["product"] <= bought.columns[entry]:
                event, at = events[at], at + 1
                purchase = event["product"] == bought.columns[entry] and event["quantity"] > 0
                if purchase and (not occasions[entry] or not event["time"] or event["time"] - last >= _APART):
                    first, last = first or event["time"], event["time"]
                    occasions[entry] += 1
                    recent[entry] += 0.5 ** (max(0, present - last) / (_HALF_LIFE * span))
            stretch[entry], elapsed[entry] = last - first, max(0, present - last)
    return occasions, recent, stretch, elapsed
