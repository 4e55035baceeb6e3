import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import psutil
import pytest

from endcap import Client
from endcap.errors import NotReady
from tests.services.running import exported, ids, live
from tests.support import contents, publish, until

pytestmark = pytest.mark.slow


@contextmanager
def up(store, *arguments, **environment):
    """The process, its services and a client. On the way out, it checks that nothing is left running."""
    command = [sys.executable, "-m", "endcap", "up", "--port=0", "--json", "--data", store.url, *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | environment, **pipes) as process:
        try:
            services = json.loads(process.stdout.readline() or pytest.fail(process.stderr.read()))
            children = psutil.Process(process.pid).children(recursive=True)
            with Client(services["router"]["address"], ingest=services["ingest"]["address"]) as client:
                yield process, services, client
        finally:
            process.send_signal(signal.SIGINT)
            process.wait(60)
    until(lambda: not any(child.is_running() and child.status() != psutil.STATUS_ZOMBIE for child in children))


def test_it_starts_empty_follows_the_store_restarts_a_service_and_stops_cleanly(store):
    with up(store, "--shards=3") as (process, services, client):
        with pytest.raises(NotReady, match="endcap train"):
            client.recommend("a")
        client.track("a", "p1")
        client.track("b", "p2")
        until(lambda: client.status().events == 2)
        live(client, publish(store))  # with fewer products than shards
        assert ids(client.recommend("a")) == ["p2"]
        os.kill(services["shard-0"]["pid"], signal.SIGKILL)
        until(lambda: client.recommend("a").degraded)
        until(lambda: not client.recommend("a").degraded)
        client.track("c", "p1")
    assert (process.returncode, store.lake.counts().events) == (0, 3)


def test_without_redis_it_serves_says_so_and_leaves_nothing_behind_when_killed(shop_store):
    publish(shop_store)
    before = contents(shop_store.url)
    with up(shop_store, PATH="") as (process, _, client):
        assert "Live events and queued jobs are off" in process.stderr.readline()
        response = client.recommend("c1")
        assert (ids(response), response.degraded) == (exported(shop_store, ["c1"])["c1"], False)
        with pytest.raises(NotReady, match="valkey-server"):
            client.track("c1", "p1")
        process.kill()
    assert contents(shop_store.url) == before
