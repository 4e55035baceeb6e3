"""Order a pool of candidates: a weighted sum of their features, which trees then correct for the best of them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from endcap.compute import Array, top
from endcap.compute.kernels import blocks, in_parallel, kernel
from endcap.compute.sparse import Sparse
from endcap.data.histories import Histories
from endcap.ranking import features
from endcap.ranking.features import Traits
from endcap.ranking.forest import Forest, predict
from endcap.ranking.pool import Pool

SHORTLIST = 80
"""How many of a customer's candidates the trees see."""


@dataclass(frozen=True)
class Ranker:
    depth: int
    """How many candidates each source proposes."""
    traits: Traits
    weights: Array
    forest: Forest
    labels: pl.DataFrame
    """Each product's `title` and `category`, as reasons name them."""

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], labels: pl.DataFrame) -> Self:
        parts: dict[str, Any] = {name: arrays[name] if arrays[name].ndim else arrays[name].item() for name in arrays}
        parts["terms"] = Sparse(*(parts[f"term-{name}"] for name in Sparse._fields))
        traits, forest = (
            Traits(*map(parts.__getitem__, Traits._fields)),
            Forest(*map(parts.__getitem__, Forest._fields)),
        )
        return cls(int(parts["depth"]), traits, parts["weights"], forest, labels)

    def arrays(self) -> dict[str, Array]:
        parts = {"depth": self.depth, "weights": self.weights, **self.traits._asdict(), **self.forest._asdict()}
        parts |= {f"term-{name}": array for name, array in parts.pop("terms")._asdict().items()}
        return {name: np.asarray(part) for name, part in parts.items()}

    def best(self, histories: Histories, pool: Pool, n: int) -> tuple[Array, Array]:
        """Each customer's `n` best picks, best first, and where in the pool each is."""
        return best(pool.indptr, pool.products, self.scores(pool.indptr, features.of(self.traits, histories, pool)), n)

    def scores(self, indptr: Array, table: Array) -> Array:
        return scores(self.weights, self.forest, indptr, table, self._least)

    @cached_property
    def _least(self) -> float:
        return self.forest.least


def scores(weights: Array, forest: Forest, indptr: Array, table: Array, least: float) -> Array:
    """A score for each row of `table`. Those that miss the shortlist get `least` from the trees."""
    result = np.empty(len(table), np.float32)

    def work(rows: slice) -> None:
        _score(weights, forest, least, indptr[rows.start : rows.stop + 1], table, result)

    in_parallel(work, blocks(len(indptr) - 1, 64))
    return result


@kernel
def _score(weights: Array, forest: Forest, least: float, indptr: Array, table: Array, result: Array) -> None:
    for row in range(len(indptr) - 1):
        block, sums = table[indptr[row] : indptr[row + 1]], result[indptr[row] : indptr[row + 1]]
        for entry in range(len(block)):
            total = np.float32(0)
            for column in range(len(weights)):
                total += weights[column] * block[entry, column]
            sums[entry] = total
        if len(forest.leaves):
            order = np.argsort(-sums, kind="mergesort")
            sums[order[:SHORTLIST]] += predict(forest, with_sums(block, sums, order[:SHORTLIST]))
            sums[order[SHORTLIST:]] += np.float32(least)


@kernel
def with_sums(table: Array, sums: Array, rows: Array) -> Array:
    """What trees see of these rows: their features, then their weighted sum."""
    result = np.empty((len(rows), table.shape[1] + 1), np.float32)
    for at, row in enumerate(rows):
        for column in range(table.shape[1]):
            result[at, column] = table[row, column]
        result[at, -1] = sums[row]
    return result


@kernel
def best(indptr: Array, products: Array, values: Array, n: int) -> tuple[Array, Array]:
    """(customers, n) twice: the picks with the highest `values`, and their entries. Entry -1 pads."""
    picks, entries = np.full((len(indptr) - 1, n), top.NOTHING), np.full((len(indptr) - 1, n), -1)
    for row in range(len(picks)):
        order = indptr[row] + np.argsort(-values[indptr[row] : indptr[row + 1]], kind="mergesort")[:n]
        for place, entry in enumerate(order):
            picks[row, place], entries[row, place] = top.pack(values[entry], products[entry]), entry
    return picks, entries
