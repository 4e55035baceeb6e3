"""Run a service: health, reflection, metrics, background work and a clean drain on SIGTERM."""

import asyncio
import inspect
import signal
from collections.abc import Callable, Coroutine, Mapping
from typing import Any, ClassVar

import grpc
import prometheus_client
import uvloop
from google.protobuf.descriptor import ServiceDescriptor
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from endcap.errors import EndcapError
from endcap.runtime import channels, logs, ports
from endcap.runtime.handlers import handler_for
from endcap.runtime.logs import log
from endcap.runtime.settings import Settings

_GRACE_SECONDS = 10
_Status = health_pb2.HealthCheckResponse
Loop = Coroutine[Any, Any, None]


class Service:
    """Has a method for each RPC of `descriptor`, as `handlers` describes."""

    descriptor: ClassVar[ServiceDescriptor]
    deadlines: Mapping[str, float] = {}
    """By method, the most seconds that a unary call may take, where that is not a minute."""

    def loops(self, port: int) -> list[Loop]:
        """The work that runs beside the calls, once the port is open."""
        return []

    def alive(self) -> bool:
        """False if only a restart can help."""
        return True

    def ready(self) -> bool:
        """Whether it should be sent calls."""
        return self.alive()

    async def leave(self) -> None:
        """Called on SIGTERM, while calls are still accepted."""

    async def finish(self) -> None:
        """Called once the last call has ended."""


async def every(seconds: float, step: Callable[[], Any]) -> None:
    """Repeat `step`, in a thread unless it is a coroutine function. A failure is logged once until it changes."""
    last = None
    while True:
        try:
            await (step() if inspect.iscoroutinefunction(step) else asyncio.to_thread(step))
            last = None
        except asyncio.CancelledError:
            raise
        except BaseException as error:  # a panic in a Rust library is no Exception
            if last != (last := str(error)):
                log.warning("will retry", step=step.__name__, cause=last, exc_info=not isinstance(error, EndcapError))
        await asyncio.sleep(seconds)


def serve(name: str, create: Callable[[], Service], settings: Settings, port: int, metrics_port: int) -> None:
    """Run until SIGTERM or SIGINT. Port 0 picks a free one."""
    ports.check(settings, [port, metrics_port])
    logs.configure(name, settings.log_level)
    uvloop.run(_run(create, settings, port, metrics_port))


async def _run(create: Callable[[], Service], settings: Settings, port: int, metrics_port: int) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    service, probes = create(), health.aio.HealthServicer()
    server = grpc.aio.server(
        handlers=[handler_for(service, service.descriptor, service.deadlines)], options=channels.SERVER_OPTIONS
    )
    health_pb2_grpc.add_HealthServicer_to_server(probes, server)
    reflection.enable_server_reflection([service.descriptor.full_name, health.SERVICE_NAME], server)

    async def report_health() -> None:
        states = {"": service.ready(), service.descriptor.full_name: service.ready(), "liveness": service.alive()}
        for name, healthy in states.items():
            await probes.set(name, _Status.SERVING if healthy else _Status.NOT_SERVING)

    await report_health()
    port = server.add_insecure_port(channels.address(settings.host, port))
    metrics, _ = prometheus_client.start_http_server(metrics_port, settings.host)
    await server.start()
    log.info("listening", port=port, metrics_port=metrics.server_port)
    loops = [asyncio.create_task(loop) for loop in (*service.loops(port), every(0.1, report_health))]

    await stop.wait()
    log.info("draining")
    await probes.enter_graceful_shutdown()
    for loop in loops:
        loop.cancel()
    await service.leave()
    await server.stop(_GRACE_SECONDS)
    await service.finish()
    log.info("stopped")
