"""Endcap without a store or a server: a frame in, a fitted model, a frame of recommendations out."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import polars as pl

from endcap import defaults, limits
from endcap.data.augmentation import augmented
from endcap.data.columns import ID
from endcap.data.dataset import Dataset
from endcap.data.events import as_events
from endcap.data.products import SCHEMA, as_products
from endcap.errors import InvalidInput, validating
from endcap.evaluation.comparison import Comparison
from endcap.evaluation.results import Evaluation
from endcap.ranking import path
from endcap.ranking.customers import Customers
from endcap.ranking.model import Model
from endcap.training import experiment
from endcap.training.recipe import Recipe
from endcap.training.study import Study

if TYPE_CHECKING:
    import pandas as pd

Frame: TypeAlias = "pl.DataFrame | pd.DataFrame"


@dataclass(frozen=True)
class Recommender:
    """What `fit` returns."""

    settings: dict[str, Any]
    """Every setting of the model, as fixed or tuned."""
    evaluation: Evaluation | None
    """The scores on the newest events, unless there was no tuning or too little data."""
    model: Model = field(repr=False)
    _dataset: Dataset = field(repr=False)
    _pandas: bool = field(repr=False)

    def recommend(
        self,
        customers: Iterable[str | int] | str | int | None = None,
        n: int = defaults.LIST_LENGTH,
        context: Mapping[str, str] | None = None,
    ) -> Any:
        """Lists for these customers, or for all, in the kind of frame that `fit` was given.

        The columns are customer_id, rank (from 1), product_id, score and reason. Ids are text.
        """
        limits.check_list_length(n)
        ids = self._dataset.customers.names if customers is None else _ids(customers)
        histories = self._dataset.histories.take(self._dataset.customers.find(ids)).newest(limits.HISTORY_LENGTH)
        asked = Customers.of(self.model.head, histories, self.model.shapes, [context] * len(ids) if context else ())
        lists = path.recommend(self.model, asked, n)
        table = lists.table(ids, self.model.head)
        return table.to_pandas() if self._pandas else table


def fit(
    events: Frame,
    products: Frame | None = None,
    *,
    model: str = defaults.MODEL,
    tune: bool = True,
    trials: int = defaults.TRIALS,
    weights: Mapping[str, float] | None = None,
    prefilter: Mapping[str, Any] | None = None,
    **settings: Any,
) -> Recommender:
    """Train as `endcap train` does, on pandas or Polars frames whose columns are named as Endcap's fields.

    `settings` are the model's own, such as `factors=64` for `als`, and are not tuned. `weights` are by event type.
    `prefilter` may have `since` and `min_customers`.
    """
    with validating("the options"):
        recipe = Recipe(model=model, settings=settings, tune=tune, trials=trials, **_shared(weights, prefilter))
    study = _study(recipe, events, products)
    evaluation = study.evaluate() if tune else None
    fitted, catalogue = study.fit(), study.dataset.details.catalogue
    stocked = replace(fitted.head, catalogue=fitted.head.catalogue.updated(np.arange(len(catalogue)), catalogue))
    return Recommender(
        study.tune(), evaluation, replace(fitted, head=stocked), study.dataset, not isinstance(events, pl.DataFrame)
    )


def evaluate(
    events: Frame,
    products: Frame | None = None,
    *,
    models: Iterable[str] | str = defaults.MODEL,
    settings: Mapping[str, Any] | None = None,
    grid: Mapping[str, Iterable[Any]] | None = None,
    weights: Mapping[str, float] | None = None,
    prefilter: Mapping[str, Any] | None = None,
    **options: Any,
) -> Comparison:
    """Compare models as `endcap evaluate` does.

    The `options` are `tune`, `trials`, `seconds`, `metric`, `k`, and `holdout`, which may have `split`, `share`,
    `replay` and `sample`.
    """
    if "model" in options:
        raise InvalidInput("evaluate takes `models`, such as models=['als', 'popular']")
    names = [models] if isinstance(models, str) else models
    recipes = experiment.recipes(names, settings or {}, grid or {}, **_shared(weights, prefilter), **options)
    return experiment.compare({name: _study(recipe, events, products) for name, recipe in recipes.items()})


def augment(events: Frame) -> Any:
    """The checked events, with `customer_first`, `product_first`, `pair_first` and `share_earlier`."""
    table = augmented(as_events(_polars(events))).drop("key")
    return table if isinstance(events, pl.DataFrame) else table.to_pandas()


def _shared(weights: Mapping[str, float] | None, prefilter: Mapping[str, Any] | None) -> dict[str, Any]:
    by_type = {name.lower(): weight for name, weight in (weights or {}).items()}
    return {"weights": defaults.WEIGHTS | by_type, "prefilter": prefilter or {}}


def _study(recipe: Recipe, events: Frame, products: Frame | None) -> Study:
    def load() -> Dataset:
        if "customer_id" not in (table := _polars(events)).columns:
            raise InvalidInput(f"the events need a column named customer_id, and have: {', '.join(table.columns)}")
        log = as_events(table).unique("key", keep="first").with_columns(import_id=pl.lit("frame"))
        catalogue = pl.DataFrame(schema=SCHEMA) if products is None else as_products(_polars(products))
        return Dataset.of(log.lazy(), catalogue.lazy(), recipe.weights)

    return Study(recipe, load, memory={})


def _polars(frame: Frame) -> pl.DataFrame:
    try:
        return frame if isinstance(frame, pl.DataFrame) else pl.from_pandas(frame)
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"expected a pandas or Polars DataFrame whose columns each have one type: {error}") from None


def _ids(customers: Iterable[str | int] | str | int) -> pl.Series:
    listed = [customers] if isinstance(customers, str) or not isinstance(customers, Iterable) else list(customers)
    given = pl.Series(listed, strict=False, dtype=None if listed else pl.String)
    return given.to_frame("id").select(ID.parse(pl.col("id"), given.dtype)).to_series().unique(maintain_order=True)
