"""IngestService."""

import asyncio
import threading
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from types import MappingProxyType

from prometheus_client import Counter, Gauge

from endcap import limits
from endcap.errors import NotReady, Unavailable
from endcap.runtime import reports
from endcap.runtime.logs import log
from endcap.runtime.server import Loop, Service, every
from endcap.runtime.settings import NO_REDIS, Settings
from endcap.store import erasure, forgotten, live
from endcap.store.live_erasure import LiveErasure
from endcap.store.store import Store
from endcap.store.stream import EventStream
from endcap.v1 import ingest_pb2 as pb
from endcap_ingest import messages
from endcap_ingest.follower import Follower
from endcap_ingest.herald import PAUSE_SECONDS, Herald

_EVENTS = Counter("endcap_events", "Live events, by whether they were new.", ["tenant", "outcome"])
_UNDRAINED = Gauge("endcap_undrained_events", "Events that only Redis holds.", ["tenant"])
_LAG = Gauge("endcap_undrained_seconds", "How long the oldest of them has waited.", ["tenant"])


class Ingest(Service):
    descriptor = pb.DESCRIPTOR.services_by_name["IngestService"]
    deadlines = MappingProxyType({"Forget": 3600.0})

    def __init__(self, settings: Settings) -> None:
        self._settings, self._store = settings, Store(settings.data, settings.tenant)
        self._herald = Herald(settings)
        self._stream: EventStream | None = None
        self._tombstones, self._erasing = forgotten.NONE, threading.Lock()
        self._erasure = LiveErasure(self._store, settings.redis_url) if settings.redis_url else None
        if settings.redis_url:
            client = live.connect(settings.redis_url)
            self._follower = Follower(self._store, client)
            self._stream = EventStream(
                client,
                live.Keys(settings.tenant),
                repeat_window=settings.repeat_window_seconds,
                replicas=settings.redis_replicas,
                capacity=settings.undrained_limit,
            )
            self._stream.check()

    def WriteEvents(self, request: pb.WriteEventsRequest) -> pb.WriteEventsResponse:
        return pb.WriteEventsResponse(**self._write_events(request.events))

    async def StreamEvents(
        self, requests: AsyncIterator[pb.StreamEventsRequest]
    ) -> AsyncIterator[pb.StreamEventsResponse]:
        async for request in requests:
            yield pb.StreamEventsResponse(**await asyncio.to_thread(self._write_events, request.events))

    def WriteProducts(self, request: pb.WriteProductsRequest) -> pb.WriteProductsResponse:
        return pb.WriteProductsResponse(changed=self._write_products(request.products))

    async def StreamProducts(
        self, requests: AsyncIterator[pb.StreamProductsRequest]
    ) -> AsyncIterator[pb.StreamProductsResponse]:
        async for request in requests:
            yield pb.StreamProductsResponse(changed=await asyncio.to_thread(self._write_products, request.products))

    def GetProducts(self, request: pb.GetProductsRequest) -> pb.GetProductsResponse:
        limits.check_count("product_ids", len(request.product_ids), 1, limits.BATCH_SIZE)
        return pb.GetProductsResponse(products=reports.products(self._store, request.product_ids))

    def Forget(self, request: pb.ForgetRequest) -> pb.ForgetResponse:
        with self._erasing:
            receipt = erasure.forget(self._store, self._erasure, request.customer_ids)
        self._read_tombstones()
        return pb.ForgetResponse(**receipt._asdict())

    def loops(self, port: int) -> list[Loop]:
        tidying = [every(5 * self._settings.drain_seconds, self._store.lake.compact), every(2, self._finish_erasing)]
        tidying.append(every(3600, self._store.lake.collapse_products))
        always = [*tidying, every(PAUSE_SECONDS, self._herald.tell)]
        if not self._stream:
            return always
        return [
            *always,
            every(self._store.poll_seconds, self._read_tombstones),
            every(self._settings.drain_seconds, self._drain),
            every(self._store.poll_seconds, self._follower.follow),
        ]

    async def finish(self) -> None:
        with suppress(Unavailable):  # what is left stays in Redis for the next start
            await asyncio.to_thread(self._drain)

    def _write_events(self, events: Sequence[pb.Event]) -> dict[str, int]:
        batch = messages.events_table(events)
        if not self._stream:
            raise NotReady(f"live events are off: {NO_REDIS}")
        if self._tombstones.commit:
            batch = self._tombstones.screened(batch.lazy()).collect()
        if accepted := self._stream.append(batch):
            self._herald.events(batch)
        outcomes = {"accepted": accepted, "repeated": len(events) - accepted}
        for outcome, count in outcomes.items():
            _EVENTS.labels(self._settings.tenant, outcome).inc(count)
        return outcomes

    def _write_products(self, products: Sequence[pb.Product]) -> int:
        if changed := self._store.lake.update_products(messages.products_table(products)):
            self._herald.products()
        return changed

    def _read_tombstones(self) -> None:
        """Apart from writes, which must go on while the store is away."""
        self._tombstones = self._store.lake.forgotten.tombstones()

    def _finish_erasing(self) -> None:
        with self._erasing:
            for warning in erasure.finish(self._store, self._erasure):
                log.warning("an erasure left a copy", cause=warning)

    def _drain(self) -> None:
        if self._stream:
            waiting, seconds = self._stream.backlog()
            _UNDRAINED.labels(self._settings.tenant).set(waiting)
            _LAG.labels(self._settings.tenant).set(seconds)
            self._stream.catch_up(self._store.lake)
