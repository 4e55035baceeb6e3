"""Who a caller is, and a channel that says so on every call."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial, partialmethod
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import grpc

from endcap import limits
from endcap.errors import InvalidInput
from endcap.runtime import keys, tls
from endcap.runtime.mounted import Mounted

if TYPE_CHECKING:
    from endcap.runtime.settings import Settings

KEY_HEADER, TENANT_HEADER = "authorization", "endcap-tenant"
Headers = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Identity:
    """Keys and certificates rotate, so it holds the means to get the present ones."""

    headers: Callable[[], Headers] = tuple
    certificates: Callable[[], tls.Certificates | None] | None = None
    """None for plaintext."""
    server_name: str = ""
    """The name to expect in a server's certificate, if not the host that is dialled."""

    @classmethod
    def of_client(cls, key: str, tenant: str, tls_dir: Path | str, tls_name: str) -> Self:
        if not re.fullmatch(r"[!-~]{0,256}", key := key.strip()):
            raise InvalidInput("a key is up to 256 ASCII characters without spaces")
        if tenant:
            limits.check_name("tenant", tenant)
        headers = _headers(tenant, (key,) if key else ())
        return cls(lambda: headers, _certificates(Path(tls_dir).expanduser().absolute()) if tls_dir else None, tls_name)

    @classmethod
    def of_service(cls, settings: "Settings") -> Self:
        """It sends every internal key that it has, since a change reaches the servers at different times."""
        secrets = _internal_keys(Path(settings.keys_dir).absolute()) if settings.keys_dir else tuple
        anonymous = cls.of_client("", "", settings.tls_dir, settings.tls_name)
        return replace(anonymous, headers=lambda: _headers(settings.tenant, secrets()))


def identity_of(caller: "Settings | Identity | None") -> Identity:
    if caller is None or isinstance(caller, Identity):
        return caller or Identity()
    return Identity.of_service(caller)


class Channel:
    """Stands in for a channel of `library`, which is `grpc` or `grpc.aio`, towards the generated stubs.

    gRPC fixes a channel's certificates for life, so renewed ones get a new channel. The old one closes with its
    last call. Headers are added here because an interceptor costs a task for each call.
    """

    def __init__(self, library: Any, target: str, options: list[tuple[str, Any]], identity: Identity) -> None:
        self._library, self._target, self.identity = library, target.removeprefix("https://"), identity
        fixed = tls.Certificates() if target.startswith("https://") else None
        self._certificates = identity.certificates or (lambda: fixed)
        self._options = options + ([("grpc.default_authority", identity.server_name)] if identity.server_name else [])
        self._open = self._opened(self._certificates())

    def _method(self, kind: str, *names: Any, **codecs: Any) -> Callable[..., Any]:
        def call(*request: Any, **options: Any) -> Any:
            if (certificates := self._certificates()) != self._open[0]:
                self._open = self._opened(certificates)
            method = getattr(self._open[1], kind)(*names, **codecs)
            return method(*request, metadata=self.identity.headers(), **options)

        return call

    unary_unary = partialmethod(_method, "unary_unary")
    unary_stream = partialmethod(_method, "unary_stream")
    stream_stream = partialmethod(_method, "stream_stream")

    def close(self) -> Any:
        return self._open[1].close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _opened(self, certificates: tls.Certificates | None) -> tuple[tls.Certificates | None, Any]:
        if certificates is None:
            return None, self._library.insecure_channel(self._target, self._options)
        credentials = grpc.ssl_channel_credentials(*certificates)
        return certificates, self._library.secure_channel(self._target, credentials, self._options)


@cache  # all tenants and channels share one reading
def _internal_keys(folder: Path) -> Mounted[tuple[str, ...]]:
    return Mounted(lambda: tuple(keys.internal(folder)))


@cache
def _certificates(folder: Path) -> Mounted[tls.Certificates]:
    return Mounted(partial(tls.read, folder))


def _headers(tenant: str, secrets: tuple[str, ...]) -> Headers:
    named = ((TENANT_HEADER, tenant),) if tenant else ()
    return (*named, (KEY_HEADER, f"Bearer {' '.join(secrets)}")) if secrets else named
