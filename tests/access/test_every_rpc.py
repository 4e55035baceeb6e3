"""Every RPC in the protos, found from the protos themselves, so that a new one cannot be left open."""

from importlib import import_module
from pathlib import Path

import grpc
import pytest
from grpc import StatusCode

from endcap.cli.serving import CLASSES
from endcap.runtime import channels, keys
from endcap.runtime.guard import role_of
from endcap.runtime.identity import Identity

PROTOS = sorted((Path(__file__).parents[2] / "protos").rglob("*.proto"))
FILES = [import_module(f"endcap.v1.{proto.stem}_pb2").DESCRIPTOR for proto in PROTOS]
RPCS = [method for file in FILES for service in file.services_by_name.values() for method in service.methods]
every_rpc = pytest.mark.parametrize("method", RPCS, ids=lambda method: method.name)


def address_of(closed, method):
    for name, path in CLASSES.items():
        module, kind = path.rsplit(".", 1)
        if getattr(import_module(module), kind).descriptor is method.containing_service:
            members = closed.deployment.members
            return (members.get(name) or members[f"{name}-0"]).address
    pytest.fail(f"no service serves {method.full_name}")


def outcome(closed, method, key="", tenant=""):
    """The status of a call whose request is no message, so that even one that is let in changes nothing."""
    with channels.channel(address_of(closed, method), Identity.of_client(key, tenant, **closed.tls)) as channel:
        call = channel.stream_stream(f"/{method.containing_service.full_name}/{method.name}")
        with pytest.raises(grpc.RpcError) as caught:
            list(call(iter([b"\xff\xff"]), timeout=30))
        return caught.value.code()


def test_every_rpc_declares_a_role():
    assert len(RPCS) == sum(proto.read_text().count("\n  rpc ") for proto in PROTOS) > 0
    assert [method.name for method in RPCS if role_of(method) not in (*keys.ROLES, keys.INTERNAL)] == []


@pytest.mark.slow
@every_rpc
def test_it_refuses_no_key_and_an_unknown_one(closed, method):
    for key in ("", "endcap_" + "0" * 64):
        assert outcome(closed, method, key, "shoes") == StatusCode.UNAUTHENTICATED


@pytest.mark.slow
@every_rpc
def test_it_admits_only_its_role_and_those_above(closed, method):
    held = {role: closed.keys["shoes", role] for role in keys.ROLES}
    held[keys.INTERNAL] = keys.internal(closed.folder / "keys")[0]
    admitted = {role_of(method), keys.INTERNAL} | (set() if role_of(method) == keys.INTERNAL else {"admin"})
    assert {role: outcome(closed, method, key, "shoes") for role, key in held.items()} == {
        role: StatusCode.INVALID_ARGUMENT if role in admitted else StatusCode.PERMISSION_DENIED for role in held
    }


@pytest.mark.slow
@every_rpc
def test_it_refuses_another_tenants_keys(closed, method):
    for role in keys.ROLES:
        assert outcome(closed, method, closed.keys["books", role], "shoes") == StatusCode.PERMISSION_DENIED
