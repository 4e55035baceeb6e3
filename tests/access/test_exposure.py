"""What a deployment gives away, and where a request can send it."""

import json
import re
import subprocess
import sys
from contextlib import suppress

import grpc
import pytest
from google.protobuf.message_factory import GetMessageClass
from grpc_health.v1.health_pb2 import HealthCheckRequest
from grpc_health.v1.health_pb2_grpc import HealthStub

from endcap import limits, models
from endcap.errors import InvalidInput
from endcap.runtime import channels, keys, ports
from endcap.runtime.guard import role_of
from endcap.runtime.identity import Identity
from tests.access import certificates
from tests.access.closed import RPCS, address_of, metrics
from tests.services.running import status

PERSON = "person-7f3a@example.com"


def grpcurl(*arguments):
    return subprocess.run(["grpcurl", *map(str, arguments)], capture_output=True, text=True)


def naming_a_person(message, everywhere, depth=3):
    """Fill the ids of people, or else every text field."""
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        if field.type == field.TYPE_STRING and not field.is_repeated:
            if everywhere or field.name in ("customer_id", "visitor_id", "order_id"):
                setattr(message, field.name, PERSON)
            elif field.name == "product_id":
                message.product_id = "shoes-p1"
        elif depth and field.message_type and not field.message_type.GetOptions().map_entry:
            naming_a_person(value.add() if field.is_repeated else value, everywhere, depth - 1)
    return message


def fields_of(descriptor, seen):
    for field in descriptor.fields:
        yield field
        if field.message_type and field.message_type not in seen:
            yield from fields_of(field.message_type, seen | {descriptor})


@pytest.mark.slow
def test_logs_and_metrics_carry_no_key_and_no_customer(closed):
    mistyped = closed.keys["shoes", "admin"][:-1]
    secrets = [PERSON, mistyped, *closed.keys.values(), *keys.internal(closed.folder / "keys")]
    callers = [(closed.keys["shoes", "admin"], ""), (mistyped, ""), (closed.keys["books", "admin"], "person-7f3a")]
    for method in RPCS:
        requests = [naming_a_person(GetMessageClass(method.input_type)(), everywhere) for everywhere in (False, True)]
        for key, tenant in callers:
            with channels.channel(address_of(closed, method), Identity.of_client(key, tenant, **closed.tls)) as channel:
                call = channel.stream_stream(f"/{method.containing_service.full_name}/{method.name}")
                for content in (each.SerializeToString() for each in requests if PERSON in str(each)):
                    with suppress(grpc.RpcError):
                        list(call(iter([content]), timeout=30))
    told = (closed.folder / "log").read_text() + "".join(map(metrics, closed.deployment.members.values()))
    assert all(part in told for part in ('"listening"', '"tenant": "broken"', 'code="UNAUTHENTICATED"'))
    assert [secret for secret in ("person-7f3a", *secrets) if secret in told] == []


@pytest.mark.parametrize(("level", "told"), [("info", False), ("debug", True)])
def test_an_unexpected_exception_is_logged_without_what_it_quotes(level, told):
    script = (
        "import sys; from endcap.runtime import logs; logs.configure('router', sys.argv[1])\n"
        "try: {}[sys.argv[2]]\n"
        "except KeyError: logs.log.exception('a call failed')"
    )
    line = subprocess.run([sys.executable, "-c", script, level, PERSON], capture_output=True, text=True).stderr
    assert re.search("line 2.*KeyError", json.loads(line)["exception"], re.DOTALL)
    assert (PERSON in line) == told


@pytest.mark.slow
def test_reflection_needs_a_key_of_any_role(closed):
    folder, router = closed.folder / "tls", closed.deployment.members["router"].address
    secure = ["-cacert", folder / "ca.crt", "-cert", folder / "tls.crt", "-key", folder / "tls.key"]
    secure += ["-authority", certificates.NAME]
    assert "needs a key" in grpcurl(*secure, router, "list").stderr
    key = closed.keys["books", "recommend"]
    assert "RecommenderService" in grpcurl(*secure, "-H", f"authorization: Bearer {key}", router, "list").stdout


@pytest.mark.slow
def test_the_probe_port_answers_health_in_plaintext_and_nothing_else(closed):
    (port,) = ports.free("127.0.0.1", [0])
    command = [sys.executable, "-m", "endcap", "serve", "router", "--port=0", f"--probe-port={port}"]
    environment = closed.deployment.members["router"].process.environment
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE) as server:
        try:
            assert any(b"listening" in line for line in server.stderr)
            with channels.channel(f"127.0.0.1:{port}") as channel:
                answer = HealthStub(channel).Check(HealthCheckRequest(service="liveness"), timeout=30)
                assert answer.status == answer.SERVING
                with status(grpc.StatusCode.UNIMPLEMENTED):
                    channel.unary_unary("/endcap.v1.RecommenderService/Recommend")(b"", timeout=30)
        finally:
            server.terminate()


def test_no_request_or_model_setting_names_a_place():
    requests = [method.input_type for method in RPCS if role_of(method) != keys.INTERNAL]
    names = {field.name for request in requests for field in fields_of(request, set())}
    names |= {name for algorithm in models.ALGORITHMS.values() for name in algorithm.model_fields}
    assert {"customer_id", "factors"} <= names
    assert [
        name for name in names if re.search(r"(\b|_)(path|file|dir|folder|ur[il]|host|master|image)s?\b", name)
    ] == []


@pytest.mark.parametrize(
    "address", ["unix:/tmp/socket", "unix:50051", "dns://elsewhere/shard:1", "shard", "a:1,b:2", ""]
)
def test_a_shard_can_only_be_at_a_host_and_port(address):
    for good in ("10.1.2.3:50056", "[::1]:50056", "shard-0.endcap.svc:50056"):
        limits.check_address(good)
    with pytest.raises(InvalidInput):
        limits.check_address(address)
