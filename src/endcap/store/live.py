"""How Endcap uses Redis: its keys, connections and failures.

Keys start with the tenant. A customer's keys and their events' stream share one of `PARTITIONS` hash tags,
so that one script can touch them all, on Redis Cluster too. The user's id comes last, after the tag.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import redis
import redis.asyncio
from redis.backoff import NoBackoff

from endcap.errors import Unavailable

PARTITIONS = 16


@dataclass(frozen=True)
class Keys:
    tenant: str

    def stream(self, partition: int) -> str:
        return f"{self.tenant}:{{{partition}}}:events"

    def seen(self, partition: int, key: int) -> str:
        return f"{self.tenant}:{{{partition}}}:seen:{key}"

    def recent(self, partition: int, customer_id: str) -> str:
        return f"{self.tenant}:{{{partition}}}:recent:{customer_id}"

    def customers(self, partition: int, version: str) -> str:
        return f"{self.tenant}:{{{partition}}}:customers:{version}"

    def named(self, name: str) -> str:
        return f"{self.tenant}:{name}"


def connect(url: str, timeout: float = 10) -> redis.Redis:
    return redis.Redis.from_url(url, retry=redis.retry.Retry(NoBackoff(), 1), **_options(timeout))


def connect_async(url: str) -> redis.asyncio.Redis:
    """With no timeout of its own: callers have a deadline."""
    client: redis.asyncio.Redis = redis.asyncio.Redis.from_url(
        url, retry=redis.asyncio.retry.Retry(NoBackoff(), 1), **_options(None)
    )
    return client


@contextmanager
def reachable() -> Iterator[None]:
    try:
        yield
    except redis.RedisError as error:
        raise Unavailable(f"cannot use Redis: {error}") from error


def _options(timeout: float | None) -> dict[str, Any]:
    # The one retry replaces a connection that a restart closed; the default backoff would outlast a deadline.
    return {"socket_timeout": timeout, "socket_connect_timeout": timeout, "max_connections": 2**16, "protocol": 2}
