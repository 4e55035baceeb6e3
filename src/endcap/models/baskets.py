"""Regroup customers' events by order or by visit."""

import numpy as np

from endcap.compute import Array, sparse
from endcap.compute.sparse import Sparse
from endcap.data.dataset import Dataset
from endcap.data.histories import Histories
from endcap.errors import NotReady


def orders(dataset: Dataset) -> Histories:
    """A row for each order."""
    kept = _not_returned(dataset.histories)
    numbers = dataset.details.orders_of(kept.events["key"])
    if not (numbers >= 0).any():
        raise NotReady("counting by order needs orders: import events with an order_id column")
    return Histories.grouped(numbers.max() + 1, numbers[numbers >= 0], kept.events.compress(numbers >= 0))


def visits(dataset: Dataset) -> tuple[Histories, Array]:
    """A row for each moment at which a customer did something, by customer and then by time, and whose each is."""
    dataset.require_times("counting in sequence")
    kept = _not_returned(dataset.histories)
    kept = kept.where(kept.events["time"] > 0)
    moments, numbers = np.unique(kept.owners << 35 | kept.events["time"].clip(max=2**35 - 1), return_inverse=True)
    return Histories.grouped(len(moments), numbers, kept.events), moments >> 35


def following(entries: Sparse, owners: Array, reach: int, products: int) -> Sparse:
    """For each visit, Σ entries / distance over the same customer's next `reach` visits."""
    earlier = [np.flatnonzero(owners[distance:] == owners[:-distance]) for distance in range(1, reach + 1)]
    rows, distances = np.concatenate(earlier), np.repeat(np.arange(1, reach + 1), [len(part) for part in earlier])
    steps = Sparse.of(rows, rows + distances, 1 / distances, (entries.rows, entries.rows))
    return Sparse.from_scipy(steps.to_scipy(entries.rows) @ entries.to_scipy(products))


def _not_returned(histories: Histories) -> Histories:
    """Without returns, and without what they cancel altogether. A return is seldom in its purchase's order."""
    returns = histories.events["quantity"] < 0
    if not returns.any():
        return histories
    net = histories.strengths()
    standing = sparse.row_of_each(net.indptr) << 32 | net.columns
    return histories.where(~returns & np.isin(histories.owners << 32 | histories.events["product"], standing))
