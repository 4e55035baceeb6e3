"""What cluster DNS and kube-proxy do: a Service's name leads to its ready Pods, all on loopback."""

import asyncio
import itertools
import secrets
import threading
from contextlib import suppress

import uvloop


class Network:
    def __init__(self, pods):
        self._pods, self._addresses, self._turns = pods, {}, itertools.count()
        block = f"127.{1 + secrets.randbelow(254)}"  # several stand-ins may share the machine
        self._free = (
            f"{block}.{third}.{fourth}"
            for third in secrets.SystemRandom().sample(range(256), 256)
            for fourth in range(1, 255)
        )
        self._servers, self._loop = [], uvloop.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def new_address(self):
        return next(self._free)

    def address(self, namespace, service):
        """Where a Service that is not headless accepts connections."""
        return self._addresses[namespace, service]

    def names(self, services, namespace):
        """A hosts file's lines, for a Pod in this namespace."""
        lines = []
        for service in services:
            space, name = service["metadata"]["namespace"], service["metadata"]["name"]
            names = f"{name}.{space}.svc.cluster.local {name}.{space}.svc {name}.{space}"
            lines += [
                f"{at} {names} {name * (space == namespace)}" for at in self._resolve(space, name, service["spec"])
            ]
        return lines

    def close(self):
        async def close():
            for server in self._servers:
                server.close()

        asyncio.run_coroutine_threadsafe(close(), self._loop).result()

    def _resolve(self, namespace, name, spec):
        if "selector" not in spec:
            return []
        if spec.get("clusterIP") == "None":
            return [pod.address for pod in self._behind(namespace, spec)]
        if (namespace, name) not in self._addresses:
            address = self._addresses[namespace, name] = self.new_address()
            for port in spec["ports"]:
                asyncio.run_coroutine_threadsafe(self._listen(address, port, namespace, spec), self._loop).result()
        return [self._addresses[namespace, name]]

    def _behind(self, namespace, spec):
        """Never an unready Pod, whatever the Service says: gRPC's resolver merges the names that share an address."""
        return [pod for pod in list(self._pods.values()) if pod.ready and pod.matches(namespace, spec["selector"])]

    async def _listen(self, address, port, namespace, spec):
        async def forward(reader, writer):
            with suppress(OSError):
                if pods := self._behind(namespace, spec):
                    pod = pods[next(self._turns) % len(pods)]
                    back, onward = await asyncio.open_connection(pod.address, pod.port(port["targetPort"]))
                    await asyncio.gather(_copy(reader, onward), _copy(back, writer))
            writer.close()

        self._servers.append(await asyncio.start_server(forward, address, port["port"]))


async def _copy(reader, writer):
    with suppress(OSError, RuntimeError):
        while data := await reader.read(2**16):
            writer.write(data)
            await writer.drain()
    writer.close()
