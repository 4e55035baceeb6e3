"""Learn a shop's rhythm of repeat purchases, from which of their products customers bought again in its last weeks."""

import numpy as np

from endcap.compute import Array, sparse
from endcap.data.dataset import Dataset
from endcap.data.histories import DAY, Histories
from endcap.models import listnet
from endcap.ranking.rhythm import Habits, Rhythm

_AHEAD = 0.05  # of the span
_SAMPLE = 200_000  # events
_PRIOR_BUYERS, _FIRMNESS = 10, 3.0


def fit(dataset: Dataset) -> Rhythm:
    if not dataset.span_days:
        return Rhythm.blank()
    now, span, count = dataset.now, max(dataset.span_days, 1.0) * DAY, len(dataset.products)
    cut, stride = now - int(_AHEAD * span), 1 + dataset.event_count // _SAMPLE
    then = _measured(dataset.where(dataset.during(stop=cut + 1)), cut, span, count)
    sample = Histories.stacked(dataset.each(lambda rows: rows.take(np.arange(0, len(rows), stride))).collect())
    return _measured(dataset, now, span, count)._replace(weights=_weights(then, sample))


def _measured(dataset: Dataset, now: int, span: float, products: int) -> Rhythm:
    """Each product's figures, drawn towards those of the whole shop. One more product has just those."""

    def add_up(histories: Histories) -> list[Array]:
        habits = Habits.of(histories, now, span)
        figures = (None, habits.occasions - 1, habits.stretch)
        return [np.bincount(habits.bought.columns, values, products + 1) for values in figures]

    buyers, repeats, stretch = dataset.total(add_up)
    usual_repeats, usual_gap = (repeats.sum() + 1) / (buyers.sum() + 1), (stretch.sum() + span) / (repeats.sum() + 1)
    loyalty = np.log((repeats + _PRIOR_BUYERS * usual_repeats) / (buyers + _PRIOR_BUYERS))
    gaps = (stretch + _PRIOR_BUYERS * usual_gap) / (repeats + _PRIOR_BUYERS)
    return Rhythm.blank(now, span)._replace(loyalty=loyalty.astype(np.float32), gaps=gaps.astype(np.float32))


def _weights(then: Rhythm, histories: Histories) -> Array:
    later = histories.events["time"] > then.now
    habits, again = Habits.of(histories.where(~later), then.now, then.span), histories.where(later).owned
    rows = sparse.row_of_each(habits.bought.indptr)
    taken = np.isin(rows << 32 | habits.bought.columns, sparse.row_of_each(again.indptr) << 32 | again.columns)
    totals = np.bincount(rows, taken, len(histories))
    if not totals.any():
        return then.weights
    indptr, entries = sparse.gather(habits.bought.indptr, np.flatnonzero(totals))
    gains = taken[entries] / np.minimum(totals[rows[entries]], 10)
    return listnet.fit(indptr, then.features(habits)[entries], gains, then.weights, _FIRMNESS)
