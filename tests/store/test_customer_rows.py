import asyncio

import pytest

from endcap.errors import Unavailable
from endcap.store import customer_rows, live
from endcap.store.customer_rows import Loader, Reader

KEYS = live.Keys("shop")


@pytest.fixture
def read(redis_server):
    async def ask(version, customer, replacement=None):
        async with live.connect_async(redis_server[0]) as client:
            if replacement:
                await Reader(client, KEYS).replace(version, customer, replacement)
            return (await Reader(client, KEYS).read(version, customer))[:2]

    return lambda *arguments: asyncio.run(ask(*arguments))


def test_an_unknown_customer_is_told_from_a_version_that_is_not_loaded(redis, read):
    assert Loader(redis, KEYS).ensure("v1", [{"a": b"1"}, {"b": b"2"}])
    assert [read("v1", "b"), read("v1", "c"), read("v2", "b")] == [(True, b"2"), (True, None), (False, None)]


def test_rows_are_loaded_again_before_recent_events_can_expire(redis, read, monkeypatch):
    Loader(redis, KEYS).ensure("v1", [{"a": b"1"}])
    Loader(redis, KEYS).ensure("v1", [{"a": b"2"}])
    assert read("v1", "a") == (True, b"1")
    monkeypatch.setattr(customer_rows, "_RELOAD_SECONDS", -1)
    Loader(redis, KEYS).ensure("v1", [{"a": b"3"}])
    assert read("v1", "a") == (True, b"3")


def test_only_one_process_loads_a_version_at_a_time(redis):
    def buckets():
        assert not Loader(redis, KEYS).ensure("v1", [{"a": b"other"}])
        yield {"a": b"1"}

    assert Loader(redis, KEYS).ensure("v1", buckets())


def test_a_load_that_redis_loses_midway_is_not_taken_for_whole(redis, read):
    def buckets():
        yield {"a": b"1"}
        redis.flushall()
        yield {"b": b"2"}

    with pytest.raises(Unavailable):
        Loader(redis, KEYS).ensure("v1", buckets())
    assert read("v1", "a") == (False, None)


def test_a_late_refresh_does_not_bring_a_dropped_version_back(redis, read):
    Loader(redis, KEYS).ensure("v1", [{"a": b"1"}])
    assert read("v1", "a", b"fresh") == (True, b"fresh")
    Loader(redis, KEYS).keep_only([])
    assert (read("v1", "a", b"late"), redis.keys()) == ((False, None), [])


def test_a_load_that_is_stopped_midway_leaves_no_rows_behind(redis):
    def buckets():
        loader.keep_only(())
        yield {"a": b"1"}

    loader = Loader(redis, KEYS)
    with pytest.raises(Unavailable):
        loader.ensure("v1", buckets())
    loader.keep_only(())
    assert redis.keys("*customers*") == []
