"""Decide whether a call may go ahead, and for which tenant, from its headers alone."""

import asyncio
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from google.protobuf.descriptor import MethodDescriptor

from endcap.errors import Forbidden, InvalidInput, NotFound, NotReady, Unauthenticated
from endcap.runtime import keys
from endcap.runtime.identity import KEY_HEADER, TENANT_HEADER
from endcap.runtime.keys import INTERNAL, ROLES, Key
from endcap.runtime.logs import log
from endcap.runtime.settings import Settings
from endcap.v1 import access_pb2

_MAY = {"recommend": {"recommend"}, "write": {"write"}, "admin": {*ROLES}, INTERNAL: {*ROLES, INTERNAL}}
_KEYS_IN_A_CALL = 16
_ANYONE = Key("", "", INTERNAL)
"""Whom every caller counts as while keys are off."""


class Caller(NamedTuple):
    tenant: str
    role: str
    """The one that the call needs."""
    authorization: str


def role_of(method: MethodDescriptor) -> str:
    options: Any = method.GetOptions()
    return access_pb2.Role.Name(options.Extensions[access_pb2.role]).removeprefix("ROLE_").lower()


class Guard:
    def __init__(self, settings: Settings) -> None:
        self._tenants, self._usual = set(settings.served), settings.tenant
        self._folder = Path(settings.keys_dir) if settings.keys_dir else None
        self._keys: dict[str, Key] = {}
        self._faults: list[str] = []
        self.running: dict[asyncio.Timeout, Caller] = {}
        """The calls under way. Those whose key is revoked are timed out."""
        if self._folder:
            self._keys, _ = keys.read(self._folder)
            if not any(key.role == INTERNAL for key in self._keys.values()):
                raise NotReady(f"{self._folder} has no key for the services: run `endcap keys create --role internal`")

    def admit(self, role: str, headers: Iterable[tuple[str, Any]]) -> Caller:
        given = dict(headers)
        authorization = given.get(KEY_HEADER, "")
        return Caller(self._tenant(given.get(TENANT_HEADER), role, authorization), role, authorization)

    def check(self, caller: Caller) -> None:
        """Refuse a caller who would no longer be admitted."""
        self._tenant(*caller)

    def key(self, authorization: str) -> Key:
        if not self._folder:
            return _ANYONE
        scheme, *secrets = authorization.split(" ", _KEYS_IN_A_CALL)
        if scheme.lower() != "bearer" or not secrets:
            raise Unauthenticated("this needs a key: set ENDCAP_API_KEY, or send `authorization: Bearer KEY`")
        for secret in secrets:
            if key := self._keys.get(keys.digest(secret)):
                return key
        raise Unauthenticated("the key is unknown or revoked")

    async def reread_keys(self) -> None:
        if self._folder and self._adopt(*await asyncio.to_thread(keys.read, self._folder)):
            for timeout, caller in self.running.items():
                try:
                    self.check(caller)
                except (Unauthenticated, Forbidden):
                    if not timeout.expired():
                        timeout.reschedule(0)

    def _tenant(self, named: str | None, role: str, authorization: str) -> str:
        key = self.key(authorization)
        if role not in _MAY[key.role]:
            known = role in _MAY
            raise Forbidden(f"this call needs the role {role}, not {key.role}" if known else "this call is closed")
        tenant = named or key.tenant or self._usual
        if key.tenant and tenant != key.tenant:
            raise Forbidden("the key belongs to another tenant")
        if tenant in self._tenants:
            return tenant
        if named or key.tenant:
            raise NotFound("this deployment does not serve that tenant: see `tenants` in its settings")
        raise InvalidInput(f"name the tenant, with --tenant or the header {TENANT_HEADER}")

    def _adopt(self, found: dict[str, Key], faults: list[str]) -> bool:
        """True if the keys have changed."""
        for fault in set(faults).difference(self._faults):
            log.warning("ignored a key", cause=fault)
        changed, self._keys, self._faults = found != self._keys, found, faults
        return changed
