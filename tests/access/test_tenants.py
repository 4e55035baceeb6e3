import asyncio
import re
import threading
from contextlib import suppress
from pathlib import Path

import pytest
from grpc import StatusCode
from prometheus_client.parser import text_string_to_metric_families

from endcap import Event, Recipe, limits
from endcap.cli import deployment, private_redis
from endcap.errors import InvalidInput, NotFound, Overloaded
from endcap.runtime import channels, logs
from endcap.runtime.identity import Identity
from endcap.runtime.rates import Rate
from endcap.runtime.settings import load
from endcap.runtime.tenants import PATIENCE_SECONDS, Readiness, Threads
from endcap.store.live import connect
from endcap.v1.ingest_pb2 import StreamEventsRequest
from endcap.v1.ingest_pb2_grpc import IngestServiceStub
from endcap.v1.trainer_pb2 import JOB_STATE_SUCCEEDED
from tests.access.closed import metrics
from tests.services.running import exported, ids, live, status
from tests.support import endcap, until

FILE = Path("endcap.toml")
SHOPS = """
trials = 7
weights = { like = 2 }
[tenants.shoes]
[tenants.books]
trials = 3
weights = { view = 0.3 }
"""


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


def test_a_tenants_settings_overlay_the_common_ones(monkeypatch):
    FILE.write_text(SHOPS)
    monkeypatch.setenv("ENDCAP_TRIALS", "9")
    monkeypatch.setenv("ENDCAP_TENANTS__BOOKS__KEEP_VERSIONS", "2")
    shoes, books = map(load(data="flag").of, ("shoes", "books"))
    assert (shoes.tenant, shoes.trials, shoes.keep_versions, shoes.weights["view"]) == ("shoes", 9, 5, 0.1)
    assert (books.data, books.trials, books.keep_versions) == ("flag", 3, 2)
    assert (books.weights["view"], books.weights["like"]) == (0.3, 2)


@pytest.mark.parametrize(
    ("content", "naming"),
    [
        ("[tenants.a]\ntrails = 3", "tenants.a: trails is unknown"),
        ('[tenants.a]\nkeys_dir = ""', "keys_dir is common"),
        ('[tenants.a]\ntenant = "b"', "tenant is common"),
        ('[tenants."../a"]', "tenants.../a"),
        ("rate_limits = { read = 5 }", "rate_limits.read"),
        ("require_client_certificate = true", "needs tls_dir"),
    ],
)
def test_a_mistake_in_them_is_named(content, naming):
    FILE.write_text(content)
    with pytest.raises(InvalidInput, match=naming):
        load()


def test_a_command_works_on_one_tenant_and_never_guesses_which():
    FILE.write_text(SHOPS)
    track = ["track", "--customer", "c", "--product", "p"]
    assert endcap(*track, "--tenant", "books").code == 0
    for wrong in ([], ["--tenant", "boks"]):
        assert "shoes, books" in endcap(*track, *wrong).err
    assert [endcap("status", "--tenant", name, "--json").json["events"] for name in ("shoes", "books")] == [0, 1]


def test_the_private_redis_is_in_no_tenants_folder_and_stays_put_when_tenants_are_added():
    alone = private_redis.folder_of(load(tenant="shoes"))
    FILE.write_text(SHOPS)
    assert private_redis.folder_of(load(tenant="shoes")) == alone
    assert not re.fullmatch(limits.NAME, alone.relative_to(Path(load().data).absolute()).parts[0])


def test_a_deployment_with_its_own_settings_takes_no_tenants_from_the_file(monkeypatch):
    """As the demo's, in the folder of a real one."""
    settings = load()
    FILE.write_text(SHOPS)
    for name, value in deployment.environment_of(settings).items():
        monkeypatch.setenv(name, value)
    assert (load().served, load().weights) == (["default"], settings.weights)


def test_a_rate_allows_a_seconds_calls_at_once_and_then_its_pace():
    rate = Rate("write", 10, clock := Clock())

    def admitted():
        count = 0
        with suppress(Overloaded):
            while count < 100:
                rate.take()
                count += 1
        return count

    counts = []
    for clock.now in (0, 0.25, 0.5, 60):
        counts.append(admitted())
    assert counts == [10, 2, 3, 10]


def test_one_tenants_stuck_calls_leave_another_its_threads():
    released = threading.Event()

    async def call(tenant, work):
        logs.tenant.set(tenant)
        return await asyncio.to_thread(work)

    async def both():
        asyncio.get_running_loop().set_default_executor(Threads(["stuck", "other"]))
        stuck = [call("stuck", lambda: released.wait(20)) for _ in range(40)]
        return await asyncio.gather(*stuck, call("other", released.set))

    assert all(asyncio.run(both())[:-1])


