"""Run many Lua scripts in one round trip to each server, and wait until what they wrote is on disk."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from hashlib import sha1
from typing import Any, NamedTuple, cast

import redis
import redis.asyncio
from redis.exceptions import MovedError, NoScriptError

from endcap.errors import Unavailable
from endcap.store import live

_SYNC_MILLISECONDS = 5_000


class Call(NamedTuple):
    script: str
    keys: Sequence[str]
    """At least one, and all with the same hash tag."""
    arguments: Sequence[Any] = ()

    @property
    def command(self) -> tuple[Any, ...]:
        return "EVAL", self.script, len(self.keys), *self.keys, *self.arguments


def run(client: redis.Redis, calls: Sequence[Call], *, replicas: int | None = None) -> list[Any]:
    """The answers, in order. Given `replicas`, they come once the primary and that many of its replicas have synced.

    A call may run twice.
    """
    with live.reachable():
        if not isinstance(cluster := cast(object, client), redis.RedisCluster):
            return _on_server(client, calls, replicas)
        try:
            return _on_cluster(cluster, calls, replicas)
        except live.FAILURES as error:  # a slot may have moved, or a replica taken over
            cluster.nodes_manager.initialize()
            if isinstance(error, MovedError):  # the node that was just asked may not have heard yet
                cluster.nodes_manager.move_slot(error)
            return _on_cluster(cluster, calls, replicas)


async def ask(client: redis.asyncio.Redis, call: Call) -> Any:
    """One call, as a router makes for every request, so by the script's digest if the server knows it."""
    with live.reachable():
        try:
            return await client.execute_command("EVALSHA", _sha(call.script), *call.command[2:])
        except NoScriptError:
            return await client.execute_command(*call.command)


@cache
def _sha(script: str) -> str:
    return sha1(script.encode(), usedforsecurity=False).hexdigest()


def _on_cluster(cluster: redis.RedisCluster, calls: Sequence[Call], replicas: int | None) -> list[Any]:
    """WAITAOF speaks only for one connection to one server, which a cluster's own pipeline does not promise."""
    places: dict[redis.Redis, list[int]] = defaultdict(list)
    for at, call in enumerate(calls):
        node: Any = cluster.get_node_from_key(call.keys[0])
        places[cluster.get_redis_connection(node)].append(at)
    answers: dict[int, Any] = {}
    for server, own in places.items():
        answers.update(zip(own, _on_server(server, [calls[at] for at in own], replicas), strict=True))
    return [answers[at] for at in range(len(calls))]


def _on_server(server: redis.Redis, calls: Sequence[Call], replicas: int | None) -> list[Any]:
    with server.pipeline(transaction=False) as pipe:
        for call in calls:
            pipe.execute_command(*call.command)
        if replicas is None or not calls:
            return list(pipe.execute())
        pipe.waitaof(1, replicas, _SYNC_MILLISECONDS)
        *answers, (local, synced) = pipe.execute()
    if not local or synced < replicas:
        raise Unavailable(f"Redis synced too slowly, or to only {synced} of {replicas} redis_replicas: try again")
    return answers
