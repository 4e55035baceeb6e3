"""Keep what a router has served until it can be sent to the log. A request never waits for that."""

import time
from typing import Any

from prometheus_client import Counter

from endcap.runtime import channels
from endcap.runtime.asks import Request
from endcap.runtime.settings import Settings
from endcap.v1.parameters_pb2 import LogServedRequest
from endcap.v1.recommender_pb2 import RecommendResponse

BATCH_BYTES = 16 * 2**20
_DROPPED = Counter("endcap_served_dropped", "Served lists that there was no room to log.", ["tenant"])


class Served:
    def __init__(self, settings: Settings, parameters: Any) -> None:
        self._settings, self._parameters, self._dropped = settings, parameters, _DROPPED.labels(settings.tenant)
        self._filling, self._unsent, self._size = LogServedRequest(), LogServedRequest(), 0
        self._second = self._sampled = 0

    def add(self, request: Request, response: RecommendResponse) -> None:
        """Every list of an experiment, and a few others each second for the hit rate."""
        message = request.message
        if not (request.variant or ((message.customer_id or message.visitor_id) and self._sample())):
            return
        if self._size > BATCH_BYTES:
            self._dropped.inc()
            return
        experiment, variant = request.variant or ("", "")
        entry = self._filling.lists.add(
            time=time.time_ns() // 1000,
            token=response.attribution_token,
            customer_id=message.customer_id,
            visitor_id=message.visitor_id,
            placement=request.name,
            alias=request.alias,
            version=response.model_version,
            experiment=experiment,
            variant=variant,
            products=[product.product_id for product in response.products],
        )
        self._size += entry.ByteSize()

    async def send(self) -> None:
        """A batch that fails goes first the next time."""
        await self._send_unsent()
        self._unsent, self._filling, self._size = self._filling, LogServedRequest(), 0
        await self._send_unsent()

    async def _send_unsent(self) -> None:
        if self._unsent.lists:
            with channels.calling("param-server", self._settings.param_server):
                await self._parameters.LogServed(self._unsent, timeout=10)
            self._unsent = LogServedRequest()

    def _sample(self) -> bool:
        if (second := int(time.monotonic())) != self._second:
            self._second, self._sampled = second, 0
        self._sampled += 1
        return self._sampled <= self._settings.online.sample_per_second
