"""IngestService."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress

from prometheus_client import Counter, Gauge

from endcap.errors import NotReady, Unavailable
from endcap.runtime.server import Loop, Service, every
from endcap.runtime.settings import NO_REDIS, Settings
from endcap.store import live
from endcap.store.store import Store
from endcap.store.stream import EventStream
from endcap.v1 import ingest_pb2 as pb
from endcap_ingest import messages
from endcap_ingest.follower import Follower

_EVENTS = Counter("endcap_events", "Live events, by whether they were new.", ["outcome"])
_UNDRAINED = Gauge("endcap_undrained_events", "Events that only Redis holds.")
_LAG = Gauge("endcap_undrained_seconds", "How long the oldest of them has waited.")


class Ingest(Service):
    descriptor = pb.DESCRIPTOR.services_by_name["IngestService"]

    def __init__(self, settings: Settings) -> None:
        self._settings, self._store = settings, Store(settings.data, settings.tenant)
        self._stream: EventStream | None = None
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

    def loops(self, port: int) -> list[Loop]:
        compacting = every(5 * self._settings.drain_seconds, self._store.lake.compact)
        if not self._stream:
            return [compacting]
        return [
            compacting,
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
        accepted = self._stream.append(batch)
        outcomes = {"accepted": accepted, "repeated": len(events) - accepted}
        for outcome, count in outcomes.items():
            _EVENTS.labels(outcome).inc(count)
        return outcomes

    def _write_products(self, products: Sequence[pb.Product]) -> int:
        return self._store.lake.update_products(messages.products_table(products))

    def _drain(self) -> None:
        if self._stream:
            waiting, seconds = self._stream.backlog()
            _UNDRAINED.set(waiting)
            _LAG.set(seconds)
            self._stream.catch_up(self._store.lake)
