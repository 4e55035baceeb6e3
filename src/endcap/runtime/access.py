"""Check the settings of access before a service relies on them."""

from pathlib import Path

from endcap.runtime import keys, ports, tls
from endcap.runtime.guard import Guard
from endcap.runtime.settings import Settings


def check(settings: Settings) -> str:
    """Raise what would stop a service from starting, or say how it would be guarded."""
    ports.check(settings, [])
    Guard(settings)
    found, faults = keys.read(Path(settings.keys_dir)) if settings.keys_dir else ({}, [])
    parts = [f"{len(found)} keys" if found else f"open to whoever can reach {settings.host}"]
    if settings.tls_dir:
        tls.read_for_server(Path(settings.tls_dir), settings.require_client_certificate)
        parts.append("mutual TLS" if settings.require_client_certificate else "TLS")
    return "; ".join([*parts, *faults])
