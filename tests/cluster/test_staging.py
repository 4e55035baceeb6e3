"""A closed release with external Redis and S3: it imports, trains on Spark, serves, is upgraded and is watched."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from itertools import cycle, islice

import pytest

from endcap import Event, Variant
from endcap.errors import Unauthenticated, Unavailable
from endcap.store.location import Location
from endcap.store.store import Store
from tests import servers
from tests.cluster.connections import forbidden, watched
from tests.cluster.prometheus import alert_queries, dashboard_queries, prometheus
from tests.cluster.release import TLS_NAME
from tests.cluster.running import PATIENCE, Running
from tests.redis_servers import PASSWORD, redis_servers
from tests.services.running import exported, ids, live, load
from tests.support import until

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(1500)]
CUSTOMERS = [f"c{number}" for number in range(20)]
STORE = "s3://shop/endcap"
TRAIN = ["endcap", "train", "--server=endcap-trainer:50053", "--model=als", "--set=factors=16"]


@pytest.fixture(scope="module")
def release(node, tmp_path_factory, small_shop):
    with ExitStack() as stack:
        aws = stack.enter_context(servers.s3("shop"))
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        for name in {*aws, *(name for name in os.environ if name.startswith("AWS_"))}:
            patch.setenv(name, aws[name]) if name in aws else patch.delenv(name)
        for name, table in zip(("orders", "catalogue"), small_shop, strict=True):
            Location("s3://shop").write(f"exports/{name}.csv", table.write_csv().encode())
        redis = stack.enter_context(redis_servers(tmp_path_factory.mktemp("redis")))
        release = Running(node, "staging", values(node.cluster, aws, redis))
        release.key = release.make_secrets(
            store={name: aws[name] for name in aws if "KEY" in name},
            redis={"password": PASSWORD, **{path.name: path.read_text() for path in redis.tls.iterdir()}},
        )
        release.redis = redis
        release.upgrade()
        release.measure = stack.enter_context(prometheus(release))
        release.connections = stack.enter_context(watched(release))
        release.run_now("endcap-import-orders")
        release.run_now("endcap-import-catalogue")
        release.execute(*TRAIN)
        with caller(release) as client:
            until(lambda: client.status().model_version, PATIENCE)
        yield release


def values(cluster, aws, redis):
    never = "0 0 29 2 *"
    return {
        "store": {"url": STORE, "env": {name: aws[name] for name in aws if "KEY" not in name}},
        "redis": {"url": redis.single().replace(str(redis.tls), "/etc/redis").replace(str(redis.folder), "/etc/redis")},
        "access": {"tls": {"mutual": True}},
        "imports": {
            "schedule": never,
            "sources": {
                "orders": {"kind": "events", "source": "s3://shop/exports/orders.csv"},
                "catalogue": {"kind": "products", "source": "s3://shop/exports/catalogue.csv"},
            },
        },
        "networkPolicy": {"clients": []},
        "settings": {
            "trials": 2,
            "deadline_seconds": 30,
            "check_seconds": 2,
            "placements": {"varied": {"max_per_category": 2}},
            "online": {"hit_seconds": 5},
            "spark": {"master": f"k8s://https://127.0.0.1:{cluster.port}", "block_events": 8_000},
        },
    }


@pytest.fixture(autouse=True)
def _logs(release):
    """pytest shows them if the test fails."""
    yield
    print(release.node.logs(release.namespace))


def caller(release, **options):
    return release.client(**{"key": release.key, "tls_dir": release.folder / "tls", "tls_name": TLS_NAME} | options)


@pytest.fixture
def client(release):
    with caller(release) as client:
        yield client


@contextmanager
def unharmed(client):
    """Ask for lists throughout: none may fail or change, as it would if a slice were left out."""
    expected = {customer: ids(client.recommend(customer)) for customer in CUSTOMERS}
    with load(client, CUSTOMERS, threads=1, limit=1_000_000) as outcomes:
        yield
        ended = len(outcomes)
        until(lambda: len(outcomes) > ended + 100)
    assert [outcome for _, outcome in outcomes if isinstance(outcome, Exception)] == []
    assert all(ids(response) == expected[customer] for customer, response in outcomes)


def test_the_helm_test_gets_a_list(release):
    assert Store(STORE).promoted("main").version in release.helm("test", "endcap", "--logs")


def test_a_caller_needs_a_key(release):
    with caller(release, key="") as stranger, pytest.raises(Unauthenticated):
        stranger.recommend("c1")


def test_changing_the_number_of_shards_fails_no_request_and_loses_no_product(release, client):
    old, everything = release.pods("shard"), ids(client.recommend("c1", n=400))
    with unharmed(client):
        release.values["shard"] = {"count": 3}
        release.install()
        until(lambda: all(pod.deleted.is_set() for pod in old) and len(release.pods("shard")) == 3)
        assert not all(pod.ready for pod in release.pods("shard")), "the old set was told to stop too late to test it"
        release.upgrade()
    assert [(shard.index, shard.count) for shard in client.status().shards] == [(0, 3), (1, 3), (2, 3)]
    assert ids(client.recommend("c1", n=400)) == everything
    assert [pod.containers[0].process.returncode for pod in old] == [0, 0]


def test_replacing_every_pod_fails_no_request(release, client):
    old = [pod for component in ("router", "shard", "param-server", "ingest") for pod in release.pods(component)]
    with unharmed(client):
        release.values["settings"]["keep_versions"] = 4
        release.upgrade()
    assert [pod.containers[0].process.returncode for pod in old] == [0] * len(old)


def test_replicas_that_are_added_under_load_get_traffic(release):
    def calls(pod):
        served = f'endcap_rpc_seconds_count{{pod="{pod.name}", method="Recommend"}}'
        searched = f'endcap_shard_searches_total{{pod="{pod.name}"}}'
        return sum(release.measure(f"{served} or {searched}"))

    old = release.pods("router") + release.pods("shard")
    with shopper(release, "endcap-routers:50051"):
        until(lambda: all(map(calls, old)))
        for name in ("router", f"shard-{old[-1].metadata['labels']['endcap/slice']}"):
            path = f"/apis/apps/v1/namespaces/{release.namespace}/deployments/endcap-{name}/scale"
            release.cluster.call(
                "PATCH", path, {"spec": {"replicas": release.cluster.get(path)["spec"]["replicas"] + 1}}
            )
        new = until(lambda: len(pods := {*release.pods("router"), *release.pods("shard")} - {*old}) == 2 and pods)
        until(lambda: all(pod.ready for pod in new), PATIENCE)
        until(lambda: all(map(calls, new)), 75)  # a minute, and time for Prometheus to see it


@contextmanager
def shopper(release, address):
    """A client inside the cluster, where a headless Service's name resolves."""
    script = f"""if True:
        import select, sys
        from endcap import Client
        client = Client({address!r}, key={release.key!r}, tls_dir="/etc/tls", tls_name={TLS_NAME!r})
        for _ in range(20_000):
            if select.select([sys.stdin], [], [], 0.05)[0]:
                break
            client.recommend("c1")
    """
    reading, writing = os.pipe()
    with ThreadPoolExecutor() as pool, os.fdopen(reading) as stdin, os.fdopen(writing, "w") as stop:
        shopping = pool.submit(release.execute, "python", "-c", script, stdin=stdin)
        yield
        stop.close()
        shopping.result()


