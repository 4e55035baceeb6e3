"""Turn histories and the requests' contexts into queries, with no need of a shape."""

from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Literal, TypeAlias

import numpy as np
from pydantic import BaseModel, Field

from endcap.compute import Array, simd
from endcap.compute.sparse import Sparse
from endcap.data.details import Context
from endcap.data.histories import Histories


class ByHistory(BaseModel, frozen=True):
    """For `Neighbours`: the root of each product's summed weights, so that repeats count less and less."""

    kind: Literal["history"] = "history"
    now: int
    half_life_days: float | None

    def __call__(self, histories: Histories, contexts: Sequence[Context]) -> Sparse:
        # The root would double the half-life.
        weights = histories.strengths(self.now, self.half_life_days and self.half_life_days / 2)
        return weights.having(np.sqrt(weights.values))


class ByCategory(BaseModel, frozen=True):
    """For `Priors`: the segment that the context names under `category`."""

    kind: Literal["category"] = "category"
    categories: tuple[str, ...]

    def __call__(self, histories: Histories, contexts: Sequence[Context]) -> Sparse:
        paths = (" > ".join(map(str.strip, context.get("category", "").split(">"))) for context in contexts)
        return Sparse.one_hot(np.array([self._segments.get(path, -1) for path in paths], np.int32))

    @cached_property
    def _segments(self) -> dict[str, int]:
        return {category: segment for segment, category in enumerate(self.categories)}


class ByCluster(BaseModel, frozen=True):
    """For `Priors`: the cluster nearest to the context, unless nothing in the context is known."""

    kind: Literal["cluster"] = "cluster"
    traits: tuple[tuple[str, str], ...]
    """The keys and values that are told apart."""
    centres: tuple[tuple[float, ...], ...] = ()
    """(clusters, traits)."""

    def __call__(self, histories: Histories, contexts: Sequence[Context]) -> Sparse:
        return Sparse.one_hot(self.clusters(self.points(contexts)))

    def points(self, contexts: Sequence[Context]) -> Array:
        """(contexts, traits): whether each has each."""
        points = np.zeros((len(contexts), len(self.traits)), bool)
        for point, context in zip(points, contexts, strict=True):
            point[[self._columns[trait] for trait in context.items() if trait in self._columns]] = True
        return points

    def clusters(self, points: Array) -> Array:
        return np.where(points.any(axis=1), nearest(points, self._centres), -1)

    @cached_property
    def _columns(self) -> dict[tuple[str, str], int]:
        return {trait: column for column, trait in enumerate(self.traits)}

    @cached_property
    def _centres(self) -> Array:
        return np.array(self.centres)


class ByLot(BaseModel, frozen=True):
    """For `Factors`: a random direction, drawn from the seed and the keys of the customer's events."""

    kind: Literal["lot"] = "lot"
    seed: int

    def __call__(self, histories: Histories, contexts: Sequence[Context]) -> Array:
        running = np.r_[np.uint64(0), np.cumsum(histories.events["key"].astype(np.uint64))]
        lots = (np.random.default_rng([self.seed, lot]) for lot in np.diff(running[histories.indptr]).tolist())
        return np.array([lot.standard_normal(simd.LANES) for lot in lots], np.float32).reshape(-1, simd.LANES)


Reader: TypeAlias = Annotated[ByHistory | ByCategory | ByCluster | ByLot, Field(discriminator="kind")]


def nearest(points: Array, centres: Array) -> Array:
    """The centre c that minimises |c|² − 2 x·c for each point x. BLAS would round differently in each batch size."""
    return np.asarray(((centres**2).sum(axis=1) - 2 * np.einsum("ij,kj->ik", points, centres)).argmin(axis=1))
