"""Ask every slice at once, each through whichever of its replicas answers."""

from collections.abc import Sequence
from typing import Any

import grpc
from prometheus_client import Counter

from endcap.runtime import channels
from endcap.runtime.handlers import time_left
from endcap.runtime.settings import Settings
from endcap.v1.parameters_pb2 import Replicas
from endcap.v1.shard_pb2_grpc import ShardServiceStub

_FAILURES = Counter("endcap_shard_failures", "Calls to a shard that failed.", ["slice"])


class FanOut:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._stubs: dict[str, Any] = {}
        self._slices: list[list[Any]] = []
        self._turn = 0

    def follow(self, slices: Sequence[Replicas]) -> None:
        # A channel that is dropped closes once its calls have ended.
        addresses = {address for replicas in slices for address in replicas.addresses}
        self._stubs = {
            at: self._stubs.get(at) or ShardServiceStub(channels.async_channel(at, self._settings)) for at in addresses
        }
        self._slices = [[self._stubs[address] for address in replicas.addresses] for replicas in slices]

    async def ask(self, method: str, request: Any) -> tuple[list[Any], bool]:
        """The answers, and whether every slice gave one. An attempt gets half of the time that is left."""
        self._turn += 1
        turn, slices, answers = self._turn, self._slices, {}
        for attempt in range(max(map(len, slices), default=0)):
            calls = {
                index: getattr(replicas[(turn + attempt) % len(replicas)], method)(request, timeout=time_left() / 2)
                for index, replicas in enumerate(slices)
                if index not in answers and attempt < len(replicas)
            }
            for index, call in calls.items():  # all are already under way
                try:
                    answers[index] = await call
                except grpc.RpcError:
                    _FAILURES.labels(index).inc()
        return list(answers.values()), 0 < len(answers) == len(slices)
