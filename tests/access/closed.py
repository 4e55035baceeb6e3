"""Helpers for tests of a deployment that has keys and mutual TLS."""

import urllib.request
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import grpc
import pytest

from endcap.cli.deployment import Deployment
from endcap.cli.serving import CLASSES
from endcap.runtime import channels
from endcap.runtime.identity import Identity
from endcap.store.store import Store
from tests.access import certificates

PROTOS = sorted((Path(__file__).parents[2] / "protos").rglob("*.proto"))
FILES = [import_module(f"endcap.v1.{proto.stem}_pb2").DESCRIPTOR for proto in PROTOS]
RPCS = [method for file in FILES for service in file.services_by_name.values() for method in service.methods]


@dataclass
class Closed:
    deployment: Deployment
    stores: dict[str, Store]
    keys: dict[tuple[str, str], str]
    folder: Path

    def client(self, tenant, role="admin", **options):
        return self.deployment.client(**{"key": self.keys[tenant, role], **self.tls, **options})

    @property
    def tls(self):
        return {"tls_dir": self.folder / "tls", "tls_name": certificates.NAME}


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


def metrics(member):
    with urllib.request.urlopen(f"http://127.0.0.1:{member.metrics_port}/metrics") as page:
        return page.read().decode()
