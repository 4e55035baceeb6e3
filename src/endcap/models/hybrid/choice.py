"""Choose how to blend the sources, by learning from the older windows and scoring the newest."""

from collections.abc import Sequence

import numpy as np

from endcap.compute import Array
from endcap.models import listnet
from endcap.models.hybrid import boosting, weighing
from endcap.models.hybrid.lessons import Lessons
from endcap.progress import Progress
from endcap.ranking.forest import Forest, predict

TREES, SUM, FIXED = "trees", "sum", "fixed"
LISTS_FOR_TREES = 500
_LISTS_TO_TELL = 30
_STEP = 20  # trees
_CLEAR = 2.5  # standard errors: of a dozen sources, one would often look better by luck


def choose(
    lessons: Lessons, names: Sequence[str], overlap: int, most: int, seed: int, progress: Progress
) -> tuple[str, int]:
    """The blend, and the best number of trees up to `most`. No window that teaches overlaps one that is scored."""
    newest = int(np.quantile(np.unique(lessons.windows), 0.25)) if len(lessons) else 0
    past, held = lessons.lists(lessons.windows >= newest + overlap), lessons.lists(lessons.windows <= newest)
    if min(len(past), len(held)) < _LISTS_TO_TELL:
        return FIXED, _STEP
    weights, trees = weighing.fit(past, names), _STEP
    results = {SUM: held.ndcg(held.scores(weights))}
    if len(past) >= LISTS_FOR_TREES:
        forest = boosting.fit(past, past.scores(weights), most, seed, progress)
        trees = _best_count(forest, held.shortlisted(held.scores(weights)))
        results[TREES] = held.ndcg(held.scores(weights, Forest(*(array[:trees] for array in forest))))
    learned = max(results, key=lambda blend: results[blend].mean())
    for column, name in enumerate(names):
        if name.startswith("raw: "):
            alone = held.ndcg(held.table[:, column])
            if _clearly_positive(alone - results[learned], held.customers):
                results[name.removeprefix("raw: ")] = alone
    return max(results, key=lambda blend: results[blend].mean()), trees


def _best_count(forest: Forest, held: Lessons) -> int:
    """By the softmax loss, which is far steadier than NDCG."""
    scores, losses = held.table[:, -1].copy(), {}
    for start in range(0, len(forest.leaves) if len(held) else 0, _STEP):
        scores += predict(Forest(*(array[start : start + _STEP] for array in forest)), held.table)
        losses[start + _STEP] = -(held.gains * listnet.log_shares(held.indptr, scores)).sum(dtype=np.float64)
    return min(losses, key=losses.__getitem__, default=_STEP)


def _clearly_positive(gains: Array, customers: Array) -> bool:
    """A customer's lists count as one, since windows overlap."""
    totals = np.bincount(np.unique(customers, return_inverse=True)[1], gains)
    return bool(totals.mean() > _CLEAR * totals.std() / len(totals) ** 0.5)
