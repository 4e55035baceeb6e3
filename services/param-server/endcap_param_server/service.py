"""ParameterService."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress

import polars as pl
from prometheus_client import Gauge

from endcap import defaults, limits
from endcap.data import events
from endcap.errors import InvalidInput, Unavailable
from endcap.runtime import experimenting, overview, reports, transfer
from endcap.runtime.server import Loop, Service, every
from endcap.runtime.settings import Settings
from endcap.store import live
from endcap.store.customer_rows import Loader
from endcap.store.store import Store
from endcap.v1 import parameters_pb2 as pb
from endcap.v1.experiment_pb2 import Experiment
from endcap.v1.model_pb2 import Status
from endcap_param_server.feeds import Feeds
from endcap_param_server.fleet import Fleet
from endcap_param_server.library import Library
from endcap_param_server.served_log import ServedLog

_SHARDS = Gauge("endcap_shards", "Shards that have reported lately.", ["tenant"])
_MISSING = Gauge("endcap_slices_missing", "Slices of the live versions that no shard holds.", ["tenant"])
_BEHIND = Gauge("endcap_aliases_behind", "Aliases whose promoted version is not being served yet.", ["tenant"])


class ParameterServer(Service):
    descriptor = pb.DESCRIPTOR.services_by_name["ParameterService"]

    def __init__(self, settings: Settings) -> None:
        self._settings, self._store = settings, Store(settings.data, settings.tenant)
        self._library, self._fleet = Library(self._store), Fleet(settings.deadline_seconds)
        self._redis = live.connect(settings.redis_url) if settings.redis_url else None
        self._loader = Loader(self._redis, live.Keys(settings.tenant)) if self._redis else None
        self._served = ServedLog(self._store)
        self._experiments: list[Experiment] = []
        self._feeds = Feeds(settings, self._store, self._library.feed)
        self._read_store = asyncio.Event()

    def ListVersions(self, request: pb.ListVersionsRequest) -> pb.ListVersionsResponse:
        return pb.ListVersionsResponse(versions=reports.versions(self._store))

    def Promote(self, request: pb.PromoteRequest) -> pb.PromoteResponse:
        self._store.promote(request.version, request.alias or defaults.ALIAS)
        return pb.PromoteResponse()

    def Rollback(self, request: pb.RollbackRequest) -> pb.RollbackResponse:
        return pb.RollbackResponse(version=self._store.roll_back(request.alias or defaults.ALIAS))

    def Release(self, request: pb.ReleaseRequest) -> pb.ReleaseResponse:
        return pb.ReleaseResponse(version=self._store.release(request.alias or defaults.ALIAS))

    def ListRuns(self, request: pb.ListRunsRequest) -> pb.ListRunsResponse:
        return pb.ListRunsResponse(runs=reports.runs(self._store, request.alias or defaults.ALIAS, request.limit))

    def Download(self, request: pb.DownloadRequest) -> Iterator[pb.DownloadResponse]:
        version = request.version or self._store.promoted(request.alias or defaults.ALIAS).version
        if request.HasField("slice"):
            files = self._library.slice(version, request.slice.index, request.slice.count)
        else:
            files = self._library.head(version) if request.head else self._library.whole(version)
        yield from transfer.send(version, files)

    async def Describe(self, request: pb.DescribeRequest) -> pb.DescribeResponse:
        if request.serving_only:
            return pb.DescribeResponse(status=self._serving())
        status = await asyncio.to_thread(overview.completed, await self._running(), self._store, self._settings)
        return pb.DescribeResponse(status=status)

    async def Heartbeat(self, request: pb.HeartbeatRequest) -> pb.HeartbeatResponse:
        if not request.node:
            raise InvalidInput("node is required")
        if request.HasField("shard"):
            limits.check_slice(request.shard.index, request.shard.count)
            limits.check_address(request.shard.address)
        await self._read_store.wait()
        if not self._fleet.aimed:
            raise Unavailable("the parameter server cannot read the store: see its log")
        plan = self._fleet.hear(request)
        plan.experiments.extend(self._experiments)
        plan.revisions.update(self._feeds.revisions())
        return plan

    def LogServed(self, request: pb.LogServedRequest) -> pb.LogServedResponse:
        self._served.add(request.lists)
        return pb.LogServedResponse()

    def GetChanges(self, request: pb.GetChangesRequest) -> Iterator[pb.GetChangesResponse]:
        content = self._feeds.changes(request.version, request.revision, request.pairs).packed()
        for start in range(0, len(content), transfer.CHUNK_BYTES):
            yield pb.GetChangesResponse(data=content[start : start + transfer.CHUNK_BYTES])

    async def Notify(self, request: pb.NotifyRequest) -> pb.NotifyResponse:
        self._feeds.notify(
            await asyncio.to_thread(_events, request.events) if request.events else None, request.products
        )
        return pb.NotifyResponse()

    def GetCustomer(self, request: pb.GetCustomerRequest) -> pb.GetCustomerResponse:
        limits.check_id("customer_id", request.customer_id)
        return pb.GetCustomerResponse(row=self._library.customer(request.version, request.customer_id))

    def ready(self) -> bool:
        """So that one with wrong credentials does not replace one that works."""
        return self._fleet.aimed

    def loops(self, port: int) -> list[Loop]:
        return [
            every(self._store.poll_seconds, self._follow_store),
            every(5, self._tidy),
            every(self._settings.drain_seconds, self._served.write),
            every(overview.note_seconds(self._store), self._note),
            *self._feeds.loops(),
        ]

    async def finish(self) -> None:
        with suppress(Unavailable):
            await asyncio.to_thread(self._served.write)
            await asyncio.to_thread(overview.note, self._store, None)

    def _serving(self) -> Status:
        return Status(running=True, aliases=self._fleet.serving(), shards=self._fleet.shards())

    async def _running(self) -> Status:
        return await asyncio.to_thread(overview.with_backlog, self._serving(), self._redis, self._settings.tenant)

    async def _note(self) -> None:
        await asyncio.to_thread(overview.note, self._store, await self._running())

    async def _follow_store(self) -> None:
        try:
            acting = await asyncio.to_thread(self._store.experiments.in_effect)
            self._experiments = [experimenting.sent(each) for each in acting.values()]
            self._fleet.aim(targets := await asyncio.to_thread(self._library.targets))
        finally:
            self._read_store.set()
        _SHARDS.labels(self._settings.tenant).set(len(self._fleet.shards()))
        _MISSING.labels(self._settings.tenant).set(self._fleet.missing())
        _BEHIND.labels(self._settings.tenant).set(len(targets.items() - self._fleet.serving().items()))
        try:
            loading = await asyncio.to_thread(self._load_customers, set(targets.values()))
        except Unavailable:  # routers then read customers through GetCustomer, so the flip need not wait
            self._fleet.prepared = set(targets.values())
            raise
        self._fleet.prepared = set(targets.values()) - loading

    def _load_customers(self, versions: set[str]) -> set[str]:
        """Put these versions' customers in Redis, and return those that another process is still loading."""
        return {v for v in versions if self._loader and not self._loader.ensure(v, self._library.buckets(v))}

    async def _tidy(self) -> None:
        if self._fleet.settling():
            return
        self._library.keep_only(wanted := self._fleet.wanted())
        self._feeds.keep_only(wanted)
        await asyncio.to_thread(self._store.spare, wanted)
        await asyncio.to_thread(self._store.prune, self._settings.keep_versions)
        if self._loader:
            await asyncio.to_thread(self._loader.keep_only, wanted)


def _events(content: bytes) -> pl.DataFrame:
    try:
        return pl.read_parquet(content, schema=events.SCHEMA).drop_nulls(["key", "product_id", "type", "quantity"])
    except pl.exceptions.PolarsError:
        raise InvalidInput("events must be Parquet with the columns of the lake") from None
