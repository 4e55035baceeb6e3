"""The sources that propose candidates, with every half-life a multiple of the data's own time scale."""

from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from endcap.compute import Array
from endcap.compute.blocks import Blocks
from endcap.compute.kernels import serial_blas
from endcap.compute.sparse import Sparse
from endcap.data.dataset import Dataset
from endcap.errors import NotReady
from endcap.models.algorithm import Algorithm, Parts
from endcap.models.als import Als
from endcap.models.content import Content
from endcap.models.context import Context
from endcap.models.hybrid.clock import Takes
from endcap.models.hybrid.plan import Plan
from endcap.models.knn import Knn
from endcap.models.neighbourhood import Neighbourhood
from endcap.models.popular import Popular, customer_counts
from endcap.models.trending import Trending, scaled
from endcap.progress import Progress, part
from endcap.ranking.learning import Pairing
from endcap.ranking.model import Source
from endcap.ranking.neighbours import Neighbours
from endcap.ranking.priors import Priors
from endcap.ranking.readers import ByHistory

NAMES = (
    *("popular", "trending", "context", "rising", "surging", "als", "als-recent", "knn", "knn-recent", "cosine"),
    *("lately", "lately-recent", "ease", "together", "next", "content", "content-recent", "content-trending"),
)
"""The first two cannot be left out: one of them serves strangers."""


class Entry(NamedTuple):
    algorithm: Algorithm
    detail: str = ""
    rereading: float = 0
    """If set, its shape is a second source too, which reads the history with this half-life in days."""


class Rising(Algorithm):
    """Each product's new customers, faded by the clock of events."""

    half_life: float

    def fit(self, dataset: Dataset, progress: Progress) -> tuple[Source, Priors]:
        width = len(dataset.products)
        counts, weight = Takes.of(dataset, first=True).total(
            lambda takes: (takes.counts(self.half_life, width), takes.weights.sum(dtype=np.float64))
        )
        scores, trend = scaled(counts, self.half_life * weight / np.log(2), first=True)
        return Source(reason="trending", learning=trend), Priors.of(scores)


class Lately(Knn):
    """From all that a customer ever took to what they took lately, so an old purchase leads to this week's."""

    def learning(self) -> Pairing:
        return super().learning().model_copy(update={"half_lives": (None, self.half_life_days)})

    def _baskets(self, dataset: Dataset) -> tuple[Blocks[Sparse], Blocks[Sparse]]:
        recent = dataset.strengths(self.half_life_days).map(lambda rows: rows.where(rows.values > 0.02))
        return self._entries(dataset.strengths(), len(dataset.products)), self._entries(recent, len(dataset.products))


class Ease(Neighbourhood):
    """EASE (Steck, 2019) among the most popular products: B = −P / diag(P), where P = (XᵀX + λI)⁻¹.

    Each product keeps its largest positive weights.
    """

    products: int
    half_life_days: float | None = None

    def fit(self, dataset: Dataset, progress: Progress) -> tuple[Source, Neighbours]:
        count, weights = len(dataset.products), dataset.strengths(self.half_life_days)
        takers = weights.total(lambda rows: customer_counts(rows, count))
        chosen = np.sort(np.argsort(-takers, kind="stable")[: self.products])

        def together(rows: Sparse) -> Array:
            taken = rows.having(np.sqrt(np.minimum(rows.values, 1))).to_scipy(count)[:, chosen]
            return np.asarray((taken.T @ taken).toarray())

        gram = weights.total(together)
        gram[np.diag_indices_from(gram)] += 20 + 5 * gram.diagonal().mean()
        with serial_blas():
            inverse = np.linalg.inv(gram)
        links = -inverse / inverse.diagonal()
        best = np.argpartition(-links, min(self.neighbours, len(chosen) - 1))[:, : self.neighbours]
        values = np.take_along_axis(links, best, axis=1)
        rows, kept = np.nonzero(values > 1e-9)[0], values > 1e-9
        similarities = Sparse.of(chosen[rows], chosen[best[kept]], values[kept], (count, count))
        return self.source("taken by customers like you", dataset), Neighbours.of(similarities)


def entries(days: float, plan: Plan, language: str, seed: int) -> dict[str, Entry]:
    """For a time scale of `days`, or of zero if events have no times. The first that fits also serves strangers."""
    taken, like, trending = "taken by customers who chose {title}", "like {title}", "trending in {category}"
    content = {"neighbours": 60, "products_per_term": 300, "language": language}
    if not days:
        return {
            "popular": Entry(Popular(), "best seller in {category}"),
            "als": Entry(Als(factors=plan.factors, seed=seed)),
            "knn": Entry(Knn(neighbours=100), taken),
            "cosine": Entry(Knn(neighbours=100, similarity="cosine"), taken),
            "ease": Entry(Ease(products=plan.dense, neighbours=100), taken),
            "together": Entry(
                Knn(neighbours=60, basket="order", similarity="cosine", asymmetry=0.15), "bought with {title}"
            ),
            "content": Entry(Content(**content), like),
        }
    cosine = {"neighbours": 100, "similarity": "cosine", "shrinkage": 3}
    return {
        "context": Entry(Context(windows=4, seed=seed)),
        "trending": Entry(Trending(), trending),
        "rising": Entry(Rising(half_life=0.02), trending),
        "surging": Entry(Rising(half_life=0.0005), trending),
        "als": Entry(Als(factors=plan.factors, iterations=6, alpha=5, damping=0.4, shrinkage=0.5, seed=seed)),
        "als-recent": Entry(Als(factors=32, iterations=6, alpha=30, damping=0.6, half_life_days=1.5 * days, seed=seed)),
        "knn": Entry(Knn(half_life_days=8 * days, **cosine), taken, rereading=days),
        "lately": Entry(Lately(half_life_days=days / 2, asymmetry=0.3, **cosine), taken, rereading=days),
        "ease": Entry(
            Ease(products=plan.dense, neighbours=100, half_life_days=4 * days, history_half_life_days=8 * days), taken
        ),
        "together": Entry(
            Knn(basket="order", half_life_days=16 * days, history_half_life_days=4 * days, asymmetry=0.15, **cosine),
            "bought with {title}",
        ),
        "next": Entry(
            Knn(basket="sequence", half_life_days=4 * days, history_half_life_days=days, asymmetry=0.3, **cosine),
            "often follows {title}",
        ),
        "content": Entry(Content(popularity=0, **content), like, rereading=days),
        "content-trending": Entry(
            Content(trendiness=0.5, trend_window_days=days / 2, history_half_life_days=8 * days, **content), like
        ),
    }


def fit(
    listed: dict[str, Entry], wanted: Collection[str], dataset: Dataset, progress: Progress, *, every: bool = False
) -> Parts:
    """The `wanted` sources that the data allows. With `every`, the others are there too, and find nothing."""
    sources, shapes = {}, {}
    for index, (name, (algorithm, detail, rereading)) in enumerate(listed.items()):
        variants = [each for each in (name, f"{name}-recent")[: 2 if rereading else 1] if each in wanted]
        step = part(progress, "fitting sources", index, len(listed))
        step("", 0)
        with suppress(NotReady):
            if variants:
                source, shape = algorithm.fit(dataset, step)
            for each in variants:
                reader = source.reader if each == name else ByHistory(now=dataset.now, half_life_days=rereading)
                sources[each], shapes[each] = source.model_copy(update={"detail": detail, "reader": reader}), shape
    for name in wanted if every else ():
        sources.setdefault(name, Source(reason=""))
        shapes.setdefault(name, Neighbours.of(Sparse.empty(len(dataset.products))))
    return Parts(sources, shapes)
