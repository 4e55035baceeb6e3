"""Simulated shoppers, through the real services."""

import urllib.request
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from prometheus_client.parser import text_string_to_metric_families

from endcap import Event, Variant
from endcap.data.events import as_events
from endcap.store.store import Store
from endcap.training.job import Job, Run
from endcap.training.recipe import Recipe
from tests.services.running import ids, kill, running
from tests.support import endcap, publish, until

pytestmark = pytest.mark.slow
CUSTOMERS, TASTES, LIKED = 400, 20, 10
PRODUCTS = np.array([f"p{number}" for number in range(TASTES * LIKED)])
BEFORE, AFTER = PRODUCTS.reshape(TASTES, LIKED), PRODUCTS.reshape(LIKED, TASTES).T
"""Each taste's products. The change cuts across the old tastes, so no folding in can follow it."""
random = np.random.default_rng(0)


def orders(tastes, end):
    """Four products that each customer likes, bought within a day."""
    return [
        {"customer_id": f"c{number}", "product_id": product, "timestamp": end - timedelta(random.random())}
        for number in range(CUSTOMERS)
        for product in random.choice(tastes[number % TASTES], 4, replace=False).tolist()
    ]


@pytest.fixture(scope="module")
def served_store(tmp_path_factory):
    store, long_ago = Store(str(tmp_path_factory.mktemp("store"))), datetime.now(UTC) - timedelta(days=200)
    store.lake.import_events(as_events(pl.DataFrame(orders(BEFORE, long_ago))))
    settings = {"factors": 20, "half_life_days": None, "window_days": 100, "regularization": 5, "alpha": 5}
    assert Run(store, Job.new(store, Recipe(model="als", settings=settings, trials=2), "main")).publish() == "published"
    publish(store, "plain", "popular")
    return store


@pytest.fixture(scope="module")
def deployment(served_store):
    online = {"sample_per_second": 1_000, "hit_seconds": 1, "recent_seconds": 8}
    weights = {"view": 0, "click": 0}  # weeks pass in seconds here, so browsing in the old taste cannot fade
    watchful = {"check_seconds": 0.3, "online": online, "retraining": {"main": {"drift": 0.4}}}
    with running(served_store, shards=1, weights=weights, **watchful) as deployment:
        yield deployment


def visit(client, tastes, taking="view", buying=False):
    """Everyone sees a list, may click and buy what they like in it, and takes two things that they like."""
    events = []
    for number in range(CUSTOMERS):
        listed, liked = client.recommend(customer := f"c{number}"), tastes[number % TASTES].tolist()
        who = {"customer_id": customer, "timestamp": datetime.now(UTC), "price": 5}
        wanted = random.choice(liked, 2, replace=False).tolist()
        events += [Event(**who, product_id=product, type=taking) for product in wanted]
        for product in [product for product in ids(listed) if product in liked and random.random() < 0.15][:1]:
            events.append(Event(**who, product_id=product, type="click", attribution_token=listed.attribution_token))
            if buying and random.random() < 0.5:
                events.append(Event(**who, product_id=product))
        if number % 50 == 49:
            client.write_events(events)
            events.clear()


def gauge(deployment, name, **labels):
    with urllib.request.urlopen(f"http://127.0.0.1:{deployment.members['evaluator'].metrics_port}/metrics") as page:
        samples = [s for family in text_string_to_metric_families(page.read().decode()) for s in family.samples]
    return next((s.value for s in samples if s.name == name and labels.items() <= s.labels.items()), None)


def test_a_planted_lift_is_found_and_its_variant_is_promoted(deployment, client, served_store):
    def versions():
        return {client.recommend(f"c{number}").model_version for number in range(30)}

    def found():
        results = client.experiment("smart")[1]
        return all(measure.low > 0 for measure in results.variants[1].measures) and results

    live = served_store.promotions.current()
    client.start_experiment("smart", [Variant(name="control", alias="plain"), Variant(name="als")])
    until(lambda: versions() == {live["main"], live["plain"]})
    for _ in range(2):
        visit(client, BEFORE, buying=True)
    results = until(found)
    assert (sum(variant.customers for variant in results.variants), results.skewed) == (CUSTOMERS, False)
    until(lambda: (gauge(deployment, "endcap_experiment_gain", metric="revenue", bound="low") or 0) > 0)
    evaluator = ("--server", deployment.members["evaluator"].address)
    assert endcap("experiments", "show", "smart", *evaluator).out.count("better") == 4
    assert endcap("experiments", "promote", "smart", "control", *evaluator).code == 0
    until(lambda: versions() == {live["plain"]})
    assert client.stop_experiment("smart").state == client.experiments()[0].state == "stopped"
    until(lambda: versions() == {live["main"]})


def quality(client, tastes, alias="main"):
    """The share of the first five products that are to their customer's taste."""
    lists = (ids(client.recommend(f"c{number}", 5, alias)) for number in range(100))
    return np.mean([np.isin(listed, tastes[number % TASTES]).mean() for number, listed in enumerate(lists)])


def test_a_change_of_taste_triggers_a_retrain_that_restores_quality(deployment, client, served_store):
    def retrained():
        visit(client, AFTER, "cart")
        return next((run for run in client.runs() if (run.cause, run.outcome) == ("drift", "published")), None)

    client.promote(first := served_store.promoted("main").version, "stale")
    before = quality(client, BEFORE)
    until(lambda: visit(client, BEFORE) or gauge(deployment, "endcap_hit_rate", alias="main", period="recent"))
    assert [run.cause for run in client.runs()] == ["request"]
    client.write_events(Event(**order) for order in orders(AFTER, datetime.now(UTC)))
    assert "better than best sellers" in until(retrained, 180).result.verdict.reason
    until(lambda: client.recommend("c1").model_version != first)
    after, stale = quality(client, AFTER), quality(client, AFTER, "stale")
    print(f"{before=} {after=} {stale=}")
    assert after > 0.8 * before > 2 * stale


def test_status_shows_what_is_live_its_quality_the_lag_and_each_shard(deployment, client, served_store):
    for where in (("--server", deployment.members["router"].address), ("--data", served_store.url)):
        until(lambda where=where: "ready at 127.0.0.1" in endcap("status", *where).out)
        shown = endcap("status", *where).out
        assert f"{served_store.promoted('main').version}: als, trained " in shown
        assert all(part in shown for part in ("NDCG@10 0.", "ingest lag", "events only in Redis"))
    until(lambda: "live hit rate" in endcap("status", "--data", served_store.url).out or visit(client, AFTER))
    assert gauge(deployment, "endcap_model_ndcg", alias="main") > gauge(deployment, "endcap_model_best_sellers_ndcg")
    assert 0 < gauge(deployment, "endcap_model_age_seconds", tenant="default", alias="plain") < 3_600
    kill(deployment.members["shard-0"].process)
    until(lambda: "DOWN" in endcap("status", "--data", served_store.url).out)
