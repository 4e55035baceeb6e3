"""Regression trees as plain arrays, so that serving needs no library of trees."""

from typing import NamedTuple, Self

import numpy as np

from endcap.compute import Array
from endcap.compute.kernels import kernel


class Forest(NamedTuple):
    """Every tree is complete and equally deep. Node i, from 1, leads to 2i, or to 2i + 1 above its threshold."""

    columns: Array  # (trees, leaves) uint32
    thresholds: Array  # (trees, leaves) float32
    leaves: Array  # (trees, leaves) float32

    @classmethod
    def blank(cls, trees: int = 0, depth: int = 0) -> Self:
        """Trees that always go left, to a leaf of zero."""
        shape = (trees, 2**depth)
        return cls(np.zeros(shape, np.uint32), np.full(shape, np.inf, np.float32), np.zeros(shape, np.float32))

    def part(self, start: int, stop: int) -> Self:
        return type(self)(*(array[start:stop] for array in self))


@kernel
def predict(forest: Forest, features: Array) -> Array:
    """The sum of the leaves that each row reaches. The rows descend level by level, so that nothing branches."""
    count, width = len(features), forest.leaves.shape[1]
    sums, nodes = np.zeros(count, np.float32), np.empty(count, np.uint32)
    for tree in range(len(forest.leaves)):
        columns, thresholds, leaves = forest.columns[tree], forest.thresholds[tree], forest.leaves[tree]
        nodes[:], level = 1, 1
        while level < width:
            for row in range(count):
                node = nodes[row]
                nodes[row] = 2 * node + (features[row, columns[node]] > thresholds[node])
            level *= 2
        for row in range(count):
            sums[row] += leaves[np.uint32(nodes[row] - width)]
    return sums
