"""The gate, the hold of a rollback, and the reports of runs."""

import numpy as np
import pytest

from endcap import models
from endcap.data.events import as_events
from endcap.store import buckets
from endcap.training.job import Job, Run
from endcap.training.recipe import Recipe
from tests.support import endcap, events, publish

ALS = {"model": "als", "settings": {"factors": 16}, "trials": 2}
QUICK = Recipe(model="popular", tune=False)


def train(store, **recipe):
    """The run's report."""
    Run(store, Job.new(store, Recipe(**recipe), "main")).publish()
    return store.runs.last("main")


def assert_refused(store, naming, **recipe):
    live, report = store.promoted("main").version, train(store, **recipe)
    assert (report.outcome, store.promoted("main").version) == ("refused", live)
    assert naming in report.verdict.reason
    listed = endcap("models", "list", "--data", store.url).out
    assert any(report.job_id in line and naming in line for line in listed.splitlines())
    return report


def test_a_random_model_is_refused_and_can_be_promoted_by_hand(shop_store):
    publish(shop_store, model="popular")
    refused = assert_refused(shop_store, "worse than best sellers", model="random")
    shop_store.promote(refused.job_id, "main")
    assert shop_store.promoted("main").model == "random"


def test_the_advice_to_overrule_a_refusal_promotes_it_under_its_own_alias(shop_store):
    main, data = publish(shop_store, model="popular"), ("--data", shop_store.url)
    advice = endcap("train", "--model", "random", "--alias", "trial", *data).err.partition("To overrule: endcap")[2]
    assert endcap(*advice.split(), *data).code == 0
    assert (shop_store.promoted("main").version, shop_store.promoted("trial").model) == (main, "random")


@pytest.mark.parametrize("tune", [True, False])
def test_a_model_trained_after_most_of_the_data_went_missing_is_refused(store, small_shop, tune):
    store.lake.import_events(as_events(small_shop[0][:5_000]))
    store.lake.import_events(as_events(small_shop[0][5_000:]), "most")
    publish(store)
    store.lake.undo("most")
    assert_refused(store, "data has gone missing", **ALS, tune=tune)


def test_a_model_whose_lists_have_collapsed_is_refused_without_a_hold_out(shop_store):
    publish(shop_store)
    assert_refused(shop_store, "its lists cover", model="als", settings={"factors": 1}, tune=False)


def test_coverage_does_not_depend_on_how_the_customers_are_filed(shop_store, monkeypatch):
    publish(shop_store)
    monkeypatch.setattr(buckets, "_EVENTS_PER_BUCKET", 30)  # as on Spark, where each block has its own
    assert train(shop_store, **ALS, tune=False).outcome == "published"


def test_a_model_that_is_worse_than_the_live_recipe_is_refused_and_a_better_one_passes(shop_store):
    publish(shop_store, model="popular")
    better = train(shop_store, **ALS)
    assert "better than the live version's recipe" in better.verdict.reason
    assert better.manifest.rival.ndcg == pytest.approx(better.manifest.evaluation.best_sellers.ndcg)
    worse = assert_refused(shop_store, "worse than the live version's recipe", model="popular")
    assert worse.manifest.rival.ndcg == pytest.approx(better.manifest.evaluation.scores.ndcg)


def test_the_verdict_says_if_the_live_recipe_could_not_compete(shop_store):
    newest = shop_store.lake.events().collect()["timestamp"].quantile(0.99, "lower")
    train(shop_store, model="popular", tune=False, prefilter={"since": newest})
    assert "the live version's recipe could not be fitted" in train(shop_store, **ALS).verdict.reason
    assert "live version" not in train(shop_store, **ALS).verdict.reason


def test_retraining_the_live_recipe_fits_no_rival(shop_store, monkeypatch):
    train(shop_store, **ALS)
    shop_store.lake.import_events(events({"customer_id": "new", "product_id": "p1"}))
    fitted, fit = [], models.fit
    monkeypatch.setattr(models, "fit", lambda name, *rest: fitted.append(name) or fit(name, *rest))
    assert train(shop_store, **ALS).outcome == "published"
    assert fitted == ["als", "popular", "als"]


def test_a_damaged_live_version_does_not_keep_its_successor_out(shop_store):
    (shop_store.versions.location / publish(shop_store)).write("head/head.json", b"{}")
    assert train(shop_store, **ALS, tune=False).outcome == "published"


def test_parameters_that_are_not_finite_are_refused(shop_store, monkeypatch):
    def diverged(*arguments):
        model = fit(*arguments)
        model.shapes["als"].vectors[3, 0] = np.nan
        return model

    publish(shop_store, model="popular")
    fit = models.fit
    monkeypatch.setattr(models, "fit", diverged)
    assert_refused(shop_store, "not finite", **ALS, tune=False)


def test_a_rollback_holds_against_retraining_and_against_jobs_that_were_under_way(shop_store):
    def outcome(job):
        return Run(shop_store, job).publish()

    good, _ = (publish(shop_store, model="popular") for _ in range(2))
    under_way = Job.new(shop_store, QUICK, "main")
    assert "release" in endcap("models", "rollback", "--data", shop_store.url).out
    assert [outcome(under_way), outcome(Job.new(shop_store, QUICK, "main", "schedule"))] == ["held", "held"]
    assert endcap("models", "release", "--data", shop_store.url, "--json").json["model_version"] == good
    assert outcome(Job.new(shop_store, QUICK, "main", "schedule")) == "published"
    shop_store.roll_back("main")
    assert outcome(Job.new(shop_store, QUICK, "main")) == "published"
    assert shop_store.promotions.of("main").held_since is None


def test_a_retraining_that_was_under_way_leaves_a_later_choice_in_place(shop_store):
    first = publish(shop_store, model="popular")
    for choose in (lambda: publish(shop_store, model="popular"), lambda: shop_store.promote(first, "main")):
        under_way = Job.new(shop_store, QUICK, "main", "schedule")
        choose()
        chosen = shop_store.promoted("main").version
        assert (Run(shop_store, under_way).publish(), shop_store.promoted("main").version) == ("held", chosen)


def test_reports_outlive_their_versions(shop_store):
    first = train(shop_store, **ALS)
    later = [publish(shop_store, model="popular") for _ in range(2)]
    shop_store.prune(keep=1)
    assert not shop_store.versions.find(first.job_id)
    runs = endcap("models", "history", "--data", shop_store.url, "--json").json["runs"]
    assert [run["job_id"] for run in runs] == [*later[::-1], first.job_id]
    assert runs[-1]["result"]["evaluation"]["scores"]["ndcg"] == first.manifest.evaluation.scores.ndcg
    assert runs[-1]["result"]["events"] == 15_000
