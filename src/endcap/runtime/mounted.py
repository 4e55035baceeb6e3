"""Follow files that change in place, as a mounted Secret does."""

import time
from collections.abc import Callable
from typing import Generic, TypeVar

from endcap.errors import EndcapError

Value = TypeVar("Value")
REREAD_SECONDS = 1.0


class Mounted(Generic[Value]):
    """What `read` returns, at most a second old. The first reading must succeed; later the last good one stands."""

    def __init__(self, read: Callable[[], Value]) -> None:
        self._read, self._value, self._due = read, read(), time.monotonic() + REREAD_SECONDS

    def __call__(self) -> Value:
        if time.monotonic() > self._due:
            try:
                self.refresh()
            except EndcapError:
                return self._value
        return self._value

    def refresh(self) -> None:
        self._due = time.monotonic() + REREAD_SECONDS
        self._value = self._read()