def test_every_dashboard_and_alert_query_has_data(release, client):
    def answered():
        shop(client, islice(customers, 100))
        missing[:] = [query for query in missing if not release.measure(query)]
        return not missing

    missing, customers = [*dashboard_queries(release), *alert_queries(release)], cycle(f"c{n}" for n in range(600))
    assert len(missing) > 50
    with pytest.raises(AssertionError, match="not published"):
        release.execute("endcap", "train", "--server=endcap-trainer:50053", "--model=random")
    have_an_outage(release, client)
    client.start_experiment("trial", [Variant(name="varied", placement="varied")])
    with suppress(AssertionError):
        until(answered, PATIENCE)
    assert not missing, "\n".join(missing)


def have_an_outage(release, client):
    release.pods("shard")[0].containers[0].signal(signal.SIGKILL)
    for customer in CUSTOMERS:
        client.recommend(customer)
    ((port, redis),) = release.redis.processes.items()
    release.redis.kill(port)
    assert client.recommend("c1").degraded
    with pytest.raises(Unavailable):
        client.track("c1", "p1")
    redis.start()
    until(lambda: not client.recommend("c1").degraded, PATIENCE)


def shop(client, customers):
    """Every other customer buys the first product of their list."""
    lists = [(customer, client.recommend(customer)) for customer in customers]
    client.write_events(
        Event(customer_id=who, product_id=got.products[0].product_id, price=n, attribution_token=got.attribution_token)
        for n, (who, got) in enumerate(lists[::2])
    )


def test_it_serves_from_s3_what_spark_executors_trained(release, client):
    size = ["--executors=2", "--executor-cores=1", "--executor-memory-mb=1024"]
    release.execute(*TRAIN, "--no-tune", "--set=iterations=3", "--alias=spark", "--spark=k8s", *size)
    live(client, Store(STORE).promoted("spark").version, "spark")
    executors = [pod for pod in release.node.pods.values() if pod.metadata["labels"].get("spark-role") == "executor"]
    assert len(executors) == 2
    until(lambda: not release.pods("spark-driver") and not release.pods("spark-executor"))
    served = {customer: ids(client.recommend(customer, alias="spark")) for customer in CUSTOMERS}
    assert served == exported(Store(STORE), CUSTOMERS, alias="spark")


def test_the_network_policies_allow_every_connection_that_was_made(release):
    seen = {names[:2] for names in release.connections}
    assert {("router", "shard"), ("spark-executor", "spark-driver"), ("spark-driver", None)} <= seen
    assert forbidden(release, release.connections) == []
