"""Ask every slice at once, each through whichever of its replicas answers."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import grpc
from prometheus_client import Counter, Histogram

from endcap.runtime import channels
from endcap.runtime.handlers import BUCKETS, time_left
from endcap.runtime.settings import Settings
from endcap.v1.parameters_pb2 import Replicas
from endcap.v1.shard_pb2_grpc import ShardServiceStub

_FAILURES = Counter("endcap_shard_failures", "Calls to a shard that failed.", ["slice"])
_SECONDS = Histogram("endcap_shard_seconds", "Time that a slice takes to answer.", ["slice"], buckets=BUCKETS)


class Replica:
    """Keeps a stream open for each request that has been under way at once."""

    def __init__(self, stub: Any) -> None:
        self._stub, self._closed = stub, False
        self._idle: dict[str, list[Any]] = defaultdict(list)

    async def ask(self, method: str, request: Any) -> Any:
        """The answer, or None. A stream may have ended while it was idle, so a new one gets a second chance."""
        idle = self._idle[method]
        answer = await self._exchange(idle.pop(), request, idle) if idle else None
        return answer or await self._exchange(getattr(self._stub, method)(), request, idle)

    def close(self) -> None:
        """Requests that are under way still get their answers."""
        self._closed = True
        for streams in self._idle.values():
            while streams:
                streams.pop().cancel()

    async def _exchange(self, stream: Any, request: Any, idle: list[Any]) -> Any:
        answer = None
        try:
            with suppress(grpc.RpcError, asyncio.InvalidStateError):
                await stream.write(request)
                answer = await stream.read() or None
        finally:
            stream.cancel() if answer is None or self._closed else idle.append(stream)
        return answer


class FanOut:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._replicas: dict[str, Replica] = {}
        self._slices: list[list[Replica]] = []
        self._turn = 0

    def follow(self, slices: Sequence[Replicas]) -> None:
        # A channel that is dropped closes once its calls have ended.
        addresses = {address for replicas in slices for address in replicas.addresses}
        for address in self._replicas.keys() - addresses:
            self._replicas.pop(address).close()
        for address in addresses.difference(self._replicas):
            self._replicas[address] = Replica(ShardServiceStub(channels.async_channel(address, self._settings)))
        self._slices = [[self._replicas[address] for address in replicas.addresses] for replicas in slices]

    async def ask(self, method: str, request: Any) -> tuple[list[Any], bool]:
        """The answers, and whether every slice gave one."""
        self._turn += 1
        asking = [self._ask(index, replicas, method, request) for index, replicas in enumerate(self._slices)]
        outcomes = [await asking[0]] if len(asking) == 1 else await asyncio.gather(*asking)
        answers = [answer for answer in outcomes if answer is not None]
        return answers, 0 < len(answers) == len(asking)

    async def _ask(self, index: int, replicas: list[Replica], method: str, request: Any) -> Any:
        """An attempt gets half of the time that is left."""
        turn, started = self._turn, time.monotonic()
        for attempt in range(len(replicas)):
            with suppress(TimeoutError):
                async with asyncio.timeout(time_left() / 2):
                    if answer := await replicas[(turn + attempt) % len(replicas)].ask(method, request):
                        _SECONDS.labels(index).observe(time.monotonic() - started)
                        return answer
            _FAILURES.labels(index).inc()
        return None
