"""What callers see while a part is down."""

import sys
from contextlib import contextmanager

import pytest

from endcap import Event
from endcap.cli.processes import Process, stop
from endcap.errors import Unavailable
from endcap.store import live as redis_live
from endcap.store.published import Published
from endcap.v1.recommender_pb2 import LEVEL_TRENDING
from tests.services.running import exported, failed_or_degraded, ids, kill, live, load
from tests.support import endcap, publish, until

pytestmark = pytest.mark.slow
CUSTOMERS = [f"c{number}" for number in range(20)]


@contextmanager
def down(deployment, *names):
    for name in names:
        kill(deployment.processes[name])
    try:
        yield
    finally:
        for name in names:
            deployment.processes[name].start()
        deployment.wait_until_ready(120)
        with deployment.client() as client:
            until(lambda: not client.recommend("c1").degraded)


@contextmanager
def more_shards(deployment, *slices):
    environment = {"ENDCAP_PARAM_SERVER": deployment.members["param-server"].address}
    serve = [sys.executable, "-m", "endcap", "serve", "shard"]
    shards = [Process([*serve, f"--index={index}", f"--count={count}"], environment) for index, count in slices]
    try:
        with deployment.client() as client:
            until(lambda: sum(bool(shard.versions) for shard in client.status().shards) == 3 + len(slices))
        yield
    finally:
        stop(shards)


def test_a_dead_shard_gives_the_best_of_the_rest_marked_degraded(deployment, client, served_store, tmp_path):
    (listed := tmp_path / "customers.txt").write_text("c1\n'c2\n")
    router = deployment.members["router"].address
    products = Published(served_store, served_store.promoted("main")).model.head.encoding.products
    lost = set(products.names.gather(products.shard(1, 3)))
    whole = ids(client.recommend("c1", n=100))
    with down(deployment, "shard-1"):
        response = client.recommend("c1")
        export = endcap("export", "--server", router, "--customers", listed, "--out", tmp_path / "lists.csv", "--json")
    assert (response.degraded, response.fallback) == (True, False)
    assert (export.json["degraded"], "2 of the lists are degraded" in export.err) == (2, True)
    assert "1 of the lists are not personal" in export.err
    assert ids(response) == [product for product in whole if product not in lost][:10] != whole[:10]
    assert ids(client.recommend("c1")) == whole[:10]


def test_with_no_shard_at_all_what_trends_still_leaves_out_purchases(deployment, client, small_shop):
    bought = set(small_shop[0].filter(customer_id="c1")["product_id"])
    trending = ids(client.recommend(n=200, placement="trending"))
    with down(deployment, "shard-0", "shard-1", "shard-2"):
        response = client.recommend("c1", n=50)
    assert (response.degraded, response.fallback) == (True, True)
    assert response.level == LEVEL_TRENDING
    assert ids(response) == [product for product in trending if product not in bought][:50] != trending[:50]


def test_losing_one_of_two_replicas_goes_unnoticed(deployment, client):
    with more_shards(deployment, (0, 3)), load(client, CUSTOMERS) as outcomes:
        until(lambda: len(outcomes) > 500)
        with down(deployment, "shard-0"):
            pass
    assert not failed_or_degraded(outcomes)


def test_changing_the_number_of_shards_changes_no_list(deployment, client, served_store):
    with more_shards(deployment, (0, 2), (1, 2)), load(client, CUSTOMERS) as outcomes:
        old = [deployment.processes[f"shard-{index}"] for index in range(3)]
        stop(old)
        seen = len(outcomes)
        until(lambda: len(outcomes) > seen + 100)
        for process in old:
            process.start()
        deployment.wait_until_ready(120)
    expected = exported(served_store, CUSTOMERS)
    assert not failed_or_degraded(outcomes)
    assert all(ids(response) == expected[customer] for customer, response in outcomes)


def test_a_shard_that_restarts_after_the_old_versions_files_are_gone_loads_the_current_one(
    deployment, client, served_store
):
    old = publish(served_store, factors=16)
    live(client, old)
    live(client, new := publish(served_store, factors=24))
    files = served_store.versions.location / old
    files.delete(files.names())
    until(lambda: all(shard.versions == [new] for shard in client.status().shards))
    with down(deployment, "shard-1"):
        pass
    assert (client.recommend("c1").model_version, client.status().shards[1].versions) == (new, [new])


def test_serving_outlives_the_parameter_server(deployment, client, served_store):
    with load(client, CUSTOMERS) as outcomes:
        with down(deployment, "param-server"):
            version = publish(served_store, factors=8)
        until(lambda: getattr(outcomes[-1][1], "model_version", None) == version)
    assert not failed_or_degraded(outcomes)


def test_without_redis_readers_get_a_degraded_list_and_writers_an_error_worth_retrying(deployment, client):
    before = ids(client.recommend("c3"))
    with down(deployment, "redis"):
        response = client.recommend("c3")
        with pytest.raises(Unavailable, match="Redis"):
            client.track("c3", "p1")
    assert (ids(response), response.degraded) == (before, True)


def test_acknowledged_events_survive_killing_ingest_and_redis(deployment, client, served_store):
    batch = [Event(customer_id=f"crash{number % 7}", product_id="p1") for number in range(3_000)]
    assert client.write_events(batch) == 3_000
    with down(deployment, "ingest", "redis"):
        pass
    with deployment.client() as fresh:
        assert fresh.write_events(batch) == 0
    until(lambda: client.status().undrained_events == 0)
    assert client.status().events == 15_000 + 3_000


def test_a_wiped_redis_refills_from_the_store(deployment, served_store):
    with deployment.client() as client, redis_live.connect(deployment.redis_url) as redis:
        client.track("c7", first := ids(client.recommend("c7"))[0])
        before = ids(client.recommend("c7"))
        until(lambda: client.status().undrained_events == 0)
        redis.flushall()
        until(lambda: len(redis.keys("default:*:customers:*")) >= redis_live.PARTITIONS)
        until(lambda: first not in ids(client.recommend("c7")))
        assert ids(client.recommend("c7")) == before


def test_events_survive_a_publication_and_a_rollback(deployment, served_store):
    with deployment.client() as client:
        client.track("c8", bought := ids(client.recommend("c8"))[0])
        until(lambda: client.status().undrained_events == 0)
        live(client, publish(served_store))
        assert bought not in ids(client.recommend("c8", n=1000))
        live(client, client.roll_back())
        assert bought not in ids(client.recommend("c8", n=1000))
