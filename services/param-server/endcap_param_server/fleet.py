"""Decide what is live from what shards and routers report. None of it is stored: a restart hears it all again."""

import math
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from endcap.errors import Unavailable
from endcap.v1.model_pb2 import Shard
from endcap.v1.parameters_pb2 import HeartbeatRequest, HeartbeatResponse, Replicas

SILENCE_SECONDS = 5.0
"""After this long a silent node counts as gone. A new parameter server listens as long before it drops anything,
counting from the first report, since a load balancer may be slow to let the nodes through."""


@dataclass
class _Node:
    report: HeartbeatRequest
    joined: float
    heard: float


class Fleet:
    def __init__(self, drain_seconds: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._started, self._linger = clock, math.inf, drain_seconds + SILENCE_SECONDS
        self._nodes: dict[str, _Node] = {}
        self._targets: Mapping[str, str] = {}
        self._live: dict[str, str] = {}
        self._needed: dict[str, float] = {}
        self._count = 0
        self.aimed = False
        self.prepared: Collection[str] = ()
        """The versions whose customers routers can read."""

    def aim(self, targets: Mapping[str, str]) -> None:
        """Set the version that each alias should serve."""
        self._targets, self.aimed = targets, True

    def settling(self) -> bool:
        return self._clock() < self._started + SILENCE_SECONDS

    def hear(self, report: HeartbeatRequest) -> HeartbeatResponse:
        now, settling = self._clock(), self.settling()
        self._started = min(self._started, now)
        joined = self._nodes[report.node].joined if report.node in self._nodes else now
        if address := report.shard.address:  # a restarted shard has not loaded what the one before it had
            self._nodes = {name: node for name, node in self._nodes.items() if node.report.shard.address != address}
        self._nodes[report.node] = _Node(report, joined, heard=-math.inf if report.leaving else now)
        self._live = {**report.serving, **self._live}
        self._needed |= dict.fromkeys([*report.serving.values(), *(report.shard.versions if settling else ())], now)
        self._flip()
        if relieved := report.retiring and not settling and not self._needs(report.shard):
            self._nodes.pop(report.node, None)
        slices = self._holders(self._count, self._live.values())
        if settling and report.serving and not (slices and all(slices)):
            raise Unavailable("the parameter server is starting")
        return HeartbeatResponse(
            wanted=sorted(self.wanted()),
            live=dict.fromkeys(self._targets, "") | self._live,
            slices=[Replicas(addresses=addresses) for addresses in slices],
            relieved=relieved,
        )

    def wanted(self) -> set[str]:
        """The versions that are coming, live, or may still have requests under way."""
        now = self._clock()
        self._needed = {version: when for version, when in self._needed.items() if when > now - self._linger}
        return {*self._targets.values(), *self._live.values(), *self._needed}

    def serving(self) -> dict[str, str]:
        """What the routers serve. While they differ, that is the version on its way out."""
        routers = [node.report.serving for node in self._present() if not node.report.HasField("shard")]
        behind = {alias: v for serving in routers for alias, v in serving.items() if v != self._live[alias]}
        return {alias: version for serving in routers for alias, version in serving.items()} | behind

    def shards(self) -> list[Shard]:
        found = (node.report.shard for node in self._present() if node.report.HasField("shard"))
        return sorted(found, key=lambda shard: (shard.count, shard.index, shard.address))

    def missing(self) -> int:
        """How many slices no shard can serve."""
        return self._holders(self._count, self._live.values()).count([])

    def _flip(self) -> None:
        live, targets = self._live.values(), self._targets.values()
        self._count = self._whole_set(live) or self._whole_set(targets) or self._count or self._partial_set()
        self._needed |= dict.fromkeys(live, self._clock())
        ready = {alias: version for alias, version in self._targets.items() if version in self.prepared}
        # Together first, because no shard may be able to load what several aliases are leaving.
        for change in (ready, *({alias: version} for alias, version in ready.items())):
            now, then = self._holders(self._count, live), self._holders(self._count, (self._live | change).values())
            if then and all(after and set(before) <= set(after) for before, after in zip(now, then, strict=True)):
                self._live.update(change)

    def _needs(self, shard: Shard) -> bool:
        """Whether routers use this shard, and no other that is staying could stand in for it."""
        if not self._live or shard.count != self._count:
            return False
        holders = self._holders(shard.count, self._live.values())[shard.index]
        return shard.address in holders and not self._staying().intersection(holders)

    def _staying(self) -> set[str]:
        return {node.report.shard.address for node in self._present() if not node.report.retiring}

    def _partial_set(self) -> int:
        """After a restart with a shard down: the number of slices according to any that has the live versions."""
        live = set(self._live.values())
        return next((shard.count for shard in self.shards() if live and live <= set(shard.versions)), 0)

    def _whole_set(self, versions: Collection[str]) -> int | None:
        """The number of slices in the newest set of shards with all of these versions. A retiring set comes last."""
        newest_first = sorted(self._present(), key=lambda node: -node.joined)
        counts = dict.fromkeys(node.report.shard.count for node in newest_first)
        sets, staying = {count: self._holders(count, versions) for count in counts if count}, self._staying()
        whole = [count for count, slices in sets.items() if all(slices)]
        return max(whole, key=lambda count: all(map(staying.intersection, sets[count])), default=None)

    def _holders(self, count: int, versions: Collection[str]) -> list[list[str]]:
        """For each of `count` slices, the addresses of the shards that have all these versions."""
        slices: list[list[str]] = [[] for _ in range(count)]
        for shard in self.shards():
            if shard.count == count and set(versions) <= set(shard.versions):
                slices[shard.index].append(shard.address)
        return slices

    def _present(self) -> list[_Node]:
        oldest = self._clock() - SILENCE_SECONDS
        self._nodes = {name: node for name, node in self._nodes.items() if node.heard > oldest}
        return list(self._nodes.values())
