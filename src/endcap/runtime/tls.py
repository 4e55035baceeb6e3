"""Certificates in a folder, under the names of a Kubernetes TLS Secret."""

import ssl
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import grpc

from endcap.errors import InvalidInput

_FILES = _AUTHORITY, _KEY, _CHAIN = "ca.crt", "tls.key", "tls.crt"


class Certificates(NamedTuple):
    authority: bytes | None = None
    """Whom to trust. By default, the public authorities."""
    key: bytes | None = None
    chain: bytes | None = None


def read(folder: Path) -> Certificates:
    try:
        found = Certificates(*((folder / name).read_bytes() if (folder / name).exists() else None for name in _FILES))
        _check(folder, found)
    except OSError as error:
        raise InvalidInput(f"cannot read the certificates in {folder}: {error.strerror}") from None
    return found


def read_for_server(folder: Path, mutual: bool) -> Certificates:
    found = read(folder)
    if not found.chain:
        raise InvalidInput(f"a server needs {_CHAIN} and {_KEY} in {folder}")
    if mutual and not found.authority:
        raise InvalidInput(f"require_client_certificate needs the clients' authority in {folder / _AUTHORITY}")
    return found


def server_credentials(certificates: Callable[[], Certificates], mutual: bool) -> grpc.ServerCredentials:
    """Each new connection gets the certificates of that moment, and open ones carry on."""
    offered = None

    def renewed() -> Any:
        nonlocal offered
        if offered == (offered := certificates()):
            return None
        pair: Any = (offered.key, offered.chain)
        return grpc.ssl_server_certificate_configuration([pair], offered.authority)

    return grpc.dynamic_ssl_server_credentials(renewed(), renewed, mutual)


@lru_cache(maxsize=8)
def _check(folder: Path, found: Certificates) -> None:
    """gRPC would only fail each handshake, and a renewal that is half copied must not be taken up."""
    if found == Certificates():
        raise InvalidInput(f"{folder} holds none of {', '.join(_FILES)}")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if found.authority is not None:
            context.load_verify_locations(folder / _AUTHORITY)
    except ssl.SSLError:
        raise InvalidInput(f"{folder / _AUTHORITY} holds no PEM certificate") from None
    try:
        if (found.key, found.chain) != (None, None):
            context.load_cert_chain(folder / _CHAIN, folder / _KEY, password="")
    except (ssl.SSLError, FileNotFoundError):
        raise InvalidInput(
            f"{_CHAIN} and {_KEY} in {folder} must be a PEM certificate and its own key, without a passphrase"
        ) from None
