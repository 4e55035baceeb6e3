import asyncio
from pathlib import Path

import polars as pl
import pytest

import endcap as api
from endcap.cli import private_redis
from endcap.data.ids import digest_of
from endcap.errors import InvalidInput, Unavailable
from endcap.runtime.settings import Settings
from endcap.store import buckets, erasure, live, recents
from endcap.store.customer_rows import Loader, Reader
from endcap.store.live_erasure import LiveErasure
from endcap.store.location import Location
from endcap.store.published import Published
from endcap.store.store import Store
from endcap.store.stream import EventStream
from endcap.store.table import SMALL_FILES
from endcap.training.job import Job, Run
from endcap.training.recipe import Recipe
from tests import traces
from tests.support import endcap, events, publish

# They sort last, so that they would show in a file's statistics.
ZOE, PHONE, SHARED = "zoe@example.org", "zoes-phone", "zoes-family-laptop"
HERS = (ZOE, PHONE, SHARED)
KEYS = live.Keys("default")


def event(day, customer=None, visitor=None, **fields):
    when = f"2020-01-{day:02}"
    return {"customer_id": customer, "visitor_id": visitor, "product_id": f"p{day}", "timestamp": when, **fields}


def log():
    hers = [event(1, visitor=PHONE), event(2, ZOE, PHONE), event(3, ZOE, SHARED), event(4, ZOE)]
    return events(*hers, event(5, "brother", SHARED), event(6, visitor="stranger"))


def exported(store):
    return set(pl.concat(Published(store, store.promoted("main")).recommendations(None, 1))["customer_id"])


@pytest.fixture
def trained(shop_store):
    shop_store.lake.import_events(log())
    publish(shop_store, factors=8)
    return shop_store


def test_no_trace_is_left_in_any_snapshot_or_version_and_others_keep_theirs(trained):
    for day in range(7, 8 + SMALL_FILES):
        trained.lake.add_live_events(events(event(day, ZOE), event(day, "c1")))
    trained.lake.compact()
    trained.lake.import_events(events(event(28, ZOE), event(28, "c2")), "undone")
    Run(trained, Job.new(trained, Recipe(model="als", settings={"factors": 8}, trials=2), "tuned")).publish()
    trained.lake.undo("undone")
    everyone, others = exported(trained), trained.lake.events().filter(pl.col("customer_id").ne_missing(ZOE)).collect()
    assert len(traces.in_files(trained.url, ZOE)) > SMALL_FILES

    assert endcap("forget", "--customer", ZOE, "--data", trained.url, "--json").json == {"events": 21, "warnings": []}
    assert traces.in_files(trained.url, *HERS) == set()
    kept = others.with_columns(pl.col("visitor_id").replace(SHARED, None)).sort("key")
    assert trained.lake.events().collect().sort("key").equals(kept)
    assert exported(trained) == everyone - {ZOE}
    trained.versions.verify(trained.promoted("tuned"))
    assert api.forget(ZOE, data=trained.url).events == 0


def test_no_import_replay_new_event_or_rollback_brings_them_back(trained):
    publish(trained, factors=8)
    api.forget([ZOE], data=trained.url)
    assert trained.lake.import_events(log()) == trained.lake.add_live_events(log()) == 0
    assert trained.lake.add_live_events(events(event(9, ZOE), event(9, visitor=PHONE), event(9, "c1", SHARED))) == 1
    trained.roll_back("main")
    assert (traces.in_files(trained.url, *HERS), ZOE in exported(trained)) == (set(), False)


@pytest.mark.parametrize(("model", "moment"), [("als", "saving"), ("context", "fitting")])
def test_a_job_under_way_ends_well_and_leaves_them_out(trained, model, moment):
    trained.lake.import_events(events(event(9, ZOE, context='{"device": "phone"}')))
    waiting = [ZOE]

    def progress(activity, done):
        if activity.startswith(moment) and waiting:
            api.forget(waiting.pop(), data=trained.url)

    assert Run(trained, Job.new(trained, Recipe(model=model, tune=False), "next"), progress).publish() == "published"
    assert (waiting, traces.in_files(trained.url, *HERS)) == ([], set())


@pytest.mark.parametrize("known", [True, False])
def test_an_import_under_way_starts_over_without_them(trained, monkeypatch, known):
    who, waiting, screened = ZOE if known else "zoltan", [True], trained.lake.forgotten.screened

    def overtaken(rows):
        passed = screened(rows)
        if waiting and waiting.pop():
            api.forget(who, data=trained.url)
        return passed

    monkeypatch.setattr(trained.lake.forgotten, "screened", overtaken)
    assert trained.lake.import_events(events(event(9, who), event(9, "c1"))) == 1
    assert traces.in_files(trained.url, who) == set()


