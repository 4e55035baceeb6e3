"""Where services may listen."""

import ipaddress
import os
import socket
from collections.abc import Iterable
from contextlib import ExitStack
from typing import NamedTuple

from endcap.errors import InvalidInput, NotReady
from endcap.runtime.settings import Settings


class Ports(NamedTuple):
    """A server's ports. For calls and metrics, 0 picks a free one."""

    calls: int
    metrics: int
    probes: int | None


def check(settings: Settings, wanted: Iterable[int]) -> list[int]:
    """`free`, for a host that must be loopback, guarded, or left open by name."""
    if not ipaddress.ip_address(_resolved(settings.host)[1]).is_loopback:
        if not settings.keys_dir and not settings.allow_unauthenticated:
            raise InvalidInput(
                f"anyone who can reach {settings.host} could read and change the data: "
                "listen on 127.0.0.1, set keys_dir and tls_dir, or set allow_unauthenticated = true"
            )
        if settings.keys_dir and not settings.tls_dir and not settings.allow_plaintext:
            raise InvalidInput(
                "keys would cross the network unencrypted: set tls_dir or, behind a mesh, allow_plaintext = true"
            )
    return free(settings.host, wanted)


def free(host: str, wanted: Iterable[int]) -> list[int]:
    """Refuse a busy port. A port of 0 comes back as a free one."""
    family, address = _resolved(host)
    with ExitStack() as held:
        found = []
        for port in wanted:
            try:
                found.append(held.enter_context(socket.create_server((address, port), family=family)).getsockname()[1])
            except (OSError, OverflowError) as error:
                cause = os.strerror(error.errno).lower() if isinstance(error, OSError) and error.errno else error
                raise NotReady(f"cannot listen on port {port} ({cause}): choose another with --port") from None
        return found


def _resolved(host: str) -> tuple[socket.AddressFamily, str]:
    try:
        family, *_, (address, *_) = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)[0]
    except OSError:
        raise InvalidInput(f"the host setting, {host!r}, is not an address") from None
    return family, str(address)
