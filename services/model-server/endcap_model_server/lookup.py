"""Find a customer as they are now: their row of a version, brought up to date with their recent events."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import grpc
import numpy as np

from endcap import limits
from endcap.compute import Array
from endcap.data.activity import ACTIVITY
from endcap.data.histories import Histories
from endcap.errors import Unavailable
from endcap.ranking.customers import Customers
from endcap.ranking.model import Head, Shapes
from endcap.runtime.handlers import time_left
from endcap.store.customer_rows import Found, Reader
from endcap.v1.parameters_pb2 import GetCustomerRequest
from endcap.v1.shard_pb2 import GetVectorsRequest
from endcap_model_server import wire
from endcap_model_server.fan_out import FanOut


@dataclass(frozen=True)
class Lookup:
    redis: Reader | None
    parameters: Any
    shards: FanOut

    async def customer(
        self, version: str, head: Head, customer_id: str, visitor_id: str, *, fold: bool
    ) -> tuple[Customers, bool]:
        """The customer, and whether everything that knows of them answered."""
        if not (customer_id or visitor_id):
            return Customers.from_rows(head, [None]), True
        row, recent, complete = await self._read(version, customer_id, visitor_id)
        stored = Customers.from_rows(head, [row])
        histories = with_recent(head, stored.histories, recent) if recent else stored.histories
        if histories is stored.histories:
            return stored, complete
        if not (fold and stored.vectors):
            return replace(stored, histories=histories), complete
        shapes = await self.vectors(version, head, np.unique(histories.events["product"]))
        if shapes is None:  # the old query will do, as long as new purchases are left out
            return replace(stored, histories=histories), False
        current = Customers.of(head, histories, shapes)
        # A newcomer's vector keeps changing, so a row that drew on one would go stale.
        settled = histories.events["product"].max() < len(head.encoding.products) - head.newcomers
        if self.redis and complete and customer_id and settled:
            with suppress(Unavailable, TimeoutError):
                async with asyncio.timeout(time_left() / 4):
                    await self.redis.replace(version, customer_id, current.row(0))
        return current, complete

    async def vectors(self, version: str, head: Head, products: Array) -> Shapes | None:
        """None unless every slice answers."""
        answers, complete = await self.shards.ask(
            "GetVectors", GetVectorsRequest(version=version, products=products.tobytes())
        )
        return wire.factors(answers, head.sources, products) if complete else None

    async def _read(self, version: str, customer_id: str, visitor_id: str) -> tuple[bytes | None, bytes | None, bool]:
        found, complete = Found(loaded=False, row=None, recent=None), True
        if self.redis:
            try:
                async with asyncio.timeout(time_left() / 4):
                    found = await self.redis.read(version, customer_id, visitor_id)
            except (Unavailable, TimeoutError):
                complete = False
        if found.loaded or not customer_id:
            return found.row, found.recent, complete
        try:
            request = GetCustomerRequest(version=version, customer_id=customer_id)
            return (await self.parameters.GetCustomer(request, timeout=time_left() / 2)).row, found.recent, complete
        except grpc.RpcError:
            return None, found.recent, False


def with_recent(head: Head, history: Histories, recent: bytes) -> Histories:
    records = np.frombuffer(recent, ACTIVITY)
    later = head.encoding.histories(1, np.zeros(len(records), np.int32), records)
    return history.joined(later).newest(limits.HISTORY_LENGTH + limits.RECENT_LENGTH)
