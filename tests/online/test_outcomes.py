"""Served lists joined to events, against answers worked out by hand."""

from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from endcap import defaults
from endcap.data.products import as_products
from endcap.online import hit_rates, outcomes, results
from endcap.online.settings import Online
from endcap.store.experiments import Experiment, Variant
from endcap.store.served import TEXTS
from tests.support import dataset_of, endcap, events

START = datetime.now(UTC) - timedelta(days=30)
VARIANTS = [Variant(name=name, alias="main", placement="for-you", percent=50) for name in ("control", "new")]
TRIAL = Experiment(name="trial", placement="for-you", variants=VARIANTS, started_at=START)


def at(minute):
    return START + timedelta(minutes=minute)


def serve(store, *lists):
    usual = {"time": at(10), "products": ["a", "b"], "alias": "main", "version": "v1", "variant": "new"}
    schema = {"time": pl.Datetime("us", "UTC"), "products": pl.List(pl.String), **dict.fromkeys(TEXTS, pl.String)}
    store.served.add(
        pl.LazyFrame([usual | {"experiment": "trial"} | each for each in lists], schema), store.lake.forgotten
    )


def happen(store, *rows):
    usual = {"customer_id": "ann", "product_id": "a", "timestamp": at(20), "price": 10.0}
    store.lake.add_live_events(events(*(usual | row for row in rows)))


def measured(store, experiment=TRIAL):
    return outcomes.of_customers(store, experiment).select(*results.METRICS).rows()


CLICK = {"type": "click", "attribution_token": "t1", "timestamp": at(15)}


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([{"type": "view"}], (0, 0, 0, 0)),
        ([CLICK, CLICK | {"product_id": "b"}], (0.5, 0, 0, 0)),
        ([CLICK | {"product_id": "unlisted"}, CLICK | {"attribution_token": "unknown"}], (0, 0, 0, 0)),
        ([{"attribution_token": "t1", "quantity": 3}], (0.5, 1, 30, 30)),
        ([CLICK, {}], (0.5, 1, 10, 10)),
        ([CLICK, {"timestamp": at(12)}, {"product_id": "b"}], (0.5, 0, 0, 20)),
        ([{"timestamp": at(5)}, {"customer_id": "bob"}], (0, 0, 0, 0)),
        ([{"customer_id": None, "order_id": "o", "attribution_token": "t2", "price": None}], (0.5, 1, 7, 7)),
    ],
    ids=["organic", "two clicks", "foreign", "token", "click first", "not led", "before or other", "guest, list price"],
)
def test_what_counts_for_a_customer(store, rows, expected):
    store.lake.update_products(as_products(pl.DataFrame({"product_id": ["a"], "price": [7.0]})))
    serve(store, {"customer_id": "ann", "token": "t1"}, {"customer_id": "ann", "token": "t2"})
    happen(store, {"customer_id": "other", "type": "view"}, *rows)
    assert measured(store) == [expected]


def test_an_imported_order_keeps_the_credit_of_the_live_purchase_that_it_supersedes(store):
    serve(store, {"visitor_id": "v", "token": "t1"})
    happen(store, {"order_id": "o", "attribution_token": "t1"})
    store.lake.import_events(events({"order_id": "o", "product_id": "a", "timestamp": at(0), "price": 8.0}))
    assert measured(store) == [(1, 1, 8, 8)]


def test_a_visitor_who_signs_in_to_pay_still_converts(store):
    serve(store, {"visitor_id": "v", "token": "t1"})
    happen(store, CLICK | {"customer_id": None, "visitor_id": "v"}, {"visitor_id": "v"})
    assert measured(store) == [(1, 1, 10, 10)]


def test_a_list_that_a_router_sent_twice_counts_once(store):
    for _ in range(2):
        serve(store, {"customer_id": "ann", "token": "t1"})
    happen(store, CLICK)
    assert measured(store) == [(1, 0, 0, 0)]


def test_nothing_counts_after_the_end(store):
    serve(store, {"customer_id": "ann", "token": "t1"}, {"customer_id": "bob", "token": "t2", "time": at(19)})
    happen(store, CLICK, {})
    assert measured(store, TRIAL.model_copy(update={"ended_at": at(18)})) == [(1, 0, 0, 0)]


def test_an_experiment_with_no_lists_has_empty_results(store):
    found = results.of(store, TRIAL)
    assert ([each.customers for each in found.variants], found.skewed) == ([0, 0], False)


def test_old_lists_expire_but_not_those_of_a_running_experiment_and_results_stay(store):
    over = store.experiments.start(TRIAL.model_copy(update={"name": "over", "state": "stopped", "ended_at": at(30)}))
    store.experiments.start(TRIAL)
    batches = {"running": {}, "over": {"experiment": "over"}, "old": {"experiment": None}}
    batches["fresh"] = {"experiment": None, "time": datetime.now(UTC)}
    serve(store, *({"customer_id": "ann", "token": token} | fields for token, fields in batches.items()))
    before = results.of(store, over)
    results.expire(store, keep_days=14)
    assert set(store.served.table.rows().collect()["token"]) == {"running", "fresh"}
    assert (results.of(store, over), before.variants[1].customers) == (before, 1)


def test_forgetting_a_customer_erases_their_lists_and_those_still_on_the_way(store):
    serve(
        store,
        {"customer_id": "annabel", "visitor_id": "her-phone"},
        {"visitor_id": "her-phone"},
        {"customer_id": "bob"},
    )
    happen(store, {})
    assert endcap("forget", "--customer", "annabel", "--data", store.url).code == 0
    serve(store, {"customer_id": "annabel"})
    files = pl.read_parquet(f"{store.url}/default/served/lists/*.parquet")
    assert files.select("customer_id", "visitor_id").rows() == [("bob", None)]


def test_the_hit_rate_is_over_people_who_took_something_in_time(store):
    store.promotions.change("main", lambda before: before.to("v1"))
    people = ("hit", "miss", "idle", "late", "early")
    serve(store, *({"customer_id": name, "token": name} for name in people))
    serve(store, {"customer_id": "old", "token": "old", "version": "v0"})
    serve(store, {"customer_id": "hit", "token": "unripe", "time": at(90)})
    happen(
        store,
        {"customer_id": "old"},
        {"customer_id": "hit"},
        {"customer_id": "hit", "product_id": "z", "timestamp": at(91)},
    )
    happen(store, {"customer_id": "miss", "product_id": "z"}, {"customer_id": "miss", "timestamp": at(50)})
    happen(store, {"customer_id": "late", "timestamp": at(50)}, {"customer_id": "early", "timestamp": at(5)})
    rate = hit_rates.measure(store, Online(), at(100))["main"]
    assert (rate.recent, rate.customers, rate.earlier, rate.fell(0.1)) == (0.5, 2, 1, False)


def test_a_click_on_a_recommendation_weighs_as_any_click_until_it_has_a_weight_of_its_own():
    click = {"customer_id": "c", "type": "click"}
    log = [click | {"product_id": "a"}, click | {"product_id": "b", "attribution_token": "t"}]
    for extra, expected in (({}, [0.2, 0.2]), ({"recommended_click": 0.05}, [0.2, 0.05])):
        weights = dataset_of(log, weights=defaults.WEIGHTS | extra).histories.events["weight"]
        assert weights.tolist() == pytest.approx(expected)
