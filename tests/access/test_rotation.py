"""Keys and certificates change under running services."""

import queue
import shutil
import socket
import ssl
import time
from dataclasses import replace

import grpc
import pytest
from grpc import StatusCode

from endcap import Client
from endcap.errors import EndcapError, InvalidInput, Unauthenticated
from endcap.runtime import channels, keys, tls
from endcap.runtime.identity import Identity
from endcap.runtime.mounted import REREAD_SECONDS
from endcap.v1.ingest_pb2 import Product, StreamProductsRequest
from endcap.v1.ingest_pb2_grpc import IngestServiceStub
from tests.access import certificates
from tests.access.closed import RPCS, outcome
from tests.services.running import failed_or_degraded, load, status
from tests.support import until

ONE_OF_EACH_SERVICE = list({method.containing_service: method for method in RPCS}.values())


def everywhere(closed, key, known):
    until(
        lambda: all(
            (outcome(closed, method, key, "shoes") != StatusCode.UNAUTHENTICATED) == known
            for method in ONE_OF_EACH_SERVICE
        )
    )


def more(outcomes):
    """Keep the load up until every process has read the files again."""
    count, reread = len(outcomes), time.monotonic() + REREAD_SECONDS
    until(lambda: len(outcomes) > count + 50 and time.monotonic() > reread)


def presented(closed, member):
    """The certificate that a new connection is shown."""
    context = ssl.create_default_context(cafile=closed.folder / "tls/ca.crt")
    context.load_cert_chain(closed.folder / "tls/tls.crt", closed.folder / "tls/tls.key")
    context.set_alpn_protocols(["h2"])
    host, port = member.address.split(":")
    with context.wrap_socket(socket.create_connection((host, port)), server_hostname=certificates.NAME) as connection:
        return ssl.DER_cert_to_PEM_cert(connection.getpeercert(binary_form=True))


def connects(member, folder):
    """With the certificates in `folder`."""
    with channels.channel(member.address, Identity.of_client("", "", folder, certificates.NAME)) as channel:
        try:
            return channel.unary_unary("/grpc.health.v1.Health/Check")(b"", timeout=10) is not None
        except grpc.RpcError:
            return False


@pytest.mark.slow
def test_revoking_a_key_ends_its_idle_stream_and_no_other(closed):
    id, key = keys.create(closed.folder / "keys", "shoes", "write")
    everywhere(closed, key, known=True)
    batch = StreamProductsRequest(products=[Product(product_id="shoes-p1")])
    streams = {}
    for each in (key, closed.keys["shoes", "write"]):
        identity, requests = Identity.of_client(each, "", **closed.tls), queue.Queue()
        stub = IngestServiceStub(channels.channel(closed.deployment.members["ingest"].address, identity))
        streams[each] = requests, stub.StreamProducts(iter(requests.get, None), timeout=60)
        requests.put(batch)
        next(streams[each][1])
    keys.revoke(closed.folder / "keys", id)
    (idle, revoked), (requests, kept) = streams.values()
    with status(StatusCode.UNAUTHENTICATED, "revoked"):
        next(revoked)
    for each in (batch, None):
        requests.put(each)
        idle.put(None)
    assert len(list(kept)) == 1
    with closed.client("shoes", key=key) as client, pytest.raises(Unauthenticated):
        client.track("c1", "shoes-p1")


@pytest.mark.slow
def test_the_services_key_rotates_under_load(closed):
    folder = closed.folder / "keys"
    with closed.client("shoes", "recommend") as client, load(client, ["c1", "c3"], threads=2) as outcomes:
        (old,) = keys.internal(folder)
        everywhere(closed, keys.create(folder, "shoes", keys.INTERNAL)[1], known=True)
        more(outcomes)
        keys.revoke(folder, "internal.first")
        everywhere(closed, old, known=False)
        more(outcomes)
    assert failed_or_degraded(outcomes) == []


@pytest.mark.slow
def test_certificates_and_their_authority_rotate_under_load(closed, tmp_path):
    mounted, members = closed.folder / "tls", closed.deployment.members.values()
    old, new = shutil.copytree(mounted, tmp_path / "old"), certificates.issue(certificates.authority("next"), "new")
    both = (old / "ca.crt").read_text() + (new / "ca.crt").read_text()

    def mount(name, content):
        (mounted / ".staged").write_text(content)
        (mounted / ".staged").replace(mounted / name)

    for folder in (old, new):
        (folder / "ca.crt").write_text(both)
    unconnected = closed.client("shoes")
    with unconnected, closed.client("shoes") as client, load(client, ["c1", "c3"], threads=2) as outcomes:
        assert not any(connects(member, new) for member in members)
        mount("ca.crt", both)
        until(lambda: all(connects(member, new) for member in members))
        more(outcomes)
        for name in ("tls.crt", "tls.key"):
            mount(name, (new / name).read_text())
        until(lambda: {presented(closed, member) for member in members} == {(new / "tls.crt").read_text()})
        more(outcomes)
        mount("ca.crt", (tmp_path / "next/ca.crt").read_text())
        until(lambda: not any(connects(member, old) for member in members))
        more(outcomes)
        assert unconnected.status().shards
    assert failed_or_degraded(outcomes) == []


@pytest.mark.slow
def test_a_caller_needs_tls_a_certificate_and_the_right_name(closed, tmp_path):
    trusting = tmp_path / "trusting"
    trusting.mkdir()
    shutil.copy(closed.folder / "tls/ca.crt", trusting)
    stranger = certificates.issue(certificates.authority("stranger"), "strange")
    router, key = closed.deployment.members["router"].address, closed.keys["shoes", "admin"]
    for address, options, naming in [
        (router, {}, "TLS"),
        (router, closed.tls | {"tls_dir": trusting}, "TLS"),
        (router, closed.tls | {"tls_dir": stranger}, "certificate that is refused"),
        (router, closed.tls | {"tls_name": "other.test"}, "certificate that is refused"),
        (f"https://{router}", {}, "certificate that is refused"),
    ]:
        with Client(address, key=key, **options) as client, pytest.raises(EndcapError, match=naming):
            client.recommend()


@pytest.mark.slow
def test_up_does_not_wait_for_services_whose_certificate_names_another_host(closed):
    router = closed.deployment.members["router"]
    with pytest.raises(InvalidInput, match="tls_name"):
        replace(router, settings=router.settings.model_copy(update={"tls_name": ""})).ready()


def test_certificates_that_cannot_work_are_named():
    folder, other = (certificates.issue(certificates.authority("ca"), name) for name in ("tls", "other"))
    (folder / "ca.crt").unlink()
    with pytest.raises(InvalidInput, match="clients' authority"):
        tls.read_for_server(folder, mutual=True)
    shutil.copy(other / "tls.key", folder)
    with pytest.raises(InvalidInput, match="its own key"):
        tls.read(folder)
    (other / "ca.crt").write_text("")
    with pytest.raises(InvalidInput, match="no PEM"):
        tls.read(other)
    with pytest.raises(InvalidInput, match="holds none"):
        tls.read(folder / "missing")
