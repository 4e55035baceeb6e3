"""Every RPC in the protos, found from the protos themselves, so that a new one cannot be left open."""

import pytest
from grpc import StatusCode

from endcap.runtime import keys
from endcap.runtime.guard import role_of
from tests.access.closed import PROTOS, RPCS, outcome

every_rpc = pytest.mark.parametrize("method", RPCS, ids=lambda method: method.name)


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
