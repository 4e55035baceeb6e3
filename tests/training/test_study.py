from datetime import UTC, datetime
from itertools import count

import numpy as np
import polars as pl
import pytest

from endcap import models
from endcap.data.splits import SPLITS
from endcap.errors import Cancelled, InvalidInput
from endcap.training import study as studies
from endcap.training.job import study_of
from endcap.training.recipe import Recipe
from endcap.training.study import Study
from tests.evaluation.cases import log_of, rows_of
from tests.models.support import VARIANTS, furnished_shop
from tests.support import dataset_of

QUICK = {"iterations": 2}


@pytest.fixture
def fits(monkeypatch):
    """The name, settings and data of every fit."""
    calls, fit = [], models.fit

    def recorded(name, settings, dataset, *more):
        calls.append((name, settings, dataset))
        return fit(name, settings, dataset, *more)

    monkeypatch.setattr(models, "fit", recorded)
    return calls


def study(dataset, memory=None, **recipe):
    return Study(
        Recipe(**{"model": "als", "settings": QUICK, **recipe}), lambda: dataset, {} if memory is None else memory
    )


def outcomes(trials):
    return [(trial.settings, trial.spread) for trial in trials]


def test_a_grid_tries_each_combination_and_keeps_the_best(dataset):
    searched = study(dataset, grid={"factors": ["1", "12"], "alpha": [5, 20]}, metric="auc")
    scores = {(trial.settings["factors"], trial.settings["alpha"]): trial.score for trial in searched.trials}
    assert list(scores) == [(1, 5), (1, 20), (12, 5), (12, 20)]
    assert (searched.tune()["factors"], searched.tune()["alpha"]) == max(scores, key=scores.get)
    assert min(scores.values()) > 0.5  # no NDCG here comes near


def test_the_adaptive_search_starts_from_the_defaults_and_leaves_fixed_settings(dataset):
    trials = study(dataset, settings={**QUICK, "factors": 8}, trials=4).trials
    assert trials[0].settings == models.configured("als", {**QUICK, "factors": 8}).model_dump()
    assert [trial.settings["factors"] for trial in trials] == [8] * 4
    assert len({trial.settings["alpha"] for trial in trials}) == 4


def test_no_trial_starts_once_the_seconds_are_spent(dataset, monkeypatch):
    clock = count(step=10)
    monkeypatch.setattr(studies, "perf_counter", lambda: next(clock))
    assert len(study(dataset, trials=9, seconds=25).trials) == 3


def test_a_model_with_nothing_to_search_is_not_tried(dataset, fits):
    assert study(dataset, model="popular", settings={}).tune() == {}
    assert fits == []


@pytest.mark.parametrize("search", [{"trials": 6}, {"grid": {"factors": [1, 2, 3, 4, 5, 6]}}], ids=["adaptive", "grid"])
def test_an_interrupted_search_resumes_from_the_store(shop_store, fits, search):
    recipe = Recipe(model="als", settings=QUICK, prefilter={"since": "2023-02-01"}, **search)

    def interrupt(activity, done):
        if len(fits) == 5:
            raise Cancelled("stop")

    with pytest.raises(Cancelled):
        study_of(shop_store, recipe, interrupt).tune()
    fits.clear()
    resumed = study_of(shop_store, recipe)
    assert (len(resumed.trials), len(fits)) == (6, 2)
    assert outcomes(resumed.trials) == outcomes(Study(recipe, lambda: resumed.dataset, {}).trials)


def test_the_test_slice_is_scored_once_and_with_the_chosen_settings(dataset, fits):
    memory = {}
    first, again = (study(dataset, memory, trials=3) for _ in range(2))
    assert first.evaluate() == again.evaluate() is not None
    tuning, testing = len(first.slices.validation.past.histories.events), len(first.slices.test.past.histories.events)
    seen = [(name, len(data.histories.events)) for name, _, data in fits]
    assert seen == [("als", tuning)] * 3 + [("als", testing), ("popular", testing)]
    assert fits[3][1] == first.tune()


