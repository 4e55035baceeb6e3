"""How Endcap uses Redis: its keys, connections and failures.

Keys start with the tenant. They name a customer or a visitor by the digest of their id, whose first digit picks one of
`PARTITIONS` hash tags. All that shares a tag can be touched by one script, on Redis Cluster too.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any, cast

import redis
import redis.asyncio
from redis.backoff import NoBackoff
from redis.exceptions import OutOfMemoryError, RedisClusterException

from endcap.errors import Overloaded, Unavailable
from endcap.store.redis_url import RedisUrl

PARTITIONS = 16
FAILURES = (redis.RedisError, RedisClusterException)
_PRIMARY_SECONDS = 2
_SENTINEL_SECONDS = 0.5  # then the next one is asked
TRIM = """
local function trim(seen, now, window, capacity)
  redis.call('ZREMRANGEBYSCORE', seen, '-inf', now - window - 1)
  redis.call('ZREMRANGEBYRANK', seen, 0, -capacity - 1)
  redis.call('EXPIRE', seen, window)
end
"""
"""For scripts: bounds a sorted set of events' keys, which are scored by the second in which they came."""


def partition(digest: str) -> int:
    return int(digest[0], PARTITIONS)


@dataclass(frozen=True)
class Keys:
    tenant: str

    def stream(self, partition: int) -> str:
        return self._tagged(partition, "events")

    def seen(self, partition: int) -> str:
        return self._tagged(partition, "seen")

    def placed(self, partition: int) -> str:
        """As `seen`, for the events that timelines have taken."""
        return self._tagged(partition, "placed")

    def forgotten(self, partition: int) -> str:
        return self._tagged(partition, "forgotten")

    def customers(self, partition: int, version: str) -> str:
        return self._tagged(partition, f"customers:{version}")

    def recent(self, customer: str) -> str:
        return self._tagged(partition(customer), f"recent:{customer}")

    def timeline(self, visitor: str) -> str:
        return self._tagged(partition(visitor), f"visitor:{visitor}")

    def named(self, name: str) -> str:
        return f"{self.tenant}:{name}"

    def _tagged(self, partition: int, name: str) -> str:
        return self.named(f"{{{partition}}}:{name}")


def connect(url: str, timeout: float = 10) -> redis.Redis:
    """A cluster's client has the same commands, as long as each keeps to one hash tag."""
    with reachable():
        return cast(redis.Redis, _client(redis, RedisUrl.parse(url), timeout))


def connect_async(url: str) -> redis.asyncio.Redis:
    """Callers have a deadline. The client has a timeout too only if there may be another primary to look for."""
    parsed = RedisUrl.parse(url)
    return cast(redis.asyncio.Redis, _client(redis.asyncio, parsed, _PRIMARY_SECONDS if parsed.fails_over else None))


def connect_to(url: str, host: str, port: int) -> redis.Redis:
    """One server of those behind the URL."""
    return cast(redis.Redis, _client(redis, replace(RedisUrl.parse(url), kind="server", hosts=[(host, port)]), 10))


def primaries(client: redis.Redis) -> list[redis.Redis]:
    """A client for each server that takes writes."""
    if isinstance(cluster := cast(object, client), redis.RedisCluster):
        return [cluster.get_redis_connection(node) for node in cluster.get_primaries()]
    return [client]


@contextmanager
def reachable() -> Iterator[None]:
    try:
        yield
    except OutOfMemoryError as error:
        raise Overloaded("Redis is full: try again later, and raise its maxmemory") from error
    except FAILURES as error:
        # A pipeline's error starts with the command, and so with customers' ids.
        cause = str(error).rpartition("of pipeline caused error: ")[2]
        raise Unavailable(f"cannot use Redis: {cause}") from error


def _client(library: ModuleType, url: RedisUrl, timeout: float | None) -> Any:
    """`library` is redis or redis.asyncio, which mirror each other."""
    # The one retry replaces a connection that a restart closed; the default backoff would outlast a deadline.
    options = {**url.access(), **_waiting(timeout), "retry": library.retry.Retry(NoBackoff(), 1)}
    options["max_connections"] = 2**16
    match url.kind:
        case "sentinel":
            asking = url.sentinel_access() | _waiting(_SENTINEL_SECONDS)
            return library.Sentinel(url.hosts, sentinel_kwargs=asking).master_for(url.name, db=url.db, **options)
        case "cluster":
            nodes = [library.cluster.ClusterNode(*host) for host in url.hosts]
            # The names in the URL outlive the addresses that the nodes announce.
            return library.RedisCluster(startup_nodes=nodes, dynamic_startup_nodes=False, **options)
        case "socket":
            return library.Redis(unix_socket_path=url.name, **options)
    ((host, port),) = url.hosts
    return library.Redis(host=host, port=port, db=url.db, **options)


def _waiting(seconds: float | None) -> dict[str, Any]:
    return {"socket_timeout": seconds, "socket_connect_timeout": seconds, "protocol": 2}
