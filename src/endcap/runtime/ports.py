"""Where services may listen."""

import ipaddress
import os
import socket
from collections.abc import Iterable
from contextlib import ExitStack

from endcap.errors import InvalidInput, NotReady
from endcap.runtime.settings import Settings


def check(settings: Settings, wanted: Iterable[int]) -> list[int]:
    """Refuse a busy port, or a host beyond loopback that was not allowed. A port of 0 comes back as a free one."""
    try:
        family, *_, (host, *_) = socket.getaddrinfo(settings.host, None, type=socket.SOCK_STREAM)[0]
    except OSError:
        raise InvalidInput(f"the host setting, {settings.host!r}, is not an address") from None
    if not ipaddress.ip_address(host).is_loopback and not settings.allow_unauthenticated:
        raise InvalidInput(
            f"anyone who can reach {settings.host} could read and change the data: "
            "listen on 127.0.0.1, or set allow_unauthenticated = true"
        )
    with ExitStack() as held:
        found = []
        for port in wanted:
            try:
                found.append(held.enter_context(socket.create_server((host, port), family=family)).getsockname()[1])
            except (OSError, OverflowError) as error:
                cause = os.strerror(error.errno).lower() if isinstance(error, OSError) and error.errno else error
                raise NotReady(f"cannot listen on port {port} ({cause}): choose another with --port") from None
        return found
