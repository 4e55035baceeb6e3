"""From features to scores: a weighted sum, which trees and a network correct for each list's best candidates."""

from typing import NamedTuple, Self

import numpy as np

from endcap.compute import Array
from endcap.compute.kernels import blocks, in_parallel, kernel
from endcap.ranking.forest import Forest, predict
from endcap.ranking.network import Network, respond

SHORTLIST = 80


class Blend(NamedTuple):
    weights: Array
    forest: Forest
    network: Network

    @classmethod
    def plain(cls, weights: Array) -> Self:
        return cls(weights, Forest.blank(), Network.blank())

    def scores(self, indptr: Array, table: Array) -> Array:
        """A score for each row of `table`. List r is rows `indptr[r]:indptr[r + 1]`."""
        result = np.empty(len(table), np.float32)
        in_parallel(
            lambda rows: _score(self, indptr[rows.start : rows.stop + 1], table, result), blocks(len(indptr) - 1, 64)
        )
        return result


@kernel
def with_sums(table: Array, sums: Array, rows: Array) -> Array:
    """What the trees and the network see of these rows: their features, then their weighted sum."""
    result = np.empty((len(rows), table.shape[1] + 1), np.float32)
    for at in range(len(rows)):
        for column in range(table.shape[1]):
            result[at, column] = table[rows[at], column]
        result[at, -1] = sums[rows[at]]
    return result


@kernel
def descending(values: Array) -> Array:
    """The order of the values. Ties stay as they are, which in a pool is by product id."""
    return np.argsort(-values, kind="mergesort")


@kernel
def _score(blend: Blend, indptr: Array, table: Array, result: Array) -> None:
    weights, forest, network = blend
    for row in range(len(indptr) - 1):
        block, sums = table[indptr[row] : indptr[row + 1]], result[indptr[row] : indptr[row + 1]]
        for entry in range(len(block)):
            total = np.float32(0)
            for column in range(len(weights)):
                total += weights[column] * block[entry, column]
            sums[entry] = total
        if len(block) and (len(forest.leaves) or len(network.outer)):
            order = descending(sums)
            shortlist = with_sums(block, sums, order[:SHORTLIST])
            by_trees, by_network, least = predict(forest, shortlist), respond(network, shortlist), np.float32(np.inf)
            for place in range(len(order)):
                if place < SHORTLIST:
                    sums[order[place]] += by_trees[place] + by_network[place]
                    least = min(least, by_trees[place] + by_network[place])
                else:  # which keeps the rest below the shortlist
                    sums[order[place]] += least
