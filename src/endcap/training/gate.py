"""Whether a version may go live."""

import numpy as np

from endcap.evaluation.results import Evaluation
from endcap.ranking.model import Model
from endcap.store.manifest import Verdict


def judge(model: Model, evaluation: Evaluation | None) -> Verdict:
    arrays = [array for shape in model.shapes.values() for array in shape.arrays().values()]
    if ranker := model.head.ranker:
        arrays += [ranker.traits.table, ranker.blend.weights, ranker.blend.forest.leaves, *ranker.blend.network]
    if not all(np.isfinite(array).all() for array in arrays):
        return Verdict(passed=False, reason="its parameters are not finite")
    if evaluation is None:
        return Verdict(passed=True, reason="checked for sanity only, with no hold-out")
    if evaluation.gain < -evaluation.margin:
        return Verdict(passed=False, reason="worse than best sellers on the hold-out, beyond chance")
    if evaluation.gain > evaluation.margin:
        return Verdict(passed=True, reason="better than best sellers on the hold-out, beyond chance")
    return Verdict(passed=True, reason="level with best sellers on the hold-out, within chance")