def test_a_new_process_waits_for_a_tenant_that_is_loading_but_not_for_one_that_keeps_failing():
    failed_at = {"b": 0}
    readiness = Readiness(failed_at, clock := Clock())
    assert not readiness.of({"a": True, "b": False, "c": False})
    failed_at["c"] = clock.now = 60
    assert not readiness.of({"a": True, "b": False, "c": False})
    assert readiness.of({"a": True, "b": True, "c": False})


def test_it_does_not_wait_for_ever_and_is_then_ready_while_any_tenant_is():
    readiness = Readiness({}, clock := Clock())
    assert not readiness.of({"a": True, "b": False})
    clock.now = PATIENCE_SECONDS + 1
    assert readiness.of({"a": True, "b": False})
    assert readiness.of({"a": False, "b": True})
    assert not readiness.of({"a": False, "b": False})


@pytest.mark.slow
def test_each_key_gets_its_own_shops_list(closed):
    for name, store in closed.stores.items():
        with closed.client(name, "recommend") as client:
            response = client.recommend("c1")
        assert (ids(response), response.degraded) == (exported(store, ["c1"])["c1"], False)
        assert all(product.startswith(name) for product in ids(response))


@pytest.mark.slow
def test_events_and_rate_limits_are_each_tenants_own(closed):
    with closed.client("shoes") as shoes, closed.client("books") as books:
        before = shoes.status().events, books.status().events
        books.track("c2", "books-p1", event_id="same")
        with pytest.raises(Overloaded, match="write calls a second"):
            books.track("c2", "books-p2")
        identity = Identity.of_client(closed.keys["books", "write"], "", **closed.tls)
        batch = StreamEventsRequest(events=[Event(customer_id="c2", product_id="books-p3")])
        ingest = closed.deployment.members["ingest"].address
        with channels.channel(ingest, identity) as channel, status(StatusCode.RESOURCE_EXHAUSTED):
            list(IngestServiceStub(channel).StreamEvents(iter([batch]), timeout=30))
        for event_id in ("same", "other"):
            assert shoes.write_events([Event(customer_id="c2", product_id="shoes-p1", event_id=event_id)]) == 1
        until(lambda: (shoes.status().events, books.status().events) == (before[0] + 2, before[1] + 1))
        assert books.recommend("c2").products


@pytest.mark.slow
def test_both_train_at_once_and_neither_sees_the_others_job_or_version(closed):
    with closed.client("shoes") as shoes, closed.client("books") as books:
        clients = {"shoes": shoes, "books": books}
        jobs = {name: client.submit(Recipe(model="popular", no_tune=True), "next") for name, client in clients.items()}
        for name, client in clients.items():
            assert list(client.watch(jobs[name]))[-1].state == JOB_STATE_SUCCEEDED
            live(client, jobs[name], "next")
            assert ids(client.recommend(alias="next"))[0].startswith(name)
        for prefix in ("", "../../books/models/", f"{closed.stores['books'].url}/books/models/"):
            for call in (shoes.cancel, shoes.promote, lambda version: shoes.download("model", version=version)):
                with pytest.raises((NotFound, InvalidInput)):
                    call(prefix + jobs["books"])
        for call in (shoes.roll_back, lambda alias: shoes.download("model", alias=alias)):
            with pytest.raises(InvalidInput):
                call("../../books/promotions/next")


@pytest.mark.slow
def test_each_retrains_by_its_own_plan_and_under_its_own_redis_keys(closed):
    for name, store in closed.stores.items():
        until(lambda name=name, store=store: store.promotions.versions(f"{name}-nightly"))
        assert [alias for alias in store.promotions.aliases() if "nightly" in alias] == [f"{name}-nightly"]
    with connect(closed.deployment.redis_url) as redis:
        owners = {key.partition(b":")[0].decode() for key in redis.scan_iter()}
    assert owners - {"broken"} == closed.stores.keys()


@pytest.mark.slow
def test_a_tenant_whose_store_is_damaged_holds_up_no_other(closed):
    router = closed.deployment.members["router"]
    page = metrics(router)
    assert 'endcap_tenant_ready{tenant="broken"} 0.0' in page
    assert 'endcap_tenant_ready{tenant="shoes"} 1.0' in page
    assert all(member.ready() for member in closed.deployment.members.values())


@pytest.mark.slow
def test_every_gauge_names_its_tenant(closed):
    families = text_string_to_metric_families("".join(map(metrics, closed.deployment.members.values())))
    gauges = [each for family in families if family.type == "gauge" for each in family.samples]
    ours = [each for each in gauges if each.name.startswith("endcap_") and not each.name.endswith("_created")]
    assert ours
    assert {each.name for each in ours if "tenant" not in each.labels} == set()
