"""Redis and the lake must agree on whose an anonymous event is."""

import asyncio
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from endcap import limits
from endcap.data import visitors
from endcap.data.activity import ACTIVITY
from endcap.data.ids import hash_of
from endcap.store import live, timelines
from endcap.store.customer_rows import Reader
from endcap.store.stream import EventStream
from tests.support import endcap, events, publish

KEYS = live.Keys("shop")
START = datetime.now(UTC) - timedelta(hours=1)
NAMES = {hash_of(f"p{number}"): number for number in range(1000)}


def visit(number, customer=None, visitor="v"):
    """Product `number` is viewed that many microseconds after the start."""
    when = START + timedelta(microseconds=number)
    return {"customer_id": customer, "visitor_id": visitor, "product_id": f"p{number}", "timestamp": when}


def numbers(rows):
    return {int(product[1:]) for product in rows.collect()["product_id"]}


@pytest.fixture
def stream(redis):
    return EventStream(redis, KEYS)


@pytest.fixture
def history(redis_server):
    async def read(customer, visitor):
        async with live.connect_async(redis_server[0]) as client:
            found = await Reader(client, KEYS).read("v1", customer, visitor)
        return {NAMES[product] for product in np.frombuffer(found.recent or b"", ACTIVITY)["product"]}

    return lambda customer="", visitor="": asyncio.run(read(customer, visitor))


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from([None, None, "ann", "bob"]), min_size=1, max_size=10), st.integers(1, 4))
@example([None, "ann", None, "bob", None, "ann", None], 1)
def test_an_anonymous_event_belongs_to_the_next_who_signs_in(redis, stream, history, people, size):
    redis.flushall()
    expected = {"ann": set(), "bob": set(), None: set()}
    for number in range(len(people)):
        expected[next(filter(None, people[number:]), None)].add(number)
    rows = events(*(visit(number, customer) for number, customer in enumerate(people)))
    for batch in rows.iter_slices(size):
        stream.append(batch)
    assert {"ann": history("ann"), "bob": history("bob"), None: history(visitor="v")} == expected

    stored = rows.reverse().lazy().with_columns(commit=1)
    owned = visitors.attributed(stored, visitors.claims(stored))
    assert {who: numbers(owned.filter(pl.col("customer_id").eq_missing(who))) for who in expected} == expected
    assert numbers(visitors.unclaimed(stored, "v")) == expected[None]


def test_a_request_that_names_both_ids_is_a_sign_in_that_reaches_the_lake(stream, history, store):
    stream.append(events(visit(1), visit(2)))
    stream.drain(store.lake)
    before = store.lake.snapshot()
    assert [history("ann"), history("ann", "v"), history("ann")] == [set(), {1, 2}, {1, 2}]
    assert [history(visitor="v"), history("bob", "v"), history("ann", "v")] == [set(), set(), {1, 2}]
    assert stream.drain(store.lake) == 1
    assert store.lake.events().collect()["customer_id"].to_list() == ["ann", "ann"]
    assert numbers(store.lake.news(before.events).filter(customer_id="ann")) == {1, 2}
    assert store.lake.events(before).collect()["customer_id"].to_list() == [None, None]
    assert store.lake.arrivals(before.events).collect().is_empty()


def test_a_late_or_replayed_event_goes_to_its_own_customer(stream, history):
    stream.append(events(visit(1), visit(3, "ann"), visit(4), visit(5, "bob")))
    stream.append(events(visit(1), visit(2)))
    assert [history("ann"), history("bob"), history(visitor="v")] == [{1, 2, 3}, {4, 5}, set()]


def test_a_retry_that_is_stamped_anew_keeps_its_place_among_the_sign_ins(stream, history):
    def sent(number, at, customer=None):
        return visit(number, customer) | {"event_id": str(number), "timestamp": visit(at)["timestamp"]}

    stream.append(events(sent(1, 1), sent(2, 2, "ann"), sent(3, 3)))
    assert stream.append(events(sent(2, 4, "ann"), sent(1, 5))) == 0
    assert [history("ann"), history("bob", "v")] == [{1, 2}, {3}]


def test_nobody_gets_an_event_that_two_claim_at_one_instant(stream, history, store):
    stream.append(events(visit(1), visit(2, "ann"), visit(2, "bob"), visit(3, "ann"), visit(4, "bob")))
    stream.drain(store.lake)
    assert [history("ann"), history("bob"), history(visitor="v")] == [{2, 3}, {2, 4}, set()]
    assert numbers(store.lake.events().filter(pl.col("customer_id").is_null())) == {1}


def test_a_handover_that_was_cut_short_is_finished_for_the_right_customer(stream, history, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(timelines, "hand_over", lambda *arguments: None)
        stream.append(events(visit(1), visit(2, "ann")))
    assert [history(visitor="v"), history("bob", "v"), history("ann")] == [set(), set(), {1, 2}]


def test_a_visitors_memory_is_bounded(stream, redis, history):
    stream.append(events(*map(visit, range(500))))
    (key,) = redis.keys("*:visitor:*")
    assert history(visitor="v") == set(range(500 - limits.VISITOR_LENGTH, 500))
    assert (redis.memory_usage(key, samples=0) < 48_000, redis.ttl(key) > 0) == (True, True)
    stream.append(events(*(visit(number, "ann") for number in range(500, 1000))))
    assert redis.zcard(key) == 1


def test_redis_is_refilled_from_the_lake_and_an_undone_import_leaves_it(stream, redis, history, store):
    long_ago = visit(0, visitor="gone") | {"timestamp": START - timedelta(days=40)}
    store.lake.import_events(events(long_ago, visit(1), visit(2, "ann"), visit(3)))
    timelines.add(redis, KEYS, store.lake.rows())
    stream.append(events(visit(4)))
    assert [history("ann"), history(visitor="v"), history(visitor="gone")] == [{1}, {3, 4}, set()]
    timelines.drop_imported(redis, KEYS)
    assert history(visitor="v") == {4}


def test_exports_and_later_training_join_what_a_sign_in_claimed(shop_store):
    def listed(customer, visitor=""):
        asked = ("--customer", customer, "--visitor", visitor, "-n", 400, "--data", shop_store.url, "--json")
        return {product["product_id"] for product in endcap("recommend", *asked).json["products"]}

    def track(*arguments):
        assert endcap("track", "--visitor", "v", "--data", shop_store.url, *arguments).code == 0

    track("--product", "p1")
    publish(shop_store, factors=8)
    everything = listed("")
    assert everything - listed("", "v") == everything - listed("ann", "v") == {"p1"}
    track("--product", "p2", "--customer", "ann")
    for _ in range(2):
        assert endcap("export", "--out", "lists.csv", "-n", 400, "--data", shop_store.url).code == 0
        assert everything - set(pl.read_csv("lists.csv").filter(customer_id="ann")["product_id"]) == {"p1", "p2"}
        assert listed("", "v") == listed("bob", "v") == everything
        publish(shop_store, factors=8)
    assert "give --customer, --visitor" in endcap("track", "--product", "p1", "--data", shop_store.url).err
