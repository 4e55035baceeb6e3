"""gRPC's options at both ends, and the one mapping between our errors and its status codes."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import grpc

from endcap import errors
from endcap.runtime.identity import Channel, Identity, identity_of

if TYPE_CHECKING:
    from endcap.runtime.settings import Settings

Code = grpc.StatusCode
MESSAGE_BYTES = 32 * 2**20
CODES: dict[type[errors.EndcapError], grpc.StatusCode] = {
    errors.InvalidInput: Code.INVALID_ARGUMENT,
    errors.NotFound: Code.NOT_FOUND,
    errors.NotReady: Code.FAILED_PRECONDITION,
    errors.Unavailable: Code.UNAVAILABLE,
    errors.Overloaded: Code.RESOURCE_EXHAUSTED,
    errors.Unauthenticated: Code.UNAUTHENTICATED,
    errors.Forbidden: Code.PERMISSION_DENIED,
    errors.Corrupt: Code.DATA_LOSS,
    errors.Cancelled: Code.CANCELLED,
}
SERVER_OPTIONS = [
    ("grpc.so_reuseport", 0),  # or a second server would silently share a busy port
    ("grpc.max_receive_message_length", MESSAGE_BYTES),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.min_ping_interval_without_data_ms", 10_000),
    ("grpc.max_connection_age_ms", 45_000),  # clients see new replicas when they reconnect; the chart waits as long
]
CHANNEL_OPTIONS = [
    ("grpc.max_receive_message_length", -1),
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1_000),
    ("grpc.dns_min_time_between_resolutions_ms", 1_000),  # or a quick rollout could outrun a headless Service's list
    ("grpc.lb_policy_name", "round_robin"),
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),  # or a new channel would inherit an old one's backoff
]


def address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def channel(target: str, caller: "Settings | Identity | None" = None) -> Any:
    """A service passes its settings, and so calls for its tenant with the internal key and certificates."""
    return Channel(grpc, target, CHANNEL_OPTIONS, identity_of(caller))


def async_channel(target: str, caller: "Settings | Identity | None" = None) -> Any:
    return Channel(grpc.aio, target, CHANNEL_OPTIONS, identity_of(caller))


@contextmanager
def calling(service: str, target: str) -> Iterator[None]:
    """Raise what a failed call stands for."""
    try:
        yield
    except grpc.RpcError as error:
        raise _translated(error, service, target) from error


def _translated(error: Any, service: str, target: str) -> errors.EndcapError:
    code, details = error.code(), error.details()
    if code == Code.UNIMPLEMENTED:
        return errors.InvalidInput(f"{target} is not the {service}: `endcap up` prints where each service listens")
    if code == Code.DEADLINE_EXCEEDED:
        return errors.Unavailable(f"the {service} at {target} did not answer in time")
    if code == Code.RESOURCE_EXHAUSTED and "larger than max" in details:
        return errors.InvalidInput(f"a request is limited to {MESSAGE_BYTES >> 20} MiB: send smaller batches")
    ours = any(key == "endcap-error" for key, _ in error.trailing_metadata() or ())
    if not ours and code in (Code.UNAVAILABLE, Code.CANCELLED):
        if fault := re.search(r"(?:CERTIFICATE_VERIFY_FAILED|Hostname Verification|Peer name)[^).]*", details):
            return errors.InvalidInput(
                f"the {service} at {target} has a certificate that is refused ({fault[0]}): "
                "check its dates, ca.crt in tls_dir, and that it names this host or tls_name"
            )
        advice = "check the address and the TLS settings, or run `endcap up`"
        return errors.Unavailable(f"cannot reach the {service} at {target}: {advice}")
    return next((kind for kind in CODES if CODES[kind] == code), errors.EndcapError)(details)
