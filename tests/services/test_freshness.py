"""What one caller changes reaches every shard and router, and outlasts publications and restarts."""

import os
from urllib.request import urlopen

import polars as pl
import pytest
from grpc import StatusCode

from endcap import Event, Product
from endcap.cli import private_redis
from endcap.ranking.placements import KINDS
from endcap.runtime import channels
from endcap.store.store import Store
from endcap.v1.parameters_pb2 import GetChangesRequest, NotifyRequest
from endcap.v1.parameters_pb2_grpc import ParameterServiceStub
from tests import servers
from tests.services.running import exported, failed_or_degraded, ids, kill, live, load, running, status
from tests.support import endcap, filled, publish, until
from tests.test_docs import example, run_script

pytestmark = pytest.mark.slow
CUSTOMERS = [f"c{number}" for number in range(30)]


@pytest.fixture(scope="module")
def served_store(tmp_path_factory, small_shop):
    store = filled(Store(str(tmp_path_factory.mktemp("store"))), *small_shop)
    publish(store, model="hybrid", blend="fixed")
    return store


@pytest.fixture(scope="module")
def deployment(served_store):
    with running(served_store, shards=2) as deployment:
        yield deployment


def kettle(product_id):
    return Product(product_id=product_id, title="Kettle of aisle3", category="Floor 0 > Aisle 3", price=4)


def served_as_exported(client, store):
    expected = exported(store, CUSTOMERS)
    return all(ids(client.recommend(customer)) == expected[customer] for customer in CUSTOMERS)


def lag(member, gauge="endcap_live_lag_seconds"):
    lines = urlopen(f"http://127.0.0.1:{member.metrics_port}").read().decode().splitlines()
    return next(float(line.split()[-1]) for line in lines if line.startswith(gauge))


def anywhere(client, product_id):
    pages = (client.recommend("c1", 400, placement=kind, product_ids=["p10"]) for kind in KINDS)
    return any(product_id in ids(page) for page in pages)


def test_stock_and_price_reach_the_shards(client):
    first = ids(client.recommend("c2"))[0]
    client.write_products([Product(product_id=first, available=False)])
    until(lambda: first not in ids(client.recommend("c2", n=400)))
    client.write_products([Product(product_id=first, available=True, price=1234)])
    until(lambda: ids(client.recommend("c2", filter={"min_price": 1000})) == [first])


def test_one_customers_events_reach_the_others(client):
    assert "p398" not in ids(client.recommend(placement="bought-together", product_ids=["p399"], n=3))
    pairs = ((number, product) for number in range(30) for product in ("p398", "p399"))
    client.write_events(Event(customer_id=f"s{n}", product_id=product, order_id=f"new{n}") for n, product in pairs)
    until(lambda: set(ids(client.recommend(placement="trending", n=2))) == {"p398", "p399"})
    until(lambda: ids(client.recommend(placement="bought-together", product_ids=["p399"]))[0] == "p398")


def test_a_product_added_after_training_is_recommended_and_its_events_count(client, served_store):
    with load(client, CUSTOMERS, threads=1) as outcomes:
        for number in range(5):
            client.write_products([kettle(f"kettle{9 - number}")])
            client.track(f"c{number}", f"kettle{9 - number}")
        until(lambda: any("kettle5" in ids(client.recommend(customer)) for customer in CUSTOMERS))
    assert not failed_or_degraded(outcomes)
    assert "kettle5" not in ids(client.recommend("c4", n=1000))
    assert "kettle6" in ids(client.recommend(placement="similar", product_ids=["kettle5"]))
    until(lambda: served_as_exported(client, served_store))


def test_all_of_it_survives_a_publication_a_rollback_and_restarts(deployment, client, served_store):
    assert anywhere(client, "p0")
    client.write_products([Product(product_id="p0", hidden=True), kettle("survivor")])
    client.write_events(Event(customer_id=f"crowd{number}", product_id="p397") for number in range(100))
    until(lambda: not client.status().undrained_events and not anywhere(client, "p0"))

    def check():
        assert not anywhere(client, "p0")
        until(lambda: ids(client.recommend(placement="trending"))[0] == "p397")
        until(lambda: served_as_exported(client, served_store))
        assert "survivor" in pl.Series([each for listed in exported(served_store).values() for each in listed])

    first = served_store.promoted("main").version
    live(client, publish(served_store, factors=8))
    check()
    assert client.roll_back() == first
    live(client, first)
    check()
    members = deployment.members
    kill(members["param-server"].process)
    until(lambda: min(lag(members["router"]), lag(members["shard-1"])) > 1)
    assert not anywhere(client, "p0")
    kill(members["shard-0"].process)  # so that it starts afresh, while the other shard and the router carry on
    for name in ("param-server", "shard-0"):
        members[name].process.start()
    deployment.wait_until_ready(120)
    until(lambda: max(lag(members["router"]), lag(members["param-server"], "endcap_feed_lag_seconds")) < 1)
    until(lambda: not client.recommend("c1").degraded)
    check()


def test_the_command_line_changes_products_through_ingest_or_the_store(deployment, client, served_store):
    for where in (["--server", deployment.members["ingest"].address], ["--data", served_store.url]):
        name = f"mug{where[0]}"
        assert endcap(
            "products", "set", name, "--price", 7777, "--tag", "a,b", "--tag", "c", *where, "--json"
        ).json == {"changed": 1}
        until(lambda name=name: ids(client.recommend("c1", filter={"min_price": 7000})) == [name])
        assert endcap("products", "hide", name, *where).out == "Changed 1 of 1.\n"
        until(lambda: not client.recommend("c1", filter={"min_price": 7000}).products)
        (shown,) = endcap("products", "show", name, *where, "--json").json["products"]
        assert shown == {"product_id": name, "price": 7777, "hidden": True, "tags": {"values": ["a,b", "c"]}}
        assert "has no 'nothing'" in endcap("products", "show", "nothing", *where).err
        assert endcap("products", "set", name, "--price", "nan", *where).code == 2


def test_the_examples_run(deployment, client, capsys):
    port = int(deployment.members["ingest"].address.rpartition(":")[2]) - 1
    assert "Teapot of aisle3" in run_script(example("docs/freshness.md", "sh"), port)
    exec(example("docs/freshness.md", "python"), {"port": port})
    assert capsys.readouterr().out == "19.0\n"
    asked = {"product_ids": ["teapot", "p13", "p23", "p33", "p43"]}
    until(lambda: set(ids(client.recommend(filter=asked))) == {"teapot", "p33"})


def test_the_parameter_server_refuses_what_it_cannot_read(deployment):
    with channels.channel(deployment.members["param-server"].address) as channel:
        with status(StatusCode.INVALID_ARGUMENT, "events"):
            ParameterServiceStub(channel).Notify(NotifyRequest(events=b"not Parquet"))
        with status(StatusCode.NOT_FOUND):
            list(ParameterServiceStub(channel).GetChanges(GetChangesRequest(version="other")))


def test_the_catalogue_is_live_on_s3_and_without_redis(small_shop, monkeypatch):
    with servers.s3("shop") as variables:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            monkeypatch.delenv(name)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(private_redis, "program", lambda: None)
        publish(store := filled(Store("s3://shop/live"), *small_shop), factors=8)
        with running(store, shards=1) as deployment, deployment.client() as client:
            assert not deployment.redis_url
            first = ids(client.recommend("c1"))[0]
            client.write_products([Product(product_id=first, hidden=True), kettle("kettle")])
            until(lambda: first not in ids(client.recommend("c1")))
            until(lambda: "kettle" in ids(client.recommend(placement="similar", product_ids=["p3"], n=50)))
