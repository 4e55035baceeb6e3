"""Decide whether a request is served, and with how much work, from how long it waits and how long it has left."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from prometheus_client import Counter

from endcap.errors import Overloaded
from endcap.ranking.placing import Level

AT_ONCE, QUEUE_LENGTH = 6, 2_000
_PACE = 30  # turns of the event loop, of which an idle one takes microseconds
_SIMPLE, _TRENDING, _SHED = 1 / 10, 1 / 5, 1 / 3
"""Each begins once a request has waited this share of its time."""
_HEADROOM = 4  # times the usual cost: a shard is given only half of what is left
_STEP = 1.05
_REFUSED = Counter("endcap_shed", "Requests refused because the router was too busy.")


class Admission:
    """It keeps no memory of an overload, so the first request after one gets full service."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._waiting: deque[tuple[float, asyncio.Future[None]]] = deque()
        self._serving = 0
        self._admitting = False
        self._usual = {Level.FULL: 0.002, Level.SIMPLE: 0.001}
        """A running median of the seconds that each level takes."""

    @asynccontextmanager
    async def turn(self, seconds: float) -> AsyncIterator[Level]:
        """For a request that has so long. One that has for ever is never refused, nor stepped down."""
        arrived = self._clock()
        if self._serving or self._waiting:
            await self._wait(arrived, seconds)
        else:
            self._serving += 1
        try:
            started = self._clock()
            yield (level := self._level(started - arrived, seconds))
            if level in self._usual:
                self._usual[level] *= _STEP if self._clock() - started > self._usual[level] else 1 / _STEP
        finally:
            self._leave()

    async def _wait(self, arrived: float, seconds: float) -> None:
        longest = arrived - self._waiting[0][0] if self._waiting else 0
        if longest > _SHED * seconds or (len(self._waiting) >= QUEUE_LENGTH and seconds < float("inf")):
            _shed()
        admitted = asyncio.get_running_loop().create_future()
        self._waiting.append((arrived, admitted))
        self._keep_admitting()
        try:
            await admitted
        except asyncio.CancelledError:
            if not admitted.cancelled():
                self._leave()
            raise

    def _level(self, waited: float, seconds: float) -> Level:
        if waited > 2 * _SHED * seconds:
            _shed()
        for level, patience in ((Level.FULL, _SIMPLE), (Level.SIMPLE, _TRENDING)):
            if waited <= patience * seconds:
                if seconds - waited > _HEADROOM * self._usual[level]:
                    return level
                self._usual[level] /= _STEP**0.2  # or a level that is never tried would never be found quick again
        return Level.TRENDING

    def _leave(self) -> None:
        self._serving -= 1
        self._keep_admitting()

    def _keep_admitting(self) -> None:
        if self._waiting and not self._admitting and self._serving < AT_ONCE:
            self._admitting = True
            self._admit(_PACE)

    def _admit(self, turns: int) -> None:
        """gRPC hands over one new call every few turns of the event loop, and hides the rest in a queue of its own.
        Admitting few, and much more slowly than that, brings any backlog here, where its age is known.
        """
        if turns:
            asyncio.get_running_loop().call_soon(self._admit, turns - 1)
            return
        while self._waiting:
            if not (admitted := self._waiting.popleft()[1]).cancelled():
                self._serving += 1
                admitted.set_result(None)
                break
        self._admitting = False
        self._keep_admitting()


def _shed() -> None:
    _REFUSED.inc()
    raise Overloaded("the router is too busy to answer in time: try again, or add a router")
