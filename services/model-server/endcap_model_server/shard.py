"""ShardService."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from prometheus_client import Counter

from endcap import limits
from endcap.compute import growing
from endcap.compute.sparse import Sparse
from endcap.errors import NotFound
from endcap.freshness.refreshing import Live
from endcap.ranking import path
from endcap.ranking.catalogue import Catalogue
from endcap.ranking.customers import Customers
from endcap.ranking.eligible import Eligible
from endcap.ranking.model import Model
from endcap.ranking.shelf import Shelf
from endcap.ranking.version import Search
from endcap.runtime import channels
from endcap.runtime.server import Loop
from endcap.runtime.settings import Settings
from endcap.store import layout
from endcap.v1 import model_pb2, parameters_pb2
from endcap.v1 import shard_pb2 as pb
from endcap_model_server import wire
from endcap_model_server.handover import Handover
from endcap_model_server.node import HEARTBEAT_SECONDS, Node

_SEARCHES = Counter("endcap_shard_searches", "Searches that this shard was sent.")
_INLINE_PRODUCTS = 250_000
"""A slice this small is searched within a millisecond, which is not worth a trip to another thread."""


@dataclass(frozen=True)
class Slice:
    shelf: Shelf
    catalogue: Catalogue

    @classmethod
    def of(cls, model: Model) -> Self:
        """Searched once, which builds its indexes and loads its kernels."""
        held, nobody = cls(model.shelf, model.head.catalogue), Customers.from_rows(model.head, [None])
        held.search(wire.search_request("", Search(nobody.stack, Eligible(held.catalogue, Sparse.empty(1)), 1, 1)))
        return held

    def search(self, request: pb.SearchRequest) -> pb.SearchResponse:
        return wire.search_response(path.search(self.shelf, *wire.search_of(request, self.shelf, self.catalogue)))


class Shard(Node[Slice]):
    descriptor = pb.DESCRIPTOR.services_by_name["ShardService"]

    def __init__(self, settings: Settings, index: int, count: int) -> None:
        limits.check_slice(index, count)
        super().__init__(settings)
        self._index, self._count, self._address = index, count, ""
        self._handover = Handover()

    async def Search(self, requests: AsyncIterator[pb.SearchRequest]) -> AsyncIterator[pb.SearchResponse]:
        async for request in requests:
            _SEARCHES.inc()
            yield await self._search(request)

    async def GetVectors(self, requests: AsyncIterator[pb.GetVectorsRequest]) -> AsyncIterator[pb.GetVectorsResponse]:
        async for request in requests:
            yield wire.vectors_response(request, self._slice(request.version).shelf.shapes)

    def loops(self, port: int) -> list[Loop]:
        self._address = channels.address(self.settings.advertised_host or self.settings.host, port)
        return super().loops(port)

    def ready(self) -> bool:
        """With every live version or, before the first has gone live, with one that is coming."""
        if self.plan is None or (self.plan.live and not self.versions):
            return False
        return all(version in self.versions for version in self.plan.live.values() if version)

    def follow(self, plan: parameters_pb2.HeartbeatResponse) -> None:
        super().follow(plan)
        self._handover.follow(plan)

    async def hand_over(self) -> None:
        if self.settings.handover_seconds:
            await self._handover.wait(self.settings.handover_seconds)

    async def leave(self) -> None:
        await super().leave()
        await asyncio.sleep(5 * HEARTBEAT_SECONDS)  # until the routers have heard

    def report(self) -> parameters_pb2.HeartbeatRequest:
        shard = model_pb2.Shard(index=self._index, count=self._count, address=self._address, versions=self.versions)
        return self._handover.marked(parameters_pb2.HeartbeatRequest(shard=shard))

    def part(self) -> parameters_pb2.DownloadRequest:
        return parameters_pb2.DownloadRequest(slice=parameters_pb2.Slice(index=self._index, count=self._count))

    def open(self, folder: Path) -> Live:
        growing.summed(Sparse.empty(0), Sparse.empty(0))  # which loads its kernel
        head = replace(layout.read_head(folder), ranker=None)
        return Live.of(Model(head, layout.read_shapes(folder)), self._index, self._count)

    def prepare(self, model: Model) -> Slice:
        return Slice.of(model)

    async def _search(self, request: pb.SearchRequest) -> pb.SearchResponse:
        """Apart from `Search`, so that an idle stream keeps no old version in memory."""
        held = self._slice(request.version)
        small = len(held.shelf.products) < _INLINE_PRODUCTS
        return held.search(request) if small else await asyncio.to_thread(held.search, request)

    def _slice(self, version: str) -> Slice:
        if version not in self.versions:
            raise NotFound(f"this shard has not loaded version {version!r:.80}")
        return self.versions[version]
