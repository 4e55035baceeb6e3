"""What the next request makes of a customer's or a visitor's events, and forgetting them."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from endcap import limits
from endcap.cli.deployment import deployed
from endcap.data.activity import ACTIVITY
from endcap.data.histories import HISTORY
from endcap.ranking.customers import Customers
from endcap.runtime import channels
from endcap.runtime.settings import Settings
from endcap.store import live as redis_live
from endcap.store.customer_rows import Loader
from endcap.store.published import Published
from endcap.v1.parameters_pb2 import GetCustomerRequest
from endcap.v1.parameters_pb2_grpc import ParameterServiceStub
from endcap_model_server.lookup import with_recent
from tests import traces
from tests.services.running import exported, ids, live
from tests.support import endcap, events, publish, until
from tests.test_docs import example, five_free_ports

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def port():
    return five_free_ports()


@pytest.fixture(scope="module")
def deployment(served_store, port):
    settings = Settings(data=served_store.url, drain_seconds=0.2, deadline_seconds=8)
    with deployed(settings, port, shards=1) as deployment:
        deployment.wait_until_ready(120)
        yield deployment


@pytest.fixture
def redis(deployment):
    with redis_live.connect(deployment.redis_url) as redis:
        yield redis


@pytest.fixture
def owned(client):
    """The products that someone's lists leave out."""
    everything = set(ids(client.recommend(n=1000)))
    return lambda customer="", visitor="": everything - set(ids(client.recommend(customer, 1000, visitor_id=visitor)))


def drained(client):
    until(lambda: client.status().undrained_events == 0)


@pytest.mark.parametrize("customer", ["c3", "newcomer"])
def test_the_very_next_request_has_folded_the_event_in(client, served_store, customer):
    before = ids(client.recommend(customer))
    client.track(customer, before[0])
    after = client.recommend(customer)
    assert (before[0] in ids(after), after.fallback, ids(after)[:9] == before[1:]) == (False, False, False)
    drained(client)
    assert ids(after) == ids(client.recommend(customer)) == exported(served_store, [customer])[customer]


def test_a_return_undoes_a_purchase_from_before_or_after_the_training(client, owned, small_shop):
    client.track("returner", "p5", quantity=2)
    for left in ({"p5"}, set()):
        client.track("returner", "p5", "return")
        assert owned("returner") == left
    assert ids(client.recommend("returner")) == ids(client.recommend())
    bought = small_shop[0].filter(customer_id="c1")["product_id"]
    client.track("c1", bought[0], "return", quantity=1000)
    assert owned("c1") == set(bought) - {bought[0]}


def test_a_shared_device_keeps_its_customers_apart(deployment, client, served_store, owned):
    server = deployment.members["ingest"].address
    assert endcap("track", "--visitor", "tablet", "--product", "p1", "--server", server).code == 0
    anonymous = client.recommend(visitor_id="tablet")
    assert (owned(visitor="tablet"), anonymous.fallback) == ({"p1"}, False)
    assert ids(client.recommend("ann", visitor_id="tablet")) == ids(client.recommend("ann")) == ids(anonymous)
    client.track("ann", "p2", visitor_id="tablet")
    assert owned(visitor="tablet") == owned("bob", "tablet") == set()
    client.track("", "p3", visitor_id="tablet")
    client.track("bob", "p4", visitor_id="tablet")
    client.track("", "p5", visitor_id="tablet")
    expected = [{"p1", "p2"}, {"p3", "p4"}, {"p5"}]
    assert [owned("ann"), owned("bob"), owned(visitor="tablet")] == expected
    drained(client)
    assert exported(served_store, ["ann", "bob"]) == {name: ids(client.recommend(name)) for name in ("ann", "bob")}
    live(client, publish(served_store, factors=8))
    assert [owned("ann"), owned("bob"), owned(visitor="tablet")] == expected


def test_a_rollback_reaches_further_back_than_the_recent_events(client, served_store, redis, owned):
    old = served_store.promoted("main").version
    client.track("sleeper", "p9")
    drained(client)
    live(client, new := publish(served_store, factors=8))
    Loader(redis, redis_live.Keys("default")).keep_only([new])  # as after some seconds
    redis.delete(*redis.keys("*:recent:*"))  # as after 30 days
    assert owned("sleeper") == {"p9"}
    live(client, client.roll_back())
    assert (client.recommend().model_version, owned("sleeper")) == (old, {"p9"})


def test_a_cached_row_stops_growing(served_store):
    head = Published(served_store, served_store.promoted("main")).model.head
    most = limits.HISTORY_LENGTH + limits.RECENT_LENGTH
    records = np.zeros(most + 5, ACTIVITY)
    records["key"], records["product"] = range(len(records)), head.encoding.products.hashes[0]
    nobody = Customers.from_rows(head, [None]).histories
    assert len(with_recent(head, nobody, records.tobytes()).row_bytes(0)) == most * HISTORY.itemsize == 880_000


@pytest.mark.parametrize("way", ["server", "data", "interrupted"])
def test_forgetting_leaves_no_byte_in_a_running_deployment(deployment, client, served_store, redis, owned, way):
    customer, phone, tablet = (f"{way}-{name}" for name in ("zoe", "phone", "tablet"))
    served_store.lake.import_events(imported := events({"customer_id": customer, "product_id": "p1"}))
    live(client, version := publish(served_store, factors=8))
    client.track(customer, "p2", visitor_id=phone)
    client.track("", "p3", visitor_id=tablet)
    assert owned(customer, tablet) == {"p1", "p2", "p3"}
    traces.in_redis(redis)
    assert any("redis" in name for name in traces.in_files(served_store.url, customer))

    with channels.channel(deployment.members["param-server"].address) as channel:
        request, parameters = GetCustomerRequest(version=version, customer_id=customer), ParameterServiceStub(channel)
        assert parameters.GetCustomer(request).row
        if way == "interrupted":
            served_store.lake.forgotten.add("customer_id", [customer])
            until(lambda: not traces.in_files(served_store.url, customer, phone, tablet))
        else:
            where = deployment.members["ingest"].address if way == "server" else served_store.url
            assert endcap("forget", "--customer", customer, f"--{way}", where, "--json").json["events"] == 3
        assert traces.in_files(served_store.url, customer, phone, tablet) == set()
        until(lambda: not parameters.GetCustomer(request).row)

    served_store.lake.import_events(imported)
    client.track(customer, "p4", visitor_id=phone)
    client.track("", "p4", visitor_id=tablet)
    assert owned(customer, phone) == owned(visitor=tablet) == set()
    live(client, client.roll_back())
    assert owned(customer) == set()
    assert traces.in_files(served_store.url, customer, phone, tablet) == set()
    assert traces.in_redis(redis, customer, phone, tablet) == set()


def test_the_examples_run(deployment, port, owned, capsys):
    exec(example("docs/privacy.md", "python"), {"port": port})
    assert capsys.readouterr().out.endswith("\n1\n")
    assert owned("c17")
    script = example("docs/privacy.md", "sh").replace("50052", str(port + 1))
    subprocess.run(["sh", "-ec", script], check=True, env={"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin"})
    assert owned("c17") == owned("c18") == set()
