"""What shards and routers share: report to the parameter server, and keep the versions that it asks for current."""

import asyncio
import tempfile
import time
import uuid
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path
from typing import Any, Generic, TypeVar

from prometheus_client import Gauge

from endcap.errors import EndcapError
from endcap.freshness.changes import Changes
from endcap.freshness.refreshing import Live
from endcap.ranking.model import Model
from endcap.runtime import channels, transfer
from endcap.runtime.logs import log
from endcap.runtime.server import Loop, Service, every
from endcap.runtime.settings import Settings
from endcap.v1 import parameters_pb2 as pb
from endcap.v1.parameters_pb2_grpc import ParameterServiceStub

Held = TypeVar("Held")
HEARTBEAT_SECONDS = 0.2
_LAG = Gauge("endcap_live_lag_seconds", "Since this node last had the newest live state.", ["tenant"])


class Node(Service, ABC, Generic[Held]):
    """While the parameter server is down, a node carries on with its last plan."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.versions: dict[str, Held] = {}
        self.plan: pb.HeartbeatResponse | None = None
        self.parameters: Any = ParameterServiceStub(channels.async_channel(settings.param_server, settings))
        self._live: dict[str, Live] = {}
        self._behind, self._current_at = asyncio.Event(), time.monotonic()
        self._refreshing = asyncio.Lock()
        self._name = uuid.uuid4().hex

    @abstractmethod
    def report(self) -> pb.HeartbeatRequest: ...

    @abstractmethod
    def part(self) -> pb.DownloadRequest:
        """Which files of a version it needs."""

    @abstractmethod
    def open(self, folder: Path) -> Live:
        """Load them. The folder is deleted afterwards."""

    @abstractmethod
    def prepare(self, model: Model) -> Held:
        """Compile and index what each new state of the model needs, so that no request waits."""

    def follow(self, plan: pb.HeartbeatResponse) -> None:
        self.plan = plan
        self.versions = {version: held for version, held in self.versions.items() if version in plan.wanted}
        self._live = {version: self._live[version] for version in self.versions}

    def loops(self, port: int) -> list[Loop]:
        _LAG.labels(self.settings.tenant).set_function(lambda: time.monotonic() - self._current_at)
        beats, loads = every(HEARTBEAT_SECONDS, self._beat), every(HEARTBEAT_SECONDS / 2, self._load_wanted)
        return [beats, loads, every(0, self._refresh), every(HEARTBEAT_SECONDS, self._pair)]

    async def leave(self) -> None:
        with suppress(EndcapError):
            await self._beat(leaving=True)

    async def _beat(self, leaving: bool = False) -> None:
        report = self.report()
        report.node, report.leaving = self._name, leaving or report.leaving
        with channels.calling("param-server", self.settings.param_server):
            plan = await self.parameters.Heartbeat(report, timeout=1 if leaving else 30, wait_for_ready=not leaving)
        self.follow(plan)
        self._behind.set()

    async def _refresh(self) -> None:
        """After a heartbeat, fetch what has changed."""
        await self._behind.wait()
        self._behind.clear()
        plan, heard, failure = self.plan or pb.HeartbeatResponse(), time.monotonic(), None
        for version, live in self._live.copy().items():
            if live.revision != plan.revisions.get(version):
                try:
                    async with self._refreshing:
                        self._hold(version, *await self._caught_up(version, self._live.get(version, live)))
                except EndcapError as error:
                    failure = error
        if failure:
            raise failure
        self._current_at = heard

    async def _pair(self) -> None:
        for version, live in self._live.copy().items():
            if live.unpaired:
                await self._take_over(version, live)

    async def _take_over(self, version: str, live: Live) -> None:
        """Do what takes long on a copy, while refreshes go on. The copy then catches up with those."""
        live, _ = await self._caught_up(version, live, pairs=bool(live.trained.shapes))
        async with self._refreshing:
            self._hold(version, *await self._caught_up(version, live))

    async def _caught_up(self, version: str, live: Live, pairs: bool = False) -> tuple[Live, Held]:
        def apply(content: bytes) -> tuple[Live, Held]:
            current = live.refreshed(Changes.unpacked(content))
            return current, self.prepare(current.model)

        with channels.calling("param-server", self.settings.param_server):
            pieces = self.parameters.GetChanges(
                pb.GetChangesRequest(version=version, revision=live.revision, pairs=pairs), timeout=600
            )
            content = b"".join([piece.data async for piece in pieces])
        return await asyncio.to_thread(apply, content)

    def _hold(self, version: str, live: Live, held: Held) -> None:
        self._live[version], self.versions[version] = live, held
        if self.plan:
            self.follow(self.plan)

    async def _load_wanted(self) -> None:
        plan, failure = self.plan or pb.HeartbeatResponse(), None
        for version in sorted(plan.wanted, key=lambda version: version not in plan.live.values()):
            if version not in self.versions:
                try:
                    await self._take_over(version, await asyncio.to_thread(self._download, version))
                except EndcapError as error:  # one bad version must not hold up the others
                    failure = error
                    continue
                log.info("loaded a version", version=version)
        if failure:
            await asyncio.sleep(1)
            raise failure

    def _download(self, version: str) -> Live:
        request, target = self.part(), self.settings.param_server
        request.version = version
        with (
            tempfile.TemporaryDirectory(prefix="endcap-") as folder,
            channels.channel(target, self.settings) as channel,
        ):
            with channels.calling("param-server", target):
                transfer.receive(ParameterServiceStub(channel).Download(request, timeout=3600), Path(folder))
            return self.open(Path(folder))
