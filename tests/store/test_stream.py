import numpy as np
import pytest

from endcap import limits
from endcap.data.activity import ACTIVITY
from endcap.errors import NotReady, Overloaded, Unavailable
from endcap.store import recents, scripts
from endcap.store.live import Keys
from endcap.store.stream import EventStream
from tests.support import events


@pytest.fixture
def stream(redis):
    return EventStream(redis, Keys("shop"))


def batch(count, customers=7):
    return events(*({"customer_id": f"c{i % customers}", "product_id": "p", "event_id": f"e{i}"} for i in range(count)))


def test_draining_moves_everything_and_leaves_no_backlog(stream, store):
    assert stream.append(batch(50)) == 50
    assert stream.backlog()[0] == 50
    assert [stream.drain(store.lake), stream.drain(store.lake)] == [50, 0]
    assert (stream.backlog(), store.lake.counts().events) == ((0, 0), 50)


def test_a_crash_between_the_lake_and_the_trim_doubles_nothing(stream, store, monkeypatch):
    stream.append(batch(20))
    add = store.lake.add_live_events
    with monkeypatch.context() as patched:
        patched.setattr(store.lake, "add_live_events", lambda rows: add(rows) / 0)
        with pytest.raises(ZeroDivisionError):
            stream.drain(store.lake)
    assert (stream.drain(store.lake), store.lake.counts().events) == (20, 20)


def test_events_that_arrive_during_a_drain_are_kept(stream, store, monkeypatch):
    stream.append(batch(20))
    add = store.lake.add_live_events
    monkeypatch.setattr(store.lake, "add_live_events", lambda rows: (add(rows), stream.append(batch(30))))
    stream.drain(store.lake)
    assert stream.backlog()[0] == 10


def test_the_lake_drops_a_repeat_that_redis_has_forgotten(stream, store, redis):
    for _ in range(2):
        assert stream.append(batch(5)) == 5
        stream.drain(store.lake)
        redis.delete(*redis.keys("*:seen"))
    assert store.lake.counts().events == 5


def test_a_customers_recent_events_are_bounded_and_every_key_has_the_tenant(stream, redis):
    rows = batch(limits.RECENT_LENGTH + 10, customers=1)
    stream.append(rows)
    (key,) = redis.keys("*:recent:*")
    assert np.frombuffer(redis.get(key), ACTIVITY)["key"].tolist() == rows["key"][10:].to_list()
    assert (redis.ttl(key) > 0, redis.memory_usage(key) < 100_000) == (True, True)
    assert len({name[: name.index(b"}")] for name in redis.scan_iter()}) == 1  # one hash tag
    assert key.startswith(b"shop:{")


def test_a_full_stream_refuses_writes_until_it_is_drained(redis, store):
    stream = EventStream(redis, Keys("shop"), capacity=160)
    assert stream.append(batch(10, customers=1)) == 10
    with pytest.raises(Overloaded, match="again later"):
        stream.append(batch(15, customers=1))
    assert stream.drain(store.lake) == 10
    assert stream.append(batch(15, customers=1)) == 5


def test_a_full_redis_refuses_writes_and_can_still_be_drained(stream, redis, store):
    stream.append(batch(10))
    redis.config_set("maxmemory", 1)
    with pytest.raises(Overloaded, match="maxmemory"):
        stream.append(batch(15))
    stream.catch_up(store.lake)
    assert (stream.backlog()[0], store.lake.counts().events) == (0, 10)


def test_the_memory_of_repeats_is_bounded_in_number_and_in_time(redis, monkeypatch):
    monkeypatch.setattr(limits, "SEEN_EVENTS", 160)
    stream = EventStream(redis, Keys("shop"), repeat_window=60)
    stream.append(batch(50, customers=1))
    (seen,) = redis.keys("*:seen")
    assert (redis.zcard(seen), 0 < redis.ttl(seen) <= 60) == (10, True)
    redis.zadd(seen, dict.fromkeys(redis.zrange(seen, 0, -1), redis.time()[0] - 100))
    stream.append(batch(1))
    assert redis.zcard(seen) == 1


def test_older_events_from_the_lake_do_not_push_out_newer_ones(stream, redis, store):
    stream.append(live := events({"customer_id": "c", "product_id": "p", "timestamp": "2025-01-01"}))
    old = [{"customer_id": "c", "product_id": f"p{n}", "timestamp": "2024-01-01"} for n in range(limits.RECENT_LENGTH)]
    store.lake.import_events(events(*old))
    for _ in range(2):
        recents.add(redis, Keys("shop"), store.lake.rows())
    kept = np.frombuffer(redis.get(*redis.keys("*:recent:*")), ACTIVITY)["key"]
    assert (len(set(kept)), len(kept), kept[-1]) == (limits.RECENT_LENGTH, limits.RECENT_LENGTH, live["key"][0])


def test_no_acknowledgement_without_the_configured_replicas_even_on_a_retry(redis, monkeypatch):
    monkeypatch.setattr(scripts, "_SYNC_MILLISECONDS", 50)
    for _ in range(2):
        with pytest.raises(Unavailable, match="replicas"):
            EventStream(redis, Keys("shop"), replicas=1).append(batch(1))


@pytest.mark.parametrize(("name", "value"), [("appendonly", "no"), ("maxmemory-policy", "allkeys-lru")])
def test_a_redis_that_could_lose_events_is_refused(stream, redis, name, value):
    stream.check()
    redis.config_set(name, value)
    with pytest.raises(NotReady, match=name):
        stream.check()


def test_a_redis_too_old_to_confirm_a_write_must_sync_every_write(stream, redis, monkeypatch):
    info = redis.info() | {"redis_version": "7.0.15"}
    monkeypatch.setattr(redis, "info", lambda: info)
    stream.check()
    assert stream.append(batch(3)) == 3
    assert "cmdstat_waitaof" not in redis.execute_command("INFO", "commandstats")
    redis.config_set("appendfsync", "everysec")
    with pytest.raises(NotReady, match="cannot confirm"):
        stream.check()
