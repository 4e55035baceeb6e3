"""A `Version` whose customers are in Redis and whose products are behind shards."""

import time
from dataclasses import dataclass
from typing import Self

from prometheus_client import Histogram

from endcap.compute import Array
from endcap.ranking.customers import Customers
from endcap.ranking.model import Head, Shapes
from endcap.ranking.path import Candidates
from endcap.ranking.version import Search
from endcap.runtime.handlers import BUCKETS
from endcap_model_server import wire
from endcap_model_server.lookup import Lookup

_SECONDS = Histogram("endcap_stage_seconds", "Time that a call spends in each stage.", ["stage"], buckets=BUCKETS)
_STAGES = [_SECONDS.labels(stage) for stage in ("customer", "search", "rank")]


class Stages:
    """Times one call. What it does not spend on customers or searches counts as ranking."""

    customer = search = 0.0

    def __enter__(self) -> Self:
        self._started = time.monotonic()
        return self

    def __exit__(self, *error: object) -> None:
        rest = time.monotonic() - self._started - self.customer - self.search
        for stage, seconds in zip(_STAGES, (self.customer, self.search, rest), strict=True):
            if seconds:
                stage.observe(seconds)


@dataclass
class Remote:
    name: str
    head: Head
    lookup: Lookup
    stages: Stages
    degraded: bool = False

    async def customer(self, customer_id: str, visitor_id: str, *, fold: bool) -> Customers:
        started = time.monotonic()
        customer, complete = await self.lookup.customer(self.name, self.head, customer_id, visitor_id, fold=fold)
        self.stages.customer += time.monotonic() - started
        self.degraded |= not complete
        return customer

    async def vectors(self, products: Array) -> Shapes | None:
        started, shapes = time.monotonic(), await self.lookup.vectors(self.name, self.head, products)
        self.stages.customer += time.monotonic() - started
        self.degraded |= shapes is None
        return shapes

    async def search(self, search: Search) -> list[Candidates]:
        request, started = wire.search_request(self.name, search), time.monotonic()
        answers, complete = await self.lookup.shards.ask("Search", request)
        self.stages.search += time.monotonic() - started
        self.degraded |= not complete
        return [wire.candidates(answer, len(search.stack.sources)) for answer in answers]
