import pytest

from endcap.errors import Cancelled
from endcap.training.job import Job, Run
from endcap.training.recipe import Recipe
from tests.support import contents, events

RECIPE = Recipe(model="als", trials=6)


def test_running_a_job_again_changes_nothing_and_repeats_no_work(shop_store):
    job, activities = Job.new(shop_store, RECIPE, "main"), set()
    Run(shop_store, job).publish()
    before = contents(shop_store.url)
    for step in ("tune", "evaluate", "fit", "judge", "publish"):
        getattr(Run(shop_store, job, lambda activity, done: activities.add(activity)), step)()
    assert (contents(shop_store.url), activities) == (before, {"publishing"})


def test_an_interrupted_job_resumes_its_search(shop_store):
    def stop_halfway(activity, done):
        if activity == "tuning" and done > 0.5:
            raise Cancelled

    job, resumed = Job.new(shop_store, RECIPE, "main"), []
    with pytest.raises(Cancelled):
        Run(shop_store, job, stop_halfway).publish()
    assert shop_store.versions.all() == []
    Run(shop_store, job, lambda activity, done: resumed.append(done) if activity == "tuning" else None).publish()
    assert min(resumed) >= 0.5
    assert shop_store.promoted("main").version == job.id


def test_an_import_while_a_job_reads_does_not_reach_it(shop_store):
    def import_more(activity, done):
        shop_store.lake.import_events(events({"customer_id": f"late {activity}", "product_id": "late"}))

    job = Job.new(shop_store, Recipe(model="popular"), "main")
    manifest = Run(shop_store, job, import_more).fit()
    assert (manifest.events, manifest.products) == (15_000, 400)
    assert shop_store.lake.counts().events > 15_000


def test_a_job_sees_the_lake_as_it_was_when_it_was_submitted(shop_store):
    job = Job.new(shop_store, Recipe(model="als", tune=False), "main")
    shop_store.lake.import_events(events({"customer_id": "late", "product_id": "late"}))
    manifest = Run(shop_store, job).fit()
    assert (manifest.events, manifest.products) == (15_000, 400)


def trained(store, alias="main", **changes):
    """The manifest, and whether there was a search."""
    job, activities = Job.new(store, RECIPE.model_copy(update={"trials": 2, **changes}), alias), set()
    Run(store, job, lambda activity, done: activities.add(activity)).publish()
    return store.promoted(alias), "tuning" in activities


def arrive(store, count):
    store.lake.import_events(events(*({"customer_id": f"{count}-{n}", "product_id": "p1"} for n in range(count))))


def test_retraining_reuses_the_tuned_settings_and_still_evaluates(shop_store):
    first, searched = trained(shop_store)
    assert searched
    for count in (1, 2):
        arrive(shop_store, count)
        again, searched = trained(shop_store)
        assert (searched, again.settings, again.tuning.version) == (False, first.settings, first.version)
        assert again.evaluation is not None


def test_a_job_is_accepted_without_reading_the_events_which_may_fit_only_on_spark(shop_store, monkeypatch):
    first, _ = trained(shop_store)
    monkeypatch.delattr(type(shop_store.lake), "events")
    assert Job.new(shop_store, Recipe(**first.recipe), "main").reused == first.tuning


@pytest.mark.parametrize(
    ("count", "changes"),
    [(1, {"retune": True}), (1, {"settings": {"factors": 8}}), (1, {"alias": "other"}), (15_001, {})],
)
def test_it_searches_again_when_asked_or_when_the_recipe_or_the_amount_of_data_changes(shop_store, count, changes):
    trained(shop_store)
    arrive(shop_store, count)
    manifest, searched = trained(shop_store, **changes)
    assert (searched, manifest.tuning.version) == (True, manifest.version)
