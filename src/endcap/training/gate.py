"""Whether a version may go live."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice

import numpy as np

from endcap import defaults
from endcap.errors import Corrupt
from endcap.ranking import path
from endcap.ranking.customers import Customers
from endcap.ranking.model import Model
from endcap.store.manifest import Manifest, Verdict
from endcap.store.published import Published
from endcap.training.recipe import Recipe

_LEAST_VOLUME = 1 / 2
_LEAST_COVERAGE = 1 / 5  # honest settings of one model differ several times over
_LISTS = 500


def judge(new: Published, live: Published | None) -> Verdict:
    if fault := next(_faults(new, live), None):
        return Verdict(passed=False, reason=fault)
    evaluation, rival = new.manifest.evaluation, new.manifest.rival
    if evaluation is None:
        return Verdict(passed=True, reason="checked for sanity only, with no hold-out")
    reason = _standing(evaluation.gain, evaluation.margin, "best sellers")
    if rival:
        reason += "; " + _standing(evaluation.scores.ndcg - rival.ndcg, rival.margin, "the live version's recipe")
    elif live and Recipe(**live.manifest.recipe).question != Recipe(**new.manifest.recipe).question:
        reason += "; the live version's recipe could not be fitted for comparison"
    return Verdict(passed=True, reason=reason)


def finite(model: Model) -> bool:
    arrays = [array for shape in model.shapes.values() for array in shape.arrays().values()]
    if ranker := model.head.ranker:
        arrays += [ranker.traits.table, ranker.blend.weights, ranker.blend.forest.leaves, *ranker.blend.network]
    return all(np.isfinite(array).all() for array in arrays)


def _faults(new: Published, live: Published | None) -> Iterator[str]:
    if not finite(new.trained):
        yield "its parameters are not finite"
    if live:
        yield from _missing(new.manifest, live.manifest)
    if evaluation := new.manifest.evaluation:
        if evaluation.gain < -evaluation.margin:
            yield _standing(evaluation.gain, evaluation.margin, "best sellers")
        if (rival := new.manifest.rival) and (gain := evaluation.scores.ndcg - rival.ndcg) < -rival.margin:
            yield _standing(gain, rival.margin, "the live version's recipe")
    if live and live.manifest.model == new.manifest.model:  # another model may be narrow on purpose
        with suppress(Corrupt):  # a damaged live version must not keep its successor out
            if (ours := _coverage(new)) < _LEAST_COVERAGE * (theirs := _coverage(live)):
                yield f"its lists cover {ours:,} products, where the live version's cover {theirs:,}"


def _missing(new: Manifest, live: Manifest) -> Iterator[str]:
    for noun in ("events", "customers", "products"):
        if (ours := getattr(new, noun)) < _LEAST_VOLUME * (theirs := getattr(live, noun)):
            yield f"data has gone missing: it has {ours:,} {noun}, where the live version had {theirs:,}"


def _coverage(version: Published) -> int:
    """How many different products are in the lists of some of its customers."""
    buckets = (version.bucket(number).values() for number in range(version.manifest.buckets))
    if not (rows := list(islice(chain.from_iterable(buckets), _LISTS))):
        return 0
    customers = Customers.from_rows(version.trained.head, rows)
    listed = path.recommend(version.trained, customers, defaults.LIST_LENGTH).products
    return len(np.unique(listed[listed >= 0]))


def _standing(gain: float, margin: float, other: str) -> str:
    if abs(gain) <= margin:
        return f"level with {other} on the hold-out, within chance"
    return f"{'better' if gain > 0 else 'worse'} than {other} on the hold-out, beyond chance"
