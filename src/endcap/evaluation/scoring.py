"""Score a model on held-back events, through the same path that serves it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from endcap.compute import Array, sparse
from endcap.compute.blocks import ROOM, Here
from endcap.compute.kernels import kernel
from endcap.compute.sparse import Sparse
from endcap.data.dataset import Dataset
from endcap.data.splits import Cases, Split
from endcap.errors import InvalidInput
from endcap.evaluation import groups, metrics, places, statistics
from endcap.evaluation.results import Evaluation, Scores
from endcap.ranking import path
from endcap.ranking.customers import Customers
from endcap.ranking.model import Model

MIN_CUSTOMERS = 30
"""With fewer to score, a hold-out says too little to choose or to refuse anything."""


@dataclass(frozen=True)
class Scored:
    """One model on one slice. Each frame has the `step` of the clock, from 0, and a `customer_id`."""

    turns: pl.DataFrame
    """A row for each customer in each step: the products in their `history`, those `wanted`, and each metric."""
    pairs: pl.DataFrame
    """A row for each product that they went on to take: its `rank` in their list, if it is there, and its `auc`."""
    lists: pl.DataFrame
    """A row for each recommendation."""

    @cached_property
    def customers(self) -> pl.DataFrame:
        """A row for each, by id. One who has several turns gets their mean, so that the rows are independent."""
        means = pl.exclude("step", "history", "wanted").mean()
        table = self.turns.group_by("customer_id").agg(pl.first("history"), pl.sum("wanted"), means).sort("customer_id")
        return table.insert_column(1, groups.of(table["history"]))

    def values(self, metric: str) -> Array:
        metrics.check(metric)
        if metric not in self.customers.columns:
            raise InvalidInput(f"{metric} needs a score for every product, which this model lacks: choose ndcg")
        return self.customers[metric].to_numpy()


def score(
    fit: Callable[[int, Dataset], Model], splits: Iterable[Split], k: int, *, whole: bool = True, depth: int = 0
) -> Scored:
    """Fit on each step's number and past, and score what came next.

    Without `whole`, the catalogue is not ranked beyond the list. Pairs have a rank down to `k` or `depth`.
    """
    steps = [
        [frame.with_columns(step=step) for frame in _step(fit(step, split.past), split, k, whole, depth)]
        for step, split in enumerate(splits)
    ]
    # A model that ranks the whole catalogue in only some steps has no such metrics at all.
    return Scored(*(_stacked(frames) for frames in zip(*steps, strict=True)))


def evaluation(ours: Scored, best_sellers: Scored, k: int) -> Evaluation:
    means = (
        Scores(**side.customers.drop("customer_id", "group").mean().row(0, named=True)) for side in (ours, best_sellers)
    )
    margin = statistics.margin(ours.values("ndcg") - best_sellers.values("ndcg"))
    return Evaluation(k=k, customers=len(ours.customers), scores=next(means), best_sellers=next(means), margin=margin)


def _step(model: Model, split: Split, k: int, whole: bool, depth: int) -> list[pl.DataFrame]:
    """Each block scores its own customers, unless the model is too large to send: then they come to the model."""
    cases, takers, population = split.cases(contexts=model.head.learns_from_context), split.takers, split.population
    if sum(array.nbytes for shape in model.shapes.values() for array in shape.arrays().values()) > ROOM:
        cases = Here(cases.collect())
    parts = cases.map(lambda own: len(own.customers) and _scored(model, own, takers, population, k, whole, depth))
    frames = zip(*filter(None, parts.collect()), strict=True)
    return [pl.concat(each).sort("customer_id", maintain_order=True) for each in frames]


def _scored(
    model: Model, cases: Cases, takers: Array, population: int, k: int, whole: bool, depth: int
) -> tuple[pl.DataFrame, ...]:
    ids, histories, contexts, truth = cases
    customers = Customers.of(model.head, histories, model.shapes, contexts)
    lists = path.recommend(model, customers, k)
    hit, ranks = _match(lists.products, truth)
    if depth > k:
        _, ranks = _match(path.recommend(model, customers, depth).products, truth)
    shown = metrics.Shown(lists.products, hit, truth.lengths, takers, population)
    turns = {"customer_id": ids, "history": histories.strengths().lengths.astype(np.int32), "wanted": truth.lengths}
    turns |= {name: metric(shown) for name, metric in metrics.AT_K.items()}
    pairs: dict[str, pl.Series | Array] = {
        "customer_id": ids.gather(sparse.row_of_each(truth.indptr)),
        "product_id": model.head.encoding.products.names.gather(truth.columns),
        "rank": pl.Series(ranks).replace(0, None),
    }
    if whole and (placed := places.of(model, customers, truth)):
        turns |= {name: metric(placed) for name, metric in metrics.WHOLE.items()}
        pairs["auc"] = placed.auc
    table = lists.table(ids, model.head).with_columns(hit=hit[lists.products >= 0])
    return pl.DataFrame(turns), pl.DataFrame(pairs), table


def _stacked(frames: tuple[pl.DataFrame, ...]) -> pl.DataFrame:
    shared = [name for name in frames[0].columns if all(name in frame.columns for frame in frames)]
    return pl.concat(frame.select(shared) for frame in frames)


@kernel
def _match(lists: Array, truth: Sparse) -> tuple[Array, Array]:
    """Whether each listed product is in the truth, and each entry of the truth's rank in its list, or 0."""
    hit, ranks = np.zeros(lists.shape, np.bool_), np.zeros(len(truth.columns), np.int64)
    for row in range(len(lists)):
        for entry in range(truth.indptr[row], truth.indptr[row + 1]):
            for place in range(lists.shape[1]):
                if lists[row, place] == truth.columns[entry]:
                    hit[row, place], ranks[entry] = True, place + 1
    return hit, ranks
