"""API keys: a folder with a file for each, which is also how Kubernetes mounts a Secret.

A tenant's is named `<tenant>.<role>.<name>`, and holds `sha256:<hex>` or the key itself. The services' own is named
`internal.<name>`, and always holds the key, because they have to send it. Keys are random, so a fast hash will do.
"""

import os
import re
import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path

from endcap import limits
from endcap.errors import InvalidInput, NotFound, Unavailable

ROLES = ("recommend", "write", "admin")
INTERNAL = "internal"
_NAME = limits.NAME.strip("^$")
_INTERNAL_ID = rf"{INTERNAL}\.{_NAME}"
_ID = re.compile(rf"(?P<tenant>{_NAME})\.(?P<role>{'|'.join(ROLES)})\.{_NAME}|{_INTERNAL_ID}")


@dataclass(frozen=True)
class Key:
    id: str
    """Its file's name."""
    tenant: str
    """Empty for an internal key."""
    role: str


def digest(secret: str) -> str:
    return sha256(secret.encode()).hexdigest()


def read(folder: Path) -> tuple[dict[str, Key], list[str]]:
    """The keys by their digests, and what is wrong with each other file. One bad file must not block a revocation."""
    files: dict[str, list[Key]] = {}
    faults = []
    for name, content in _contents(folder, ""):
        try:
            key, hashed = _parsed(name, content)
            files.setdefault(hashed, []).append(key)
        except InvalidInput as error:
            faults.append(str(error))
    faults += [f"{' and '.join(key.id for key in same)} hold the same key" for same in files.values() if same[1:]]
    clear = {hashed: same[0] for hashed, same in files.items() if len({(key.tenant, key.role) for key in same}) == 1}
    return clear, faults


def internal(folder: Path) -> list[str]:
    """The services' own keys."""
    files = _contents(folder, f"{INTERNAL}.")
    return [content for name, content in files if re.fullmatch(_INTERNAL_ID, name) and _is_secret(content)]


def create(folder: Path, tenant: str, role: str, name: str = "") -> tuple[str, str]:
    """Add a key, and return its id and the key itself."""
    if role not in (*ROLES, INTERNAL):
        raise InvalidInput(f"there is no role called {role!r}: choose from {', '.join(ROLES)}, {INTERNAL}")
    name = name or f"{datetime.now(UTC):%Y%m%d}-{secrets.token_hex(3)}"
    limits.check_name("a key's name", name)
    limits.check_name("tenant", tenant)
    secret = f"endcap_{secrets.token_hex(32)}"
    id, content = (
        (f"{role}.{name}", secret) if role == INTERNAL else (f"{tenant}.{role}.{name}", f"sha256:{digest(secret)}")
    )
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        with open(folder / id, "x", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(content)
    except OSError as error:
        raise InvalidInput(f"cannot create {folder / id}: {error.strerror}") from None
    return id, secret


def revoke(folder: Path, id: str) -> None:
    if not (_ID.fullmatch(id) and (folder / id).is_file()):
        raise NotFound(f"there is no such key in {folder}: `endcap keys list` shows their ids")
    if [key.id for key in read(folder)[0].values() if key.role == INTERNAL] == [id]:
        raise InvalidInput(f"the services need {id}: first run `endcap keys create --role {INTERNAL}`")
    try:
        (folder / id).unlink()
    except OSError as error:
        raise InvalidInput(f"cannot delete {folder / id}: {error.strerror}") from None


def _contents(folder: Path, prefix: str) -> Iterator[tuple[str, str]]:
    """Hidden entries are passed over: Kubernetes keeps its own there."""
    try:
        for path in sorted(folder.iterdir()):
            if path.name.startswith(prefix) and not path.name.startswith("."):
                try:
                    yield path.name, path.read_text("utf-8-sig", "replace").strip()
                except FileNotFoundError:  # revoked just now
                    continue
                except (PermissionError, IsADirectoryError):
                    yield path.name, ""
    except OSError as error:
        advice = "" if folder.exists() else "; `endcap keys create` makes the folder"
        raise Unavailable(f"cannot read the keys in {folder}: {error.strerror}{advice}") from None


def _parsed(name: str, content: str) -> tuple[Key, str]:
    if not (match := _ID.fullmatch(name)):
        raise InvalidInput(f"{name} is not named TENANT.{'|'.join(ROLES)}.NAME or {INTERNAL}.NAME")
    key = Key(name, match["tenant"] or "", match["role"] or INTERNAL)
    if key.tenant and (hashed := re.fullmatch(r"sha256:([0-9a-f]{64})", content.lower())):
        return key, hashed[1]
    if _is_secret(content):
        return key, digest(content)
    wanted = "a key of 32 to 256 ASCII characters without spaces" + (", or sha256:HEX" if key.tenant else "")
    raise InvalidInput(f"{name} must be a readable file that holds {wanted}")


def _is_secret(content: str) -> bool:
    return bool(re.fullmatch(r"(?!(?i:sha256:))[!-~]{32,256}", content))
