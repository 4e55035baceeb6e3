import numpy as np
import pytest

from endcap import limits
from endcap.data.activity import ACTIVITY
from endcap.errors import NotReady, Unavailable
from endcap.store import stream as module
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
        redis.delete(*redis.keys("*:seen:*"))
    assert store.lake.counts().events == 5


def test_a_customers_recent_events_are_bounded_and_every_key_has_the_tenant(stream, redis):
    rows = batch(limits.RECENT_LENGTH + 10, customers=1)
    stream.append(rows)
    (key,) = redis.keys("*:recent:c0")
    assert np.frombuffer(redis.get(key), ACTIVITY)["key"].tolist() == rows["key"][10:].to_list()
    assert redis.ttl(key) > 0
    assert len({name[: name.index(b"}")] for name in redis.scan_iter()}) == 1  # one hash tag
    assert key.startswith(b"shop:{")


def test_no_acknowledgement_without_the_configured_replicas_even_on_a_retry(redis, monkeypatch):
    monkeypatch.setattr(module, "_SYNC_MILLISECONDS", 50)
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