def rewritten(log, dataset, held, *mixed):
    """The log with other products in the held-back events, which come a month later, and `mixed` columns mixed up."""
    names = ["customer_id", "product_id", "second"]
    future = pl.DataFrame(rows_of(dataset.where(held)), names, orient="row").unique().with_columns(held=True)
    marked = log.with_columns(second=pl.col("timestamp").dt.epoch("s")).join(future, names, "left")
    changes = {name: pl.col(name).shuffle(seed=0) for name in ("product_id", *mixed)}
    changes["timestamp"] = pl.col("timestamp").dt.offset_by("30d")
    changed = (pl.when("held").then(change).otherwise(name) for name, change in changes.items())
    return marked.with_columns(changed).drop("held", "second")


def assert_same_lists(real, altered):
    ours, theirs = real.score(), altered.score()
    assert not ours.pairs.equals(theirs.pairs)
    both = ours.lists.join(theirs.lists, ["customer_id", "rank"])
    assert len(both) > 500
    assert both["product_id", "score"].rows() == both["product_id_right", "score_right"].rows()


@pytest.mark.parametrize("split", ["time", "customer"])
def test_rewriting_the_test_slice_changes_no_trial_and_no_list(small_shop, dataset, split):
    recipe = {"trials": 3, "holdout": {"split": split}, "prefilter": {"min_customers": 20, "since": "2023-02-01"}}
    real = study(dataset, **recipe)
    altered = study(dataset_of(rewritten(small_shop[0], dataset, real.slices.test.held), small_shop[1]), **recipe)
    assert outcomes(altered.trials) == outcomes(real.trials) != []
    assert_same_lists(real, altered)


@pytest.mark.parametrize("split", SPLITS)
def test_no_model_is_fitted_on_a_pair_that_it_is_scored_on(dataset, fits, split):
    pairs = study(dataset, tune=False, holdout={"split": split}).score().pairs
    ((*_, seen),) = fits
    assert len(pairs) > 100
    assert not set(pairs["customer_id", "product_id"].rows()) & {row[:2] for row in rows_of(seen)}


def test_a_prefilter_counts_customers_before_the_cut_only(small_shop, fits):
    start = datetime(2015, 1, 1, tzinfo=UTC)
    days = (small_shop[0]["timestamp"].max().replace(tzinfo=UTC) - start).days
    craze = log_of(("c0", "craze", days - 100), *((f"c{n}", "craze", days) for n in range(1, 50)))
    log = pl.concat([small_shop[0], pl.DataFrame(craze).cast({"timestamp": pl.Datetime("us")})], how="diagonal")
    filtered = study(dataset_of(log), tune=False, prefilter={"min_customers": 10})
    filtered.score(), filtered.fit()
    assert ["craze" in {row[1] for row in rows_of(data)} for *_, data in fits] == [False, True]


def test_a_prefilter_changes_the_model_and_not_what_it_is_judged_on(dataset):
    plain, filtered = (study(dataset, tune=False, prefilter=f).score() for f in ({}, {"since": "2023-11-01"}))
    assert plain.pairs["customer_id", "product_id"].equals(filtered.pairs["customer_id", "product_id"])
    assert not plain.lists.equals(filtered.lists)


def test_a_replay_fits_before_every_step_of_both_slices(dataset, fits):
    study(dataset, grid={"factors": [4]}, holdout={"replay": 3}).score()
    sizes = [len(data.histories.events) for *_, data in fits]
    assert sizes == pytest.approx(np.arange(13_500, 15_000, 250), abs=15)


def test_too_little_data_fits_the_defaults_without_a_score():
    tiny = dataset_of(log_of(("ann", "a", 0), ("bob", "b", 1), ("ann", "b", 2)))
    assert (study(tiny).trials, study(tiny).evaluate(), study(tiny).tune()["iterations"]) == ([], None, 2)
    with pytest.raises(InvalidInput, match="30 customers"):
        study(tiny, grid={"factors": [1, 2]}).tune()


@pytest.mark.parametrize("variant", VARIANTS)
def test_no_model_learns_from_the_products_times_orders_or_contexts_of_the_test_slice(variant):
    (log, catalogue), (model, settings) = furnished_shop(), VARIANTS[variant]
    real = study(dataset_of(log, catalogue), model=model, settings=settings, tune=False, holdout={"share": 0.2})
    other = rewritten(log, real.dataset, real.slices.test.held, "order_id", "context")
    assert_same_lists(real, Study(real.recipe, lambda: dataset_of(other, catalogue), {}))
