"""Every service on one machine, each in its own process."""

import json
import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from endcap import defaults, limits
from endcap.cli import private_redis
from endcap.cli.processes import Process, stop
from endcap.client import Client
from endcap.errors import NotReady, Unavailable
from endcap.runtime import access, channels, ports
from endcap.runtime.settings import Settings


@dataclass(frozen=True)
class Member:
    process: Process
    address: str
    metrics_port: int
    settings: Settings

    def ready(self) -> bool:
        try:
            with channels.channel(self.address, self.settings) as channel, channels.calling("service", self.address):
                health: Any = HealthStub(channel)
                return bool(health.Check(HealthCheckRequest(), timeout=1).status == HealthCheckResponse.SERVING)
        except Unavailable:
            return False


@dataclass(frozen=True)
class Deployment:
    members: dict[str, Member]
    redis_url: str
    redis: Process | None

    @property
    def processes(self) -> dict[str, Process]:
        services = {name: member.process for name, member in self.members.items()}
        return {"redis": self.redis, **services} if self.redis else services

    def client(self, **options: Any) -> Client:
        """`options` are those of `Client`."""
        router, ingest, trainer, evaluator, param_server = (self.members[name].address for name in defaults.SERVICES)
        return Client(router, ingest=ingest, trainer=trainer, evaluator=evaluator, param_server=param_server, **options)

    def wait_until_ready(self, seconds: float = 600) -> None:
        deadline = time.monotonic() + seconds
        for name, member in self.members.items():
            while not member.ready():
                if dead := [other for other, process in self.processes.items() if not process.running]:
                    raise NotReady(f"{dead[0]} stopped while starting: its message is above")
                if time.monotonic() > deadline:
                    raise NotReady(f"{name} was not ready within {seconds:.0f} s")
                time.sleep(0.1)


@contextmanager
def deployed(settings: Settings, port: int, shards: int) -> Iterator[Deployment]:
    """Start the services, on consecutive ports from `port` or, if that is 0, on free ones."""
    limits.check_slice(0, shards)
    commands = {name: [name] for name in defaults.SERVICES}
    commands |= {f"shard-{index}": ["shard", f"--index={index}", f"--count={shards}"] for index in range(shards)}
    fixed = [port and port + offset for offset in range(len(defaults.SERVICES))]
    free = ports.check(settings, fixed + [0] * (shards + len(commands)))
    access.check(settings)  # so that a mistake is told once, and not by every service
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
    addresses = {name: channels.address(host, number) for name, number in zip(commands, free, strict=False)}

    with ExitStack() as stack:
        url, redis = settings.redis_url, None
        if not url and (program := private_redis.program()):
            url, redis = stack.enter_context(private_redis.private_redis(program, private_redis.folder_of(settings)))
        chosen = {"redis_url": url, "param_server": addresses["param-server"], "advertised_host": host}
        if "log_level" not in settings.model_fields_set:
            chosen["log_level"] = "warning"
        environment = environment_of(settings.model_copy(update=chosen))
        members: dict[str, Member] = {}
        stack.callback(_stop, members)
        for (name, command), number, metrics_port in zip(commands.items(), free, free[len(commands) :], strict=False):
            serve = [
                sys.executable,
                "-P",
                "-m",
                "endcap",
                "serve",
                *command,
                f"--port={number}",
                f"--metrics-port={metrics_port}",
            ]
            members[name] = Member(Process(serve, environment), addresses[name], metrics_port, settings)
        yield Deployment(members, url, redis)


def environment_of(settings: Settings) -> dict[str, str]:
    """For a process that is to have just these. It reads no file, whose tables would be merged into them."""
    chosen = settings.model_dump() | {"settings": os.devnull}
    return {f"ENDCAP_{k.upper()}": v if isinstance(v, str) else json.dumps(v) for k, v in chosen.items()}


def _stop(members: dict[str, Member]) -> None:
    stop(member.process for name, member in members.items() if name != "param-server")
    stop(member.process for member in members.values())  # it goes last, because the others report to it
