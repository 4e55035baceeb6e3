"""Keep the N best products.

A *pick* packs a float32 score and a product's index into one int64, such that a larger pick is a better
score or, on a tie, a lower index. Heaps compare picks, and lists from any number of shards merge by sorting.
"""

import numpy as np

from endcap.compute import Array
from endcap.compute.kernels import inline, kernel

NOTHING = np.iinfo(np.int64).min
"""Pads a list that is short. It unpacks to product -1."""
_LOW_31 = 0x7FFFFFFF
EVERY = np.zeros(0, bool)
"""The mask that allows every product."""


def empty(rows: int, n: int) -> Array:
    return np.full((rows, n), NOTHING)


def best(picks: Array, n: int) -> Array:
    """The `n` best of each row, best first."""
    return np.sort(picks)[..., : -n - 1 : -1]


def products(picks: Array) -> Array:
    return np.where(picks == NOTHING, -1, _LOW_31 - (picks & _LOW_31)).astype(np.int32)


def scores(picks: Array) -> Array:
    bits = (picks >> 32).astype(np.int32)
    result: Array = (bits ^ ((bits >> 31) & _LOW_31)).view(np.float32)
    return result


@inline
def product_of(pick: int) -> int:
    return -1 if pick == NOTHING else _LOW_31 - (pick & _LOW_31)


@inline
def pack(score: float, product: int) -> int:
    # Negative floats order backwards as integers, so flip them. Adding zero turns -0.0 into 0.0.
    bits = np.int64(np.float32(np.float32(score) + np.float32(0)).view(np.int32))
    return ((bits ^ ((bits >> 63) & _LOW_31)) << 32) | (_LOW_31 - product)  # type: ignore[return-value]


@inline
def threshold(heap: Array) -> np.float32:
    """The score that a product must reach to enter `heap`."""
    bits = heap[0] >> 32
    worst = np.int32(bits ^ ((bits >> 63) & _LOW_31)).view(np.float32)
    return np.float32(-np.inf) if heap[0] == NOTHING else worst


@inline
def allows(mask: Array, product: int) -> bool:
    return not len(mask) or (product < len(mask) and mask[product])


@kernel
def offer(heap: Array, score: float, product: int, excluded: Array) -> None:
    """Let a product replace the worst of a min-heap of picks, unless it is in the sorted `excluded`."""
    pick = pack(score, product)
    if pick <= heap[0]:
        return
    low, high = 0, len(excluded)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if excluded[middle] < product else (low, middle)
    if low < len(excluded) and excluded[low] == product:
        return
    parent, child = 0, 1
    while child < len(heap):
        child += child + 1 < len(heap) and heap[child + 1] < heap[child]
        if heap[child] >= pick:
            break
        heap[parent] = heap[child]
        parent, child = child, 2 * child + 1
    heap[parent] = pick
