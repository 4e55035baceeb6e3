"""What some customers have done, in one model version's product indexes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from endcap.compute import Array, sparse
from endcap.compute.kernels import balanced_blocks, in_parallel, kernel
from endcap.compute.sparse import Sparse

DAY = 86_400
HISTORY = np.dtype(
    [
        ("key", "<i8"),
        ("time", "<i8"),
        ("line", "<i4"),  # enough of the hash to tell one customer's order lines apart
        ("product", "<i4"),
        ("weight", "<f4"),
        ("quantity", "<f4"),  # above zero for a purchase, below for a return, else zero
        ("milliseconds", "<u2"),
        ("imported", "?"),
    ],
    align=True,
)


@dataclass(frozen=True)
class Histories:
    """Customer r's `HISTORY` records are `events[indptr[r]:indptr[r + 1]]`, by product and then by time."""

    indptr: Array
    events: Array

    @classmethod
    def of(cls, rows: Sequence[bytes]) -> Histories:
        """From what `row_bytes` gave for each customer."""
        lengths = np.array([len(row) // HISTORY.itemsize for row in rows], np.int64)
        return cls(sparse.offsets(lengths), np.frombuffer(bytearray().join(rows), HISTORY))

    @classmethod
    def grouped(cls, count: int, owners: Array, events: Array) -> Histories:
        """From records in any order, and the row that each belongs to."""
        indptr = sparse.offsets(np.bincount(owners, minlength=count))
        order = np.argsort(owners.astype(np.int64) << 32 | events["product"])
        ordered = events.take(order)
        _order_within_products(indptr, ordered)
        return cls(indptr, ordered)

    @classmethod
    def stacked(cls, parts: Sequence[Histories]) -> Histories:
        """One below the other."""
        lengths = np.concatenate([np.diff(part.indptr) for part in parts])
        return cls(sparse.offsets(lengths), np.concatenate([part.events for part in parts], dtype=HISTORY))

    def __len__(self) -> int:
        return len(self.indptr) - 1

    @property
    def owners(self) -> Array:
        return sparse.row_of_each(self.indptr)

    def row_bytes(self, row: int) -> bytes:
        return self.events[self.indptr[row] : self.indptr[row + 1]].tobytes()

    def take(self, rows: Array) -> Histories:
        indptr, entries = sparse.gather(self.indptr, rows)
        return Histories(indptr, self.events.take(entries))

    def where(self, keep: Array) -> Histories:
        return Histories(sparse.offsets(keep)[self.indptr], self.events.compress(keep))

    def newest(self, limit: int) -> Histories:
        """Each customer's newest `limit` events."""
        keep = np.ones(len(self.events), bool)
        for row in np.flatnonzero(np.diff(self.indptr) > limit):
            start, stop = self.indptr[row : row + 2]
            keep[start + np.argsort(self.events["time"][start:stop], kind="stable")[:-limit]] = False
        return self if keep.all() else self.where(keep)

    def joined(self, later: Histories) -> Histories:
        """With the same customers' `later` events, each counted once. It is `self` if none of them is new."""
        events, owners = (np.concatenate([self.events, later.events], dtype=HISTORY), np.r_[self.owners, later.owners])
        # An import may repeat a live event, and then has to get in to supersede it.
        _, first = np.unique(events["key"] ^ events["imported"] << 62, return_index=True)
        if (first < len(self.events)).all():
            return self
        events, owners = events.take(first), owners[first]
        lines, imported = owners << 32 ^ events["line"], events["imported"]
        # Superseded events stay without effect, or Redis's copy of them would look new on every request.
        superseded = ~imported & np.isin(lines, lines[imported])
        events["weight"][superseded] = events["quantity"][superseded] = 0
        return Histories.grouped(len(self), owners, events)

    def strengths(self, now: int = 0, half_life_days: float | None = None, window_days: float | None = None) -> Sparse:
        """Each customer's summed event weights for each product, net of returns and faded with age."""
        fade = np.log(2) / (half_life_days * DAY) if half_life_days else 0.0
        return self._totals(now, fade, float(window_days * DAY) if window_days else np.inf, held=False)

    @cached_property
    def owned(self) -> Sparse:
        """The quantity of each product that each customer has bought and not returned."""
        return self._totals(0, 0.0, np.inf, held=True)

    def _totals(self, now: int, fade: float, window: float, *, held: bool) -> Sparse:
        def total(rows: slice) -> Sparse:
            return Sparse(*_sum_pairs(self.indptr[rows.start : rows.stop + 1], self.events, now, fade, window, held))

        if len(self) < 2:
            return total(slice(0, len(self)))
        return sparse.stacked(in_parallel(total, balanced_blocks(self.indptr, 2**18)))


@kernel
def _sum_pairs(
    indptr: Array, events: Array, now: int, fade: float, window: float, held: bool
) -> tuple[Array, Array, Array]:
    """Sum each run of one product. A return takes its share of the purchases before it, down to zero."""
    offsets = np.zeros(len(indptr), np.int64)
    columns, values = np.empty(indptr[-1] - indptr[0], np.int32), np.empty(indptr[-1] - indptr[0], np.float32)
    size = 0
    for row in range(len(indptr) - 1):
        looked = bought = quantity = 0.0
        for at in range(indptr[row], indptr[row + 1]):
            event = events[at]
            age = max(0, now - event["time"])
            weight = 0.0 if age > window else event["weight"] * np.exp(-min(fade * age, 20.0))
            if event["quantity"] < 0 and quantity > 0:
                left = quantity + event["quantity"]
                left = left if left > 1e-6 * quantity else 0.0  # quantities such as 0.1 kg are not exact
                bought, quantity = bought * left / quantity, left
            elif event["quantity"] > 0:
                bought, quantity = bought + weight, quantity + event["quantity"]
            elif event["quantity"] == 0:
                looked += weight
            if at + 1 == indptr[row + 1] or events[at + 1]["product"] != event["product"]:
                columns[size], values[size] = event["product"], quantity if held else looked + bought
                size += values[size] > 0
                looked = bought = quantity = 0.0
        offsets[row + 1] = size
    return offsets, columns[:size], values[:size]


@kernel
def _order_within_products(indptr: Array, events: Array) -> None:
    """Sort each run of one product by time, then returns last, then key, whatever order it came in."""
    for row in range(len(indptr) - 1):
        start = indptr[row]
        for stop in range(start + 1, indptr[row + 1] + 1):
            if stop == indptr[row + 1] or events[stop]["product"] != events[start]["product"]:
                if stop - start > 1:
                    run = events[start:stop].copy()
                    order = [(run[i]["time"], run[i]["quantity"] < 0, run[i]["key"], i) for i in range(len(run))]
                    order.sort()
                    for i in range(len(run)):
                        events[start + i] = run[order[i][3]]
                start = stop
