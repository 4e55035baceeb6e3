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


def test_the_notes_lead_to_recommendations_that_outlast_the_bundled_servers(node, small_shop):
    release = Running(node, "dev", {"settings": {"trials": 2}, "networkPolicy": {"egress": [], "clients": []}})
    release.upgrade()
    with pytest.raises(AssertionError, match="no model is published"):
        release.helm("test", "endcap", "--logs")

    with watched(release) as seen:
        importing, training = re.findall(r"deploy/endcap-trainer -- ([^<\n]*)", release.helm("get", "notes", "endcap"))
        assert "15,000 added" in release.execute(*shlex.split(importing), input=small_shop[0].write_csv())
        assert "Published version" in release.execute(*shlex.split(training), "--model=als")
        assert "best seller" in release.helm("test", "endcap", "--logs")
    assert {("ingest", "store", 8333), ("router", "redis", 6379), ("shard", "param-server", 50055)} <= seen.keys()
    assert forbidden(release, seen) == []

    with release.client() as client:
        client.track("newcomer", small_shop[0]["product_id"][0])
        for name in ("redis", "store"):
            node.cluster.call("DELETE", f"/api/v1/namespaces/{release.namespace}/pods/endcap-{name}-0")
        release.upgrade()
        with release.explained():
            until(lambda: counted(client) == 15_001, 200)


def counted(client):
    with suppress(Unavailable):
        return client.status().events
