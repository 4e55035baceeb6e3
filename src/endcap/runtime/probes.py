"""What a server answers besides its own service: health, and reflection."""

from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2_grpc

from endcap.errors import Unauthenticated
from endcap.runtime import channels
from endcap.runtime.guard import Guard
from endcap.runtime.handlers import abort
from endcap.runtime.identity import KEY_HEADER
from endcap.runtime.tenants import Readiness, Tenant

_Status = health_pb2.HealthCheckResponse


class Health:
    """It needs no key, so it names no tenant."""

    def __init__(self, service: str, tenants: Collection[Tenant]) -> None:
        self._service, self._tenants, self._readiness = service, tenants, Readiness()
        self._servicer = health.aio.HealthServicer()

    def add_to(self, server: grpc.aio.Server) -> None:
        health_pb2_grpc.add_HealthServicer_to_server(self._servicer, server)

    @asynccontextmanager
    async def on_own_port(self, host: str, port: int | None) -> AsyncIterator[None]:
        """In plaintext and with nothing else, for a kubelet."""
        if port is None:
            yield
            return
        server = grpc.aio.server(options=[("grpc.so_reuseport", 0), ("grpc.max_receive_message_length", 1024)])
        self.add_to(server)
        server.add_insecure_port(channels.address(host, port))
        await server.start()
        yield
        await server.stop(None)

    async def report_health(self) -> None:
        ready = self._readiness.of({tenant.name: tenant.service.ready() for tenant in self._tenants})
        alive = all(tenant.service.alive() for tenant in self._tenants)
        for name, healthy in {"": ready, self._service: ready, "liveness": alive}.items():
            await self._servicer.set(name, _Status.SERVING if healthy else _Status.NOT_SERVING)

    async def drain(self) -> None:
        await self._servicer.enter_graceful_shutdown()


class Reflection:
    """For callers with a key of any role."""

    def __init__(self, service: str, guard: Guard) -> None:
        self._servicer: Any = reflection.aio.ReflectionServicer([service, health.SERVICE_NAME])
        self._guard = guard

    def add_to(self, server: grpc.aio.Server) -> None:
        reflection_pb2_grpc.add_ServerReflectionServicer_to_server(self, server)  # type: ignore[no-untyped-call]

    async def ServerReflectionInfo(self, requests: Any, context: Any) -> AsyncIterator[Any]:
        try:
            self._guard.key(dict(context.invocation_metadata()).get(KEY_HEADER, ""))
        except Unauthenticated as error:
            await abort(context, error)
        async for response in self._servicer.ServerReflectionInfo(requests, context):
            yield response
