"""Starting, stopping and promoting from the command line, and what a request then gets."""

import asyncio
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest

from endcap.errors import Unavailable
from endcap.runtime.settings import load
from endcap.runtime.splitter import Splitter
from endcap.v1.recommender_pb2 import RecommendRequest, RecommendResponse
from endcap_model_server import served
from tests.support import endcap, events, publish


@pytest.fixture(autouse=True)
def _two_models(store):
    Path("endcap.toml").write_text(f'data = "{store.url}"\n[placements.pinned]\npin = {{ 1 = "last" }}')
    store.lake.import_events(events(*({"customer_id": name, "product_id": name} for name in ("first", "last"))))
    for alias in ("main", "other"):
        publish(store, alias, "popular")


def start(name, *variants):
    return endcap("experiments", "start", name, *(f"--variant={each}" for each in variants), "--json")


def splitter(store, aliases=("main", "other")):
    return Splitter(load().placements, store.experiments.in_effect(), aliases)


def dealt(store, count=4_000):
    split = splitter(store)
    return [split.request(RecommendRequest(customer_id=f"c{number}")).variant[1] for number in range(count)]


def test_customers_keep_their_variant_in_the_shares_asked_and_are_dealt_afresh_for_the_next(store):
    start("one", "a,alias=other,percent=10", "b, placement=pinned")
    first = dealt(store)
    assert Counter(first) == pytest.approx({"control": 1_800, "a": 400, "b": 1_800}, abs=90)
    assert dealt(store) == first
    endcap("experiments", "stop", "one")
    start("two", "b")
    assert Counter(zip(first, dealt(store), strict=True))["a", "b"] == pytest.approx(200, abs=45)


def test_who_is_left_out(store):
    start("one", "a,alias=other,percent=99.9")
    assert splitter(store).request(RecommendRequest(visitor_id="v")).variant == ("one", "a")
    for fields in ({}, {"customer_id": "c", "alias": "main"}, {"customer_id": "c", "placement": "trending"}):
        request = splitter(store).request(RecommendRequest(**fields))
        assert (request.alias, request.variant) == ("main", None)
    loading = splitter(store, ["main"]).request(RecommendRequest(visitor_id="v"))
    assert (loading.alias, loading.variant) == ("main", None)


def test_a_promoted_rule_set_serves_everyone_and_is_the_next_control_until_it_is_stopped():
    def top():
        listed = endcap("recommend", "--json").json
        assert listed["placement"] == "for-you"
        return listed["products"][0]["product_id"]

    start("one", "pins,placement=pinned")
    assert top() == "first"
    assert "100% pins" in endcap("experiments", "promote", "one", "pins").out
    assert (top(), "promoted on for-you" in endcap("status").out) == ("last", True)
    assert [each["placement"] for each in start("two", "a,alias=other").json["variants"]] == ["pinned"] * 2
    assert "two is running" in endcap("experiments", "promote", "one", "control").err
    endcap("experiments", "stop", "two")
    assert top() == "last"
    endcap("experiments", "stop", "one")
    assert top() == "first"
    assert "too early" in endcap("experiments", "watch", "one").out


@pytest.mark.parametrize(
    ("variants", "naming"),
    [
        (["a,alias=absent"], "only as: main, other"),
        (["a,placement=absent"], "no placement"),
        (["a,placement=similar"], "cannot stand in"),
        (["a,percent=100"], "add up to 100"),
        (["a,percent=nan"], "add up to 100"),
        (["a,percent=-5"], "add up to 100"),
        (["a,percent=half"], "--variant takes"),
        (["a,model=als"], "--variant takes"),
        (["alias=other"], "--variant takes"),
        (["control"], "beside the control"),
        (["a", "a"], "its own name"),
        (["../a"], "lowercase"),
    ],
)
def test_a_mistake_is_named_and_starts_nothing(store, variants, naming):
    assert naming in start("one", *variants).err
    assert store.experiments.all() == []


def test_a_placement_has_one_experiment_at_a_time_and_a_name_is_used_once():
    start("one", "a")
    assert "one is running on for-you" in start("two", "a").err
    assert "only: control, a" in endcap("experiments", "promote", "one", "b").err
    endcap("experiments", "stop", "one")
    assert "choose another name" in start("one", "a").err
    assert "no experiment" in endcap("experiments", "show", "two").err


def test_a_router_samples_other_lists_and_keeps_a_bounded_number_while_it_cannot_send(store, monkeypatch):
    async def log_served(request, timeout):
        if down:
            raise Unavailable("down")
        sent.extend(request.lists)

    def serve(count, **fields):
        for _ in range(count):
            log.add(split.request(RecommendRequest(customer_id="c", **fields)), RecommendResponse())

    start("one", "a")
    monkeypatch.setattr(served, "BATCH_BYTES", 5_000)
    monkeypatch.setattr(served.time, "monotonic", lambda: 1.0)
    log, split, sent, down = served.Served(load(), SimpleNamespace(LogServed=log_served)), splitter(store), [], True
    serve(100, placement="trending")
    for _ in range(5):
        serve(1_000)
        with pytest.raises(Unavailable):
            asyncio.run(log.send())
    down = False
    asyncio.run(log.send())
    assert sum(not each.experiment for each in sent) == 5
    assert 9_000 < sum(each.ByteSize() for each in sent) < 10_200
