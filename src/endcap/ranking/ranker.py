"""Orders a pool of candidates."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from endcap.compute import Array, packing, top
from endcap.compute.kernels import kernel
from endcap.data.histories import Histories
from endcap.ranking import features, mixes
from endcap.ranking.blend import Blend, descending
from endcap.ranking.features import Traits
from endcap.ranking.pool import Pool
from endcap.ranking.tallies import Tallies

_STORED = {"depth": int, "traits": Traits, "tallies": Tallies, "blend": Blend, "feature_names": np.ndarray}


@dataclass(frozen=True)
class Ranker:
    depth: int
    """How many candidates each source proposes."""
    traits: Traits
    tallies: Tallies
    """What the first columns of the traits were made from, so that they can be brought up to date."""
    blend: Blend
    labels: pl.DataFrame
    """Each product's `title` and `category`, as reasons name them."""
    feature_names: Array
    mix: mixes.Mix | None = None
    """If set, it takes the place of the features and the blend."""

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], labels: pl.DataFrame) -> Self:
        return cls(labels=labels, **{name: packing.joined(name, kind, arrays) for name, kind in _STORED.items()})

    def arrays(self) -> dict[str, Array]:
        return {key: array for name in _STORED for key, array in packing.parted(name, getattr(self, name)).items()}

    def scores(self, histories: Histories, pool: Pool) -> Array:
        if self.mix:
            return mixes.scores(self.mix, pool)
        return self.blend.scores(pool.indptr, features.of(self.traits, histories, pool))

    def best(self, histories: Histories, pool: Pool, n: int) -> tuple[Array, Array]:
        """Each customer's `n` best picks, best first, and where in the pool each is."""
        return best(pool.indptr, pool.products, self.scores(histories, pool), n)


@kernel
def best(indptr: Array, products: Array, values: Array, n: int) -> tuple[Array, Array]:
    """(customers, n) twice: the picks with the highest `values`, and their entries. Entry -1 pads."""
    picks, entries = np.full((len(indptr) - 1, n), top.NOTHING), np.full((len(indptr) - 1, n), -1)
    for row in range(len(picks)):
        order = descending(values[indptr[row] : indptr[row + 1]])
        for place in range(min(n, len(order))):
            entry = indptr[row] + order[place]
            picks[row, place], entries[row, place] = top.pack(values[entry], products[entry]), entry
    return picks, entries
