"""The failures that users can act on. Each message says what is wrong and what to do about it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any


class EndcapError(Exception):
    """The base of every error that Endcap raises on purpose."""


class InvalidInput(EndcapError):
    """A file, request or setting is wrong, and sending it again will not help."""


class NotFound(EndcapError):
    """The named file, version, alias or job does not exist."""


class NotReady(EndcapError):
    """Something else has to happen first, such as an import before training."""


class Unavailable(EndcapError):
    """A server or the store cannot be reached now. It is safe to try again."""


class Overloaded(Unavailable):
    """There is more work than can be done, or than the caller is allowed. Try again after a pause."""


class Unauthenticated(EndcapError):
    """The call has no key, or one that is unknown or revoked."""


class Forbidden(EndcapError):
    """The key's role or tenant does not allow the call."""


class Corrupt(EndcapError):
    """Stored or transferred data fails its checksum."""


class Cancelled(EndcapError):
    """The work was stopped on request."""


@contextmanager
def validating(subject: str) -> Iterator[None]:
    """Turn a pydantic error into one line that names each wrong field of `subject`."""
    from pydantic import ValidationError

    try:
        yield
    except ValidationError as error:
        raise InvalidInput(f"{subject}: {'; '.join(map(_worded, error.errors()))}") from None


def _worded(fault: Mapping[str, Any]) -> str:
    field, problem = ".".join(map(str, fault["loc"])), str(fault["msg"]).removeprefix("Value error, ")
    if fault["type"] == "extra_forbidden":
        return f"{field} is unknown"
    return f"{field}: {problem}" if field else problem
