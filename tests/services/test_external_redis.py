"""The services on a Redis that they did not start."""

import asyncio
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from endcap import Event, Recipe
from endcap.data.ids import digest_of
from endcap.errors import NotReady, Unavailable
from endcap.store import live
from endcap.store.customer_rows import Reader
from endcap.store.stream import EventStream
from endcap.v1.trainer_pb2 import JOB_STATE_SUCCEEDED
from tests import traces
from tests.access import certificates
from tests.redis_servers import PASSWORD, redis_servers
from tests.services.running import ids, running
from tests.support import events, publish, until

pytestmark = pytest.mark.slow
KEYS = live.Keys("default")


@pytest.fixture
def servers(tmp_path):
    with redis_servers(tmp_path) as servers:
        yield servers


def test_tls_checks_the_server_and_the_server_checks_the_password(servers, tmp_path):
    url = servers.single()
    assert EventStream(live.connect(url), KEYS).append(events({"customer_id": "c", "product_id": "p"})) == 1
    stranger = certificates.authority(tmp_path / "stranger")
    for wrong, cause in (
        (url.replace(f"ca_file={servers.tls}", f"ca_file={stranger}"), "certificate verify failed"),
        (url.replace("/password", "/sentinel-password"), "password"),
    ):
        with pytest.raises(Unavailable, match=cause):
            EventStream(live.connect(wrong), KEYS).check()


@pytest.mark.cluster
@pytest.mark.parametrize("kind", ["sentinel", "cluster"])
def test_a_failover_loses_no_acknowledged_event(servers, shop_store, kind):
    url = getattr(servers, kind)()
    host = url.partition("//")[2].partition(",")[0]
    password = "sentinel-password" if kind == "sentinel" else "password"
    with pytest.raises(NotReady, match=rf"rediss\+{kind}://"):
        EventStream(live.connect(f"rediss://{host}?{servers.query.removesuffix('password')}{password}"), KEYS).check()

    publish(shop_store, factors=8)
    broker = {"broker_url": servers.single()} if kind == "cluster" else {}
    # Nothing is drained, so only Redis has the events when its primary dies.
    with (
        running(shop_store, shards=1, redis_url=url, drain_seconds=3600, **broker) as deployment,
        deployment.client() as client,
        live.connect(url) as redis,
    ):
        acknowledged, enough = [], 10**9

        def write():
            while len(acknowledged) < enough:
                batch = [f"new{len(acknowledged) + n}" for n in range(20)]
                with suppress(Unavailable):
                    client.write_events(Event(customer_id=name, product_id="p1", event_id=name) for name in batch)
                    acknowledged.extend(batch)

        client.track("", "p2", visitor_id="phone")
        with ThreadPoolExecutor(1) as pool:
            try:
                writing = pool.submit(write)
                until(lambda: len(acknowledged) > 100)
                servers.kill(lost := live.primaries(redis)[0].info()["tcp_port"])
                if kind == "cluster":  # its successor needs a replica of its own before it may acknowledge
                    until(lambda: "Failover election won" in servers.logs())
                    servers.processes[lost].start()
                enough = len(acknowledged) + 100
                writing.result(timeout=90)
            finally:
                enough = 0

        client.track("new0", "p3", visitor_id="phone")
        until(lambda: not client.recommend("new0").degraded)
        assert {"p1", "p2", "p3"}.isdisjoint(ids(client.recommend("new0", n=400)))
        EventStream(live.connect(url), KEYS).catch_up(shop_store.lake)
        stored = shop_store.lake.events().filter(product_id="p1").collect()["event_id"].drop_nulls()
        assert sorted(stored) == sorted(acknowledged)

        assert traces.in_files(servers.folder, "phone")
        assert not client.forget("new0").warnings
        dead = {str(lost)} if kind == "sentinel" else set()
        assert {name.partition("/")[0] for name in traces.in_files(servers.folder, "phone")} <= dead
        assert "p1" in ids(client.recommend("new0", n=400))

        *_, job = client.watch(client.submit(Recipe(model="popular", no_tune=True), alias="other"))
        assert job.state == JOB_STATE_SUCCEEDED


@pytest.mark.cluster
@pytest.mark.parametrize("kind", ["sentinel", "cluster"])
def test_readers_and_writers_leave_a_primary_that_has_frozen(servers, kind):
    url = getattr(servers, kind)()
    stream = EventStream(redis := live.connect(url, timeout=1), KEYS, replicas=1)
    stream.append(events({"customer_id": "c", "product_id": "p1"}))
    holder = next(server for server in live.primaries(redis) if server.keys("*:recent:*"))
    frozen = servers.processes[holder.info()["tcp_port"]].child

    async def read_while_frozen(reader):
        while True:
            with suppress(Unavailable, TimeoutError):
                return await asyncio.wait_for(reader.read("v1", "c"), 0.25)  # as impatient as a router
            await asyncio.sleep(0.1)

    def reached():
        with suppress(Unavailable):
            return stream.backlog()[0] == 1

    async def scenario():
        async with live.connect_async(url) as client, asyncio.timeout(150):
            before = await (reader := Reader(client, KEYS)).read("v1", "c")
            frozen.send_signal(signal.SIGSTOP)
            after = await read_while_frozen(reader)
            await asyncio.to_thread(until, reached)
            frozen.send_signal(signal.SIGCONT)  # or closing the client would wait for its goodbye
        return before, after

    before, after = asyncio.run(scenario())
    assert before.recent == after.recent is not None


@pytest.mark.cluster
def test_writes_follow_a_slot_that_has_moved(servers):
    stream = EventStream(redis := live.connect(servers.cluster()), KEYS, replicas=1)
    stream.append(events({"customer_id": "c", "product_id": "p1"}))
    key = KEYS.recent(digest_of("customer_id", "c"))
    source, target = sorted(live.primaries(redis), key=lambda server: not server.keys("*:recent:*"))[:2]
    slot, names = redis.keyslot(key), [server.cluster("MYID") for server in (source, target)]
    target.cluster("SETSLOT", slot, "IMPORTING", names[0])
    source.cluster("SETSLOT", slot, "MIGRATING", names[1])
    source.migrate("127.0.0.1", target.info()["tcp_port"], source.keys(), 0, 10_000, auth=PASSWORD)
    for server in (target, source):
        server.cluster("SETSLOT", slot, "NODE", names[1])
    assert stream.append(events(*({"customer_id": "c", "product_id": product} for product in ("p1", "p2")))) == 1
    assert (stream.backlog()[0], target.exists(key)) == (2, 1)
