"""`endcap up` and `endcap serve`."""

from __future__ import annotations

import signal
import time
from contextlib import suppress
from importlib import import_module
from typing import Annotated

from typer import Argument, Option

from endcap import defaults
from endcap.cli import output
from endcap.cli.options import Data, Json, load_settings
from endcap.errors import InvalidInput

CLASSES = {
    "router": "endcap_model_server.router.Router",
    "shard": "endcap_model_server.shard.Shard",
    "ingest": "endcap_ingest.service.Ingest",
    "trainer": "endcap_trainer.service.Trainer",
    "evaluator": "endcap_evaluator.service.Evaluator",
    "param-server": "endcap_param_server.service.ParameterServer",
}
_RESTART_SECONDS = 3


def up(
    port: Annotated[int, Option(min=0, max=65531, help="The router's. The next four are taken too.")] = defaults.PORT,
    shards: Annotated[int, Option(min=1, help="How many processes split the products.")] = 1,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Run every service until Ctrl-C. One that stops is started again."""
    settings = load_settings(data)
    from endcap.cli.deployment import deployed
    from endcap.runtime.settings import NO_REDIS
    from endcap.store.store import Store

    interrupt_on_signals()
    with suppress(KeyboardInterrupt), deployed(settings, port, shards) as deployment:
        deployment.wait_until_ready()
        rows = [
            (name, m.address, str(m.metrics_port), str(m.process.child.pid)) for name, m in deployment.members.items()
        ]
        if as_json:
            output.emit(
                {name: {"address": at, "metrics_port": int(port), "pid": int(pid)} for name, at, port, pid in rows}
            )
        else:
            output.table(["service", "address", "metrics port", "pid"], rows)
        if not deployment.redis_url:
            output.note(f"Live events and queued jobs are off. To turn them on, {NO_REDIS}.")
        if not any(Store(settings.data, tenant).promotions.aliases() for tenant in settings.served):
            output.note("No model is published yet. Run `endcap import` and `endcap train`; no restart is needed.")
        output.note("Ready. Ctrl-C stops everything.")
        while True:
            stopped = {name: process for name, process in deployment.processes.items() if not process.running}
            time.sleep(_RESTART_SECONDS if stopped else 0.5)
            for name, process in stopped.items():
                output.note(f"{name} stopped with status {process.child.returncode}; starting it again.")
                process.start()


def serve(
    service: Annotated[str, Argument(metavar="|".join(CLASSES))],
    port: Annotated[int | None, Option(help="By default, the one it has under `up`; for a shard, a free one.")] = None,
    metrics_port: Annotated[int, Option(help="For Prometheus. 0 picks a free one.")] = 0,
    probe_port: Annotated[int | None, Option(help="Also answer health checks here, without TLS.")] = None,
    index: Annotated[int, Option(help="A shard's slice, from 0.")] = 0,
    count: Annotated[int, Option(help="How many slices there are.")] = 1,
    data: Data = None,
) -> None:
    """Run one service until SIGTERM."""
    if service not in CLASSES:
        raise InvalidInput(f"there is no service called {service!r}: choose from {', '.join(CLASSES)}")
    settings = load_settings(data)
    from endcap.runtime import ports, server

    module, name = CLASSES[service].rsplit(".", 1)
    kind, arguments = getattr(import_module(module), name), (index, count) if service == "shard" else ()
    usual = defaults.PORT + defaults.SERVICES.index(service) if service in defaults.SERVICES else 0
    wanted = ports.Ports(usual if port is None else port, metrics_port, probe_port)
    server.serve(service, lambda own: kind(own, *arguments), settings, wanted)


def interrupt_on_signals() -> None:
    """Have the first request to stop raise KeyboardInterrupt, and ignore later ones while cleaning up."""
    requests = (signal.SIGINT, signal.SIGTERM)

    def interrupt(*_: object) -> None:
        for request in requests:
            signal.signal(request, signal.SIG_IGN)
        raise KeyboardInterrupt

    for request in requests:
        signal.signal(request, interrupt)