@pytest.mark.parametrize(("owner", "step"), [(erasure, "finish"), (Location, "delete"), (buckets, "scrub")])
def test_after_a_crash_readers_honour_the_tombstone_and_anybody_can_finish(trained, monkeypatch, owner, step):
    with monkeypatch.context() as patched:
        patched.setattr(owner, step, lambda *arguments: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            api.forget(ZOE, data=trained.url)
    store = Store(trained.url)
    left = traces.in_files(store.url, ZOE)
    assert left
    assert not [name for name in left if "forgotten" in name]
    assert ZOE not in exported(store) | set(store.lake.events().collect()["customer_id"])
    erasure.finish(store, None)
    assert traces.in_files(store.url, *HERS) == set()


def test_files_of_rejected_rows_lose_theirs(store):
    good = "".join(f"c{number},p1,1\n" for number in range(9))
    Path("orders.csv").write_text(f"customer_id,product_id,quantity\n{good}{ZOE},p2,many\nc1,,7\n{ZOE},p3,1,2\n7,,1\n")
    for _ in range(2):
        assert endcap("import", "events", "orders.csv", "--rejects", "bad.csv", "--data", store.url).code == 0
        if not store.lake.forgotten.tombstones().commit:
            assert Path("bad.csv").read_text().count(ZOE) == 2
            api.forget([ZOE, "7"], data=store.url)
        assert pl.read_csv("bad.csv")["customer_id"].to_list() == ["c1"]


def test_a_private_redis_that_is_not_running_is_cleaned_too(trained):
    folder = private_redis.folder_of(Settings(data=trained.url))
    with private_redis.private_redis(private_redis.program(), folder) as (url, _):
        undrained = events(event(8, visitor="zoes-tablet"), event(9, ZOE, "zoes-tablet"), event(9, "c1"))
        EventStream(live.connect(url), KEYS).append(undrained)
    assert traces.in_files(folder, ZOE)
    before = trained.lake.counts().events
    assert api.forget(ZOE, data=trained.url).events == 6
    assert (traces.in_files(trained.url, *HERS, "zoes-tablet"), trained.lake.counts().events) == (set(), before - 3)


def test_writers_that_have_not_heard_yet_put_nothing_back_in_redis(trained, redis, redis_server, tmp_path):
    async def route():
        async with live.connect_async(redis_server[0]) as client:
            await Reader(client, KEYS).replace("v1", ZOE, b"her row")
            return await Reader(client, KEYS).read("v1", ZOE, "stranger")

    def write(version):
        Loader(redis, KEYS).ensure(version, [{ZOE: b"her row", "c1": b"his row"}])
        recents.add(redis, KEYS, log().lazy().with_columns(import_id=pl.lit("old")))
        stream.append(events(event(7, visitor="stranger"), event(8, visitor=PHONE), event(9, ZOE, event_id=version)))

    stream, digests = EventStream(redis, KEYS), (digest_of("customer_id", ZOE), digest_of("visitor_id", PHONE))
    write("v1")
    stream.append(events(event(10, ZOE, "zoes-tablet")))  # only Redis knows of this link
    assert len(traces.in_redis(redis, *HERS, *digests, "her row")) >= 5
    trained.lake.forgotten.add("customer_id", [ZOE])
    assert erasure.finish(trained, LiveErasure(trained, redis_server[0])) == []
    write("v2")
    assert asyncio.run(route()) == (True, None, None)
    left = traces.in_redis(redis, *HERS, *digests, digest_of("visitor_id", "zoes-tablet"), "her row")
    assert {key.rpartition(":")[2] for key in left} == {"forgotten"}
    assert traces.in_files(tmp_path, *HERS, "zoes-tablet") == set()
    assert len(traces.in_redis(redis, "his row")) == 2


def test_a_redis_that_will_not_rewrite_its_files_is_reported(trained, redis, redis_server):
    redis.execute_command("ACL", "SETUSER", "default", "-bgrewriteaof")
    (warning,) = erasure.forget(trained, LiveErasure(trained, redis_server[0]), [ZOE]).warnings
    assert "bgrewriteaof" in warning


def test_the_store_is_erased_while_redis_is_away(trained, tmp_path):
    with pytest.raises(Unavailable, match="Redis"):
        erasure.forget(trained, LiveErasure(trained, f"unix://{tmp_path}/nothing"), [ZOE])
    assert traces.in_files(trained.url, *HERS) == set()


def test_mistakes_are_named(trained):
    assert "no events in" in endcap("forget", "--customer", ZOE, "--data", "mistyped").err
    assert not Path("mistyped").exists()
    assert "check the id" in endcap("forget", "--customer", "nobody", "--data", trained.url).out
    for wrong in ([], [" "], ["x" * 257], ["c"] * 10_001):
        with pytest.raises(InvalidInput, match="customer_ids"):
            api.forget(wrong, data=trained.url)
