"""What an experiment has shown so far."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
from pydantic import BaseModel

from endcap.compute import Array
from endcap.evaluation import sequential
from endcap.online import outcomes
from endcap.store.experiments import Experiment
from endcap.store.store import Store

METRICS = {"click_through": False, "conversion": False, "revenue": True, "all_revenue": True}
"""With whether each is an amount, whose long tail is capped."""


class Measure(BaseModel, frozen=True):
    metric: str
    mean: float
    low: float | None = None
    high: float | None = None
    """The interval around the difference from the control, once there is one."""


class VariantResult(BaseModel, frozen=True):
    name: str
    customers: int
    lists: int
    measures: list[Measure]


class Results(BaseModel, frozen=True):
    variants: list[VariantResult]
    skewed: bool


def of(store: Store, experiment: Experiment) -> Results:
    if saved := store.experiments.results.read(f"{experiment.name}.json"):
        return Results.model_validate_json(saved)
    table, names = outcomes.of_customers(store, experiment), [each.name for each in experiment.variants]
    groups = table["variant"].replace_strict(names, range(len(names)), return_dtype=pl.Int64).to_numpy()
    found = compare(table.select(*METRICS).to_numpy().T, groups, len(names), int(table["visits"].sum()))
    customers = np.bincount(groups, minlength=len(names)).tolist()
    lists = np.bincount(groups, table["lists"].to_numpy(), len(names))
    variants = [
        VariantResult(name=name, customers=customers[group], lists=lists[group], measures=_measures(found, group))
        for group, name in enumerate(names)
    ]
    shares = [each.percent / 100 for each in experiment.variants]
    return Results(variants=variants, skewed=sequential.skewed(customers, shares))


def compare(values: Array, groups: Array, count: int, visits: int) -> sequential.Gains:
    """`values` has a row for each of `METRICS`."""
    rows = [sequential.capped(row) if amount else row for row, amount in zip(values, METRICS.values(), strict=True)]
    return sequential.compare(np.array(rows), groups, count, visits)


def expire(store: Store, keep_days: int) -> None:
    """Delete old lists. An experiment's stay until that long after its end, and its results are saved first."""
    oldest = datetime.now(UTC) - timedelta(days=keep_days)
    over = [each for each in store.experiments.all() if each.ended_at and each.ended_at < oldest]
    saved = store.experiments.results.names()
    for experiment in over:
        if (name := f"{experiment.name}.json") not in saved:
            store.experiments.results.write(name, of(store, experiment).model_dump_json().encode(), replace=False)
    store.served.expire(oldest.date(), [each.name for each in over])


def _measures(found: sequential.Gains, group: int) -> list[Measure]:
    columns = (part[:, group].tolist() for part in (found.means, found.gains, found.margins))
    return [
        Measure(metric=metric, mean=mean, low=gain - margin, high=gain + margin)
        if group and margin < np.inf
        else Measure(metric=metric, mean=mean)
        for metric, mean, gain, margin in zip(METRICS, *columns, strict=True)
    ]
