"""Fit a blend of the sources, and choose one by learning from the older windows and scoring the newest."""

import sys
from collections.abc import Sequence

import numpy as np

from endcap.compute import Array
from endcap.models.hybrid import boosting, descent, weighing
from endcap.models.hybrid.lessons import Lessons
from endcap.progress import Progress, span
from endcap.ranking.blend import Blend
from endcap.ranking.forest import Forest, predict
from endcap.ranking.network import Network

NAMES = FIXED, SUM, NETWORK, TREES, BOTH = "fixed", "sum", "network", "trees", "both"
"""The simplest first."""
_LISTS_TO_TELL, _LISTS_TO_CORRECT = 30, 500
_STEP, _MOST_TREES = 20, 300
_CLEAR = 2.5  # standard errors: of a dozen sources, one would often look better by luck


def fit(
    name: str | None, lessons: Lessons, names: Sequence[str], trees: int | None, seed: int, progress: Progress
) -> Blend:
    """The blend of that `name`, or the fullest that there are enough lessons for. `names` are the features'."""
    name = name or (SUM if len(lessons) < _LISTS_TO_CORRECT else BOTH if boosting.available() else NETWORK)
    progress("training the ranker", 0)
    blend = Blend.plain(weighing.fixed(names) if name == FIXED else weighing.fit(lessons, names))
    if name not in (NETWORK, TREES, BOTH) or not len(shortlist := lessons.shortlisted(blend)):
        return blend
    if name != TREES:
        blend = blend._replace(network=descent.fit(shortlist, names, seed, span(progress, 0.1, 0.3)))
    if name != NETWORK:
        count = trees or _tree_limit(lessons) // 2
        blend = blend._replace(forest=boosting.fit(shortlist, count, seed, span(progress, 0.3, 1)))
    return _averaged(blend) if name == BOTH else blend


def choose(
    lessons: Lessons, names: Sequence[str], overlap: int, trees: int | None, seed: int, progress: Progress
) -> tuple[str, int | None]:
    """The best blend or source, and unless it is given the best number of `trees`.

    No window that teaches overlaps one that is scored. Blends compete by their loss, which is far steadier than NDCG.
    """
    newest = int(np.quantile(np.unique(lessons.windows), 0.25)) if len(lessons) else 0
    past, held = lessons.cut(newest + overlap, sys.maxsize), lessons.cut(0, newest + 1)
    if min(len(past), len(held)) < _LISTS_TO_TELL:
        return FIXED, trees
    full = fit(None, past, names, trees or _tree_limit(past), seed, progress)
    blends, shortlist = {SUM: Blend.plain(full.weights)}, held.shortlisted(Blend.plain(full.weights))
    if len(full.forest.leaves) and len(shortlist):
        full = _scaled(full, 2)
        trees = trees or _best_count(full.forest, shortlist)
        full = full._replace(forest=full.forest.part(0, trees))
        blends[NETWORK], blends[TREES] = full._replace(forest=Forest.blank()), full._replace(network=Network.blank())
        blends[BOTH] = _averaged(full)
    elif len(full.network.outer) and len(shortlist):
        blends[NETWORK] = full
    table = shortlist.table[:, :-1].copy()  # a blend adds the weighted sum itself
    name = min(blends, key=lambda each: shortlist.loss(blends[each].scores(shortlist.indptr, table)))
    blended = held.ndcg(blends[name].scores(held.indptr, held.table))
    raw = {each.removeprefix("raw: "): column for column, each in enumerate(names) if each.startswith("raw: ")}
    gains = {source: held.ndcg(held.table[:, column]) - blended for source, column in raw.items()}
    winners = [source for source in gains if _clearly_positive(gains[source], held.customers)]
    return max(winners, key=lambda source: gains[source].mean(), default=name), trees


def _tree_limit(lessons: Lessons) -> int:
    return min(_MOST_TREES, _STEP * (2 + len(lessons) // 400))


def _averaged(blend: Blend) -> Blend:
    """The trees and the network each make the whole correction, and err in different ways."""
    return _scaled(blend, 0.5)


def _scaled(blend: Blend, factor: float) -> Blend:
    weights, forest, network = blend
    return Blend(
        weights, forest._replace(leaves=forest.leaves * factor), network._replace(outer=network.outer * factor)
    )


def _best_count(forest: Forest, shortlist: Lessons) -> int:
    scores, losses = shortlist.table[:, -1].copy(), {}
    for start in range(0, len(forest.leaves), _STEP):
        scores += predict(forest.part(start, start + _STEP), shortlist.table)
        losses[start + _STEP] = shortlist.loss(scores)
    return min(losses, key=losses.__getitem__)


def _clearly_positive(gains: Array, customers: Array) -> bool:
    """A customer's lists count as one, since windows overlap."""
    totals = np.bincount(np.unique(customers, return_inverse=True)[1], gains)
    return bool(totals.mean() > _CLEAR * totals.std() / len(totals) ** 0.5)
