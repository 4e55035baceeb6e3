"""Regroup customers' events by order or by visit."""

from typing import NamedTuple

import numpy as np

from endcap.compute import Array, sparse
from endcap.compute.blocks import Blocks
from endcap.compute.sparse import Sparse
from endcap.data.dataset import Block, Dataset
from endcap.data.histories import Histories
from endcap.data.notes import Notes
from endcap.errors import NotReady


class Visits(NamedTuple):
    histories: Histories
    """A row for each moment at which a customer did something, by customer and then by time."""
    owners: Array


def orders(dataset: Dataset) -> Blocks[Histories]:
    """A row for each order. Its lines may be of several customers, so they meet in the block of the order's hash."""
    count = len(dataset.blocks)

    def send(block: Block, notes: Notes) -> list[tuple[Array, Array]]:
        kept = _not_returned(block.histories)
        numbers = notes.orders_of(kept.events["key"])
        events, numbers = kept.events.compress(numbers >= 0), numbers[numbers >= 0]
        if count == 1:
            return [(numbers, events)]
        hashes = notes.orders.hashes[numbers]
        places = hashes % count
        return [(hashes[places == place], events.compress(places == place)) for place in range(count)]

    def group(messages: list[tuple[Array, Array]]) -> Histories:
        numbers, events = messages[0]
        if count > 1:
            numbers = np.unique(np.concatenate([hashes for hashes, _ in messages]), return_inverse=True)[1]
            events = np.concatenate([lines for _, lines in messages], dtype=events.dtype)
        return Histories.grouped(numbers.max(initial=-1) + 1, numbers, events)

    grouped = dataset.blocks.map(send, dataset.notes).exchange().map(group).keep()
    if not grouped.total(len):
        raise NotReady("counting by order needs orders: import events with an order_id column")
    return grouped


def visits(dataset: Dataset) -> Blocks[Visits]:
    def group(histories: Histories) -> Visits:
        kept = _not_returned(histories)
        kept = kept.where(kept.events["time"] > 0)
        moments, numbers = np.unique(kept.owners << 35 | kept.events["time"].clip(max=2**35 - 1), return_inverse=True)
        return Visits(Histories.grouped(len(moments), numbers, kept.events), moments >> 35)

    dataset.require_times("counting in sequence")
    return dataset.each(group).keep()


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
