"""What the shared runtime gives all of them."""

import json
import subprocess
import sys
import urllib.request

import pytest
from grpc import StatusCode

from endcap.runtime import channels
from endcap.store.store import Store
from endcap.v1.ingest_pb2 import Event, StreamEventsRequest
from endcap.v1.ingest_pb2_grpc import IngestServiceStub
from tests.services.running import status
from tests.support import until

pytestmark = pytest.mark.slow
CALLS = {
    "router": ("RecommenderService/Recommend", {"customer_id": "c1"}, "products"),
    "ingest": ("IngestService/WriteEvents", {"events": [{"order_id": "o", "product_id": "p1"}]}, "accepted"),
    "trainer": ("TrainerService/SubmitJob", {"recipe": {"model": "popular"}, "alias": "other"}, "job"),
    "evaluator": ("EvaluatorService/Evaluate", {"recipe": {"model": "popular"}}, "evaluation"),
    "param-server": ("ParameterService/ListVersions", {}, "versions"),
    "shard-0": (
        "ShardService/Search",
        {"version": None, "n": 1, "queries": {"sources": ["als"], "vectors": {"als": "P" * 170 + "A="}}},
        "picks",
    ),
}


def grpcurl(address, method, request):
    command = ["grpcurl", "-plaintext", "-d", json.dumps(request), address, method]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


@pytest.mark.parametrize("name", CALLS)
def test_grpcurl_can_call_it_and_prometheus_sees_the_call(deployment, served_store, name):
    member, (method, request, field) = deployment.members[name], CALLS[name]
    request = {key: served_store.promoted("main").version if value is None else value for key, value in request.items()}
    assert grpcurl(member.address, f"endcap.v1.{method}", request)[field]
    for probe in ("", "liveness"):
        assert grpcurl(member.address, "grpc.health.v1.Health/Check", {"service": probe}) == {"status": "SERVING"}
    with urllib.request.urlopen(f"http://127.0.0.1:{member.metrics_port}/metrics") as page:
        assert f'_count{{code="OK",method="{method.split("/")[1]}",tenant="default"}}' in page.read().decode()


def test_bytes_that_are_no_message_are_an_invalid_argument(deployment):
    with channels.channel(deployment.members["router"].address) as channel, status(StatusCode.INVALID_ARGUMENT):
        channel.unary_unary("/endcap.v1.RecommenderService/Recommend")(b"\xff\xff\xff")


def test_sigterm_lets_a_call_finish_and_drains_its_events(deployment, store):
    command = [sys.executable, "-m", "endcap", "serve", "ingest", "--port=0", "--data", store.url]
    environment = {"ENDCAP_REDIS_URL": deployment.redis_url, "ENDCAP_TENANT": "other", "ENDCAP_DRAIN_SECONDS": "600"}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE) as server:
        logs = map(json.loads, server.stderr)

        def batches():
            yield StreamEventsRequest(events=[Event(customer_id="a", product_id="p")])
            until(lambda: answered)
            server.terminate()
            assert next(logs)["event"] == "draining"
            yield StreamEventsRequest(events=[Event(customer_id="b", product_id="p")])

        answered = []
        try:
            with channels.channel(f"127.0.0.1:{next(logs)['port']}") as channel:
                answered.extend(
                    each.accepted for each in IngestServiceStub(channel).StreamEvents(batches(), timeout=60)
                )
            assert (answered, server.wait(60)) == ([1, 1], 0)
        finally:
            server.kill()
    assert Store(store.url, "other").lake.counts().events == 2
