"""Several shops in one process: each has its own service object, rate limits and threads."""

import asyncio
import time
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import Context, copy_context
from math import inf
from typing import TYPE_CHECKING, Any

from prometheus_client import Gauge

from endcap.runtime import logs
from endcap.runtime.rates import Rate
from endcap.runtime.settings import Settings

if TYPE_CHECKING:
    from endcap.runtime.server import Loop, Service

PATIENCE_SECONDS = 300
_RECOVERY_SECONDS = 2  # after an outage of what they share, tenants retry at different moments
_READY = Gauge("endcap_tenant_ready", "Whether this process can serve the tenant.", ["tenant"])
failed_at: dict[str, float] = {}
"""When each tenant's background work last failed."""


class Tenant:
    def __init__(self, settings: Settings, create: "Callable[[Settings], Service]") -> None:
        self.name = settings.tenant
        self.rates: dict[str, Rate] = {role: Rate(role, limit) for role, limit in settings.rate_limits.items() if limit}
        self.service = self._context().run(create, settings)

    def start(self, work: "Loop") -> asyncio.Task[None]:
        """Background work, which is logged under its name and uses its threads."""
        return asyncio.create_task(work, context=self._context())

    def _context(self) -> Context:
        context = copy_context()
        context.run(logs.tenant.set, self.name)
        return context


class Threads(ThreadPoolExecutor):
    """The event loop's executor. It has a pool for each tenant, so that one's slow calls cannot starve another's."""

    def __init__(self, tenants: Collection[str]) -> None:
        super().__init__()
        self._pools = {name: ThreadPoolExecutor() for name in ("", *tenants)}

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Future[Any]:
        return self._pools[logs.tenant.get()].submit(function, *arguments, **keywords)


class Readiness:
    """A process is ready while any tenant is, so that a broken one cannot take the others down.

    A new process first waits for them all, or a rolling update would stop the old one too soon. Once one tenant is
    ready, it gives up on any other that goes on failing, or that takes `PATIENCE_SECONDS` longer.
    """

    def __init__(self, failed_at: Mapping[str, float] = failed_at, clock: Callable[[], float] = time.monotonic) -> None:
        self._failed_at, self._clock, self._first = failed_at, clock, inf
        self._settled: set[str] = set()

    def of(self, tenants: Mapping[str, bool]) -> bool:
        if any(tenants.values()):
            self._first = min(self._first, self._clock())
        late = self._clock() > self._first + PATIENCE_SECONDS
        for name, ready in tenants.items():
            _READY.labels(name).set(ready)
            if ready or late or self._failed_at.get(name, -inf) > self._first + _RECOVERY_SECONDS:
                self._settled.add(name)
        return any(tenants.values()) and self._settled == tenants.keys()
