"""What shards and routers share: report to the parameter server, and hold the versions that it asks for."""

import asyncio
import tempfile
import uuid
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path
from typing import Any, Generic, TypeVar

from endcap.errors import EndcapError
from endcap.runtime import channels, transfer
from endcap.runtime.logs import log
from endcap.runtime.server import Loop, Service, every
from endcap.runtime.settings import Settings
from endcap.v1 import parameters_pb2 as pb
from endcap.v1.parameters_pb2_grpc import ParameterServiceStub

Held = TypeVar("Held")
HEARTBEAT_SECONDS = 0.2


class Node(Service, ABC, Generic[Held]):
    """While the parameter server is down, a node carries on with its last plan."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.versions: dict[str, Held] = {}
        self.plan: pb.HeartbeatResponse | None = None
        self.parameters: Any = ParameterServiceStub(channels.async_channel(settings.param_server, settings))
        self._name = uuid.uuid4().hex

    @abstractmethod
    def report(self) -> pb.HeartbeatRequest: ...

    @abstractmethod
    def part(self) -> pb.DownloadRequest:
        """Which files of a version it needs."""

    @abstractmethod
    def open(self, version: str, folder: Path) -> Held:
        """Load them and compile what they need, so that no request waits. The folder is deleted afterwards."""

    def follow(self, plan: pb.HeartbeatResponse) -> None:
        self.plan = plan
        self.versions = {version: held for version, held in self.versions.items() if version in plan.wanted}

    def loops(self, port: int) -> list[Loop]:
        return [every(HEARTBEAT_SECONDS, self._beat), every(HEARTBEAT_SECONDS / 2, self._load_wanted)]

    async def leave(self) -> None:
        with suppress(EndcapError):
            await self._beat(leaving=True)

    async def _beat(self, leaving: bool = False) -> None:
        report = self.report()
        report.node, report.leaving = self._name, leaving or report.leaving
        with channels.calling("param-server", self.settings.param_server):
            plan = await self.parameters.Heartbeat(report, timeout=1 if leaving else 30, wait_for_ready=not leaving)
        self.follow(plan)

    async def _load_wanted(self) -> None:
        plan, failure = self.plan or pb.HeartbeatResponse(), None
        for version in sorted(plan.wanted, key=lambda version: version not in plan.live.values()):
            if version not in self.versions:
                try:
                    held = await asyncio.to_thread(self._download, version)
                except EndcapError as error:  # one bad version must not hold up the others
                    failure = error
                    continue
                self.versions[version] = held
                log.info("loaded a version", version=version)
        if failure:
            await asyncio.sleep(1)
            raise failure

    def _download(self, version: str) -> Held:
        request, target = self.part(), self.settings.param_server
        request.version = version
        with (
            tempfile.TemporaryDirectory(prefix="endcap-") as folder,
            channels.channel(target, self.settings) as channel,
        ):
            with channels.calling("param-server", target):
                transfer.receive(ParameterServiceStub(channel).Download(request, timeout=3600), Path(folder))
            return self.open(version, Path(folder))
