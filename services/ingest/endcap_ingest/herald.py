"""Tell the parameter server at once what has been acknowledged. What it does not hear, it finds in the lake later."""

import asyncio
from collections import deque
from contextlib import suppress
from typing import Any

import grpc
import polars as pl

from endcap.runtime import channels
from endcap.runtime.settings import Settings
from endcap.store import layout
from endcap.v1.parameters_pb2 import NotifyRequest
from endcap.v1.parameters_pb2_grpc import ParameterServiceStub

PAUSE_SECONDS = 0.05
_BATCHES, _EVENTS, _BYTES = 2_000, 20_000, 3 * 2**20


class Herald:
    """`events` and `products` may be called from any thread."""

    def __init__(self, settings: Settings) -> None:
        self._parameters: Any = ParameterServiceStub(channels.async_channel(settings.param_server, settings))
        self._loop, self._news = asyncio.get_running_loop(), asyncio.Event()
        self._batches: deque[pl.DataFrame] = deque(maxlen=_BATCHES)
        self._products = False

    def events(self, batch: pl.DataFrame) -> None:
        self._batches.append(batch)
        self._loop.call_soon_threadsafe(self._news.set)

    def products(self) -> None:
        self._products = True
        self._loop.call_soon_threadsafe(self._news.set)

    async def tell(self) -> None:
        await self._news.wait()
        self._news.clear()
        products, self._products = self._products, False
        batches = [self._batches.popleft() for _ in range(len(self._batches))]
        content = await asyncio.to_thread(_packed, batches) if batches else b""
        with suppress(grpc.RpcError):
            await self._parameters.Notify(NotifyRequest(events=content, products=products), timeout=1)


def _packed(batches: list[pl.DataFrame]) -> bytes:
    content = layout.parquet(pl.concat(batches).tail(_EVENTS))
    return content if len(content) <= _BYTES else b""
