"""What the data looks like, and where it was cut."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from endcap.compute import Array
from endcap.data.dataset import Block, Dataset
from endcap.data.histories import DAY
from endcap.data.holdout import Slices
from endcap.data.prefilter import Prefilter
from endcap.errors import InvalidInput
from endcap.evaluation import groups

_BINS = 60


def parts(slices: Slices) -> dict[str, Dataset]:
    return {"training": slices.validation.past, "validation": slices.validation.future, "test": slices.test.future}


def table(parts: Mapping[str, Dataset], prefilter: Prefilter) -> dict[str, dict[str, Any]]:
    """Each part's size and period."""
    rows = {name: _described(part) for name, part in parts.items()}
    if prefilter == Prefilter():
        return rows
    try:
        filtered = prefilter(parts["training"])
    except InvalidInput:  # `since` may fall within the validation slice
        return rows
    return {"training": rows["training"], "training, filtered": _described(filtered)} | rows


def timeline(parts: Mapping[str, Dataset]) -> tuple[Array, dict[str, Array]] | None:
    """The edges of equal periods, and each part's events in them, unless there are no times."""
    training = parts["training"]
    if not training.span_days:
        return None
    end = max(part.now for part in parts.values())
    edges = np.linspace(training.now - training.span_days * DAY, end, _BINS + 1)
    counts = {
        name: np.histogram(part.times.values, edges, weights=part.times.counts)[0] for name, part in parts.items()
    }
    return edges.astype("datetime64[s]"), counts


def by_group(dataset: Dataset) -> tuple[Array, Array]:
    """The pairs of a customer and a product that each group of customers accounts for, and each of products."""
    width = len(dataset.products)
    by_customer, takers = dataset.strengths().total(
        lambda pairs: (_by_group(pairs.lengths), np.bincount(pairs.columns, minlength=width))
    )
    return by_customer, _by_group(takers)


def _by_group(counts: Array) -> Array:
    return np.bincount(groups.index(counts), counts, len(groups.NAMES))


def _described(dataset: Dataset) -> dict[str, Any]:
    def count(block: Block) -> tuple[int, Array]:
        active = np.count_nonzero(np.diff(block.histories.indptr)[: len(block.customers)])
        return int(active), np.bincount(block.histories.events["product"], minlength=width)

    width, times = len(dataset.products), dataset.times.values[dataset.times.values != 0]
    customers, events = dataset.blocks.total(count)
    period = np.array(times[[0, -1]] if len(times) else [], "datetime64[s]")
    return {
        "events": dataset.event_count,
        "customers": customers,
        "products": int(np.count_nonzero(events)),
        "period": " to ".join(np.datetime_as_string(period, "m")).replace("T", " "),
    }
