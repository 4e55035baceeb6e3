"""Score a model on a split, through the same path that serves it."""

from dataclasses import replace

import numpy as np

from endcap.compute import Array
from endcap.compute.kernels import blocks, in_parallel
from endcap.data.splits import Split
from endcap.evaluation import metrics
from endcap.evaluation.results import Evaluation, Scores
from endcap.ranking import path
from endcap.ranking.customers import Customers
from endcap.ranking.model import Model

MIN_CUSTOMERS = 30
"""With fewer to score, a hold-out says too little to choose or to refuse anything."""
MAX_CUSTOMERS = 20_000
"""More would narrow the intervals little, so a sample of this many is scored."""


def sampled(split: Split) -> Split:
    if len(split.customers) <= MAX_CUSTOMERS:
        return split
    rows = np.sort(np.random.default_rng(0).choice(len(split.customers), MAX_CUSTOMERS, replace=False))
    return replace(split, customers=split.customers[rows], truth=split.truth.take(rows))


def per_customer(model: Model, split: Split, k: int, *, with_auc: bool = True) -> dict[str, Array]:
    """Each metric for each of the split's customers. `model` must be fitted on its past."""
    customers = Customers.of(model.head, split.past.histories.take(split.customers), model.shapes)
    hit = metrics.hits(path.recommend(model, customers, k).products, split.truth)
    values = {name: metric(hit, split.truth.lengths) for name, metric in metrics.AT_K.items()}
    return {**values, "auc": _auc(model, customers, split)} if with_auc else values


def compare(model: Model, baseline: Model, split: Split, k: int) -> Evaluation:
    ours, theirs = per_customer(model, split, k), per_customer(baseline, split, k)
    gains = ours["ndcg"] - theirs["ndcg"]
    scores, best_sellers = (Scores(**{name: values.mean() for name, values in side.items()}) for side in (ours, theirs))
    margin = 1.96 * gains.std(ddof=1) / len(gains) ** 0.5
    return Evaluation(k=k, customers=len(gains), scores=scores, best_sellers=best_sellers, margin=margin)


def _auc(model: Model, customers: Customers, split: Split) -> Array:
    name = next(iter(model.head.sources))
    known = customers.histories.strengths()

    def work(part: slice) -> Array:
        rows = np.arange(part.start, part.stop)
        scores = model.shapes[name].scores(customers.queries[name][part])
        return metrics.auc(scores, split.truth.take(rows), known.take(rows))

    block = max(1, min(256, 2**23 // len(split.past.products)))
    return np.concatenate(in_parallel(work, blocks(len(customers), block)))
