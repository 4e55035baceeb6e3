"""From `helm install` to recommendations, by the commands that the chart prints."""

import re
import shlex
from contextlib import suppress

import pytest

from endcap.errors import Unavailable
from tests.cluster.connections import forbidden, watched
from tests.cluster.running import Running
from tests.support import until

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(1200)]
VALUES = {
    "settings": {"trials": 2},
    "trainer": {"resources": {"limits": {"cpu": 1}}},
    "networkPolicy": {"egress": [], "clients": []},
}
THREADS = """
from endcap.runtime.settings import load
load()
import polars, scipy.linalg, threadpoolctl
from endcap.compute.kernels import thread_count
print({thread_count(), polars.thread_pool_size(), *(pool["num_threads"] for pool in threadpoolctl.threadpool_info())})
"""


@pytest.fixture(scope="module")
def release(node):
    release = Running(node, "dev", VALUES)
    release.upgrade()
    return release


def test_a_pod_with_one_cpu_has_one_thread_in_every_pool(release):
    assert release.execute("python", "-c", THREADS) == "{1}\n"


def test_the_notes_lead_to_recommendations(release, small_shop):
    with pytest.raises(AssertionError, match="no model is published"):
        release.helm("test", "endcap", "--logs")
    with watched(release) as seen:
        importing, training = re.findall(r"deploy/endcap-trainer -- ([^<\n]*)", release.helm("get", "notes", "endcap"))
        assert "15,000 added" in release.execute(*shlex.split(importing), input=small_shop[0].write_csv())
        assert "Published version" in release.execute(*shlex.split(training), "--model=als")
        assert "best seller" in release.helm("test", "endcap", "--logs")
    assert {("ingest", "store", 8333), ("ingest", "redis", 6379), ("shard", "param-server", 50055)} <= seen.keys()
    assert forbidden(release, seen) == []


def test_events_outlast_a_restart_of_the_bundled_redis_and_store(release):
    def counted():
        with suppress(Unavailable):
            return client.status().events

    with release.client() as client, release.explained():
        before = client.status().events
        client.track("newcomer", "p1")
        for name in ("redis", "store"):
            release.cluster.call("DELETE", f"/api/v1/namespaces/{release.namespace}/pods/endcap-{name}-0")
        release.upgrade()
        until(lambda: counted() == before + 1, 200)
