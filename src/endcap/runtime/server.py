"""Run a service: health, reflection, metrics, background work and a clean drain on SIGTERM."""

import asyncio
import inspect
import signal
import time
from collections.abc import Callable, Coroutine, Mapping
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import grpc
import prometheus_client
import uvloop
from google.protobuf.descriptor import ServiceDescriptor

from endcap.errors import EndcapError
from endcap.runtime import channels, logs, ports, tls
from endcap.runtime.guard import Guard
from endcap.runtime.handlers import Dispatcher
from endcap.runtime.logs import log
from endcap.runtime.mounted import REREAD_SECONDS, Mounted
from endcap.runtime.probes import Health, Reflection
from endcap.runtime.settings import Settings
from endcap.runtime.tenants import Tenant, Threads, failed_at

_GRACE_SECONDS = 10
Loop = Coroutine[Any, Any, None]


class Service:
    """Serves one tenant, with a method for each RPC of `descriptor`, as `handlers` describes.

    A process has one for each tenant, so a fault in a tenant's data must show in `loops` or a call, not on creation.
    """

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

    async def hand_over(self) -> None:
        """Called first on SIGTERM. Until it returns, everything carries on."""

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
            failed_at[logs.tenant.get()] = time.monotonic()
            if last != (last := logs.cause(error)):
                log.warning("will retry", step=step.__name__, cause=last, exc_info=not isinstance(error, EndcapError))
        await asyncio.sleep(seconds)


def serve(name: str, create: Callable[[Settings], Service], settings: Settings, wanted: ports.Ports) -> None:
    """Run what `create` makes of each tenant's settings, until SIGTERM or SIGINT."""
    ports.check(settings, [wanted.calls])
    ports.free(settings.monitored_at, [wanted.metrics, wanted.probes or 0])
    logs.configure(name, settings.log_level)
    uvloop.run(_run(create, settings, wanted))


async def _run(create: Callable[[Settings], Service], settings: Settings, wanted: ports.Ports) -> None:
    stop, events = asyncio.Event(), asyncio.get_running_loop()
    for number in (signal.SIGTERM, signal.SIGINT):
        events.add_signal_handler(number, stop.set)
    events.set_default_executor(Threads(settings.served))
    guard, (credentials, renewals) = Guard(settings), _credentials(settings)
    tenants = {name: Tenant(settings.of(name), create) for name in settings.served}
    descriptor = tenants[settings.served[0]].service.descriptor
    health = Health(descriptor.full_name, tenants.values())
    await health.report_health()

    server = grpc.aio.server(handlers=[Dispatcher(descriptor, tenants, guard)], options=channels.SERVER_OPTIONS)
    health.add_to(server)
    Reflection(descriptor.full_name, guard).add_to(server)
    address = channels.address(settings.host, wanted.calls)
    port = server.add_secure_port(address, credentials) if credentials else server.add_insecure_port(address)
    metrics, _ = prometheus_client.start_http_server(wanted.metrics, settings.monitored_at)
    await server.start()
    async with health.on_own_port(settings.monitored_at, wanted.probes):
        log.info("listening", port=port, metrics_port=metrics.server_port)
        common = (every(0.1, health.report_health), every(REREAD_SECONDS, guard.reread_keys), *renewals)
        loops = [asyncio.create_task(loop) for loop in common]
        loops += [tenant.start(loop) for tenant in tenants.values() for loop in tenant.service.loops(port)]

        await stop.wait()
        await asyncio.wait([tenant.start(tenant.service.hand_over()) for tenant in tenants.values()])
        log.info("draining")
        await health.drain()
        for loop in loops:
            loop.cancel()
        await asyncio.wait([tenant.start(tenant.service.leave()) for tenant in tenants.values()])
        await server.stop(_GRACE_SECONDS)
        await asyncio.wait([tenant.start(tenant.service.finish()) for tenant in tenants.values()])
    log.info("stopped")


def _credentials(settings: Settings) -> tuple[grpc.ServerCredentials | None, list[Loop]]:
    """With them, a loop that logs a renewal that cannot be used."""
    if not settings.tls_dir:
        return None, []
    mutual = settings.require_client_certificate
    certificates = Mounted(partial(tls.read_for_server, Path(settings.tls_dir), mutual))
    return tls.server_credentials(certificates, mutual), [every(REREAD_SECONDS, certificates.refresh)]
