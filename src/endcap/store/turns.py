"""Let a slow writer commit among quick ones, as a large import must among drains.

This is a courtesy that saves work. Correctness rests on the commit itself, which fails if it was overtaken.
"""

import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager

from endcap.store.location import Location

_CLAIM = "_turn"  # Delta's vacuum leaves names with an underscore alone
_SPARE_SECONDS = 5


@contextmanager
def turns(location: Location) -> Iterator[Iterator[None]]:
    """Attempts without end. Asking for another claims the table for as long as it should take."""
    name, claimed = uuid.uuid4().hex, False

    def attempts() -> Iterator[None]:
        nonlocal claimed
        while True:
            while holder(location) not in (None, name):
                time.sleep(0.05)
            start = time.time()
            yield
            until = time.time() + 2 * (time.time() - start) + _SPARE_SECONDS  # it lapses if this process is killed
            claimed = holder(location) in (None, name) and location.write(_CLAIM, f"{name} {until}".encode())

    try:
        yield attempts()
    finally:
        if claimed and holder(location) in (None, name):
            location.delete([_CLAIM])


def holder(location: Location) -> str | None:
    name, until = (location.read(_CLAIM) or b"nobody 0").decode().split()
    return name if float(until) > time.time() else None
