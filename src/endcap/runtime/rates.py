"""Rate limits."""

import time
from collections.abc import Callable

from endcap.errors import Overloaded


class Rate:
    """A token bucket that holds one second's calls, and at least one."""

    def __init__(self, role: str, per_second: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._role, self._per_second, self._clock = role, per_second, clock
        self._most = self._left = max(1.0, per_second)
        self._counted = clock()

    def take(self) -> None:
        now = self._clock()
        self._left, self._counted = min(self._most, self._left + (now - self._counted) * self._per_second), now
        if self._left < 1:
            raise Overloaded(f"this tenant is limited to {self._per_second:g} {self._role} calls a second: slow down")
        self._left -= 1
