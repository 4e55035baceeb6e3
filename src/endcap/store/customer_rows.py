"""A version's customers in Redis: the parameter server loads them, and routers read and refresh them.

Each partition of a version is a hash from customer to row. Its empty field is set last, and tells a customer
whom the version does not know from one whom Redis has lost.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import redis
import redis.asyncio

from endcap.data.ids import hash_of
from endcap.store import live

_READ = """
local found = redis.call('HMGET', KEYS[1], '', ARGV[1])
return {found[1], found[2], redis.call('GET', KEYS[2])}
"""
_REPLACE = "if redis.call('HEXISTS', KEYS[1], '') == 1 then redis.call('HSET', KEYS[1], ARGV[1], ARGV[2]) end"


class Found(NamedTuple):
    loaded: bool
    row: bytes | None
    recent: bytes | None


class Loader:
    def __init__(self, client: redis.Redis, keys: live.Keys) -> None:
        self._client, self._keys, self._index = client, keys, keys.named("loaded-versions")

    def ensure(self, version: str, buckets: Iterable[dict[str, bytes]]) -> bool:
        """Load the version unless Redis has it. False if another process is at it."""
        hashes = [self._keys.customers(tag, version) for tag in range(live.PARTITIONS)]
        with live.reachable(), self._client.pipeline(transaction=False) as pipe:
            for name in hashes:
                pipe.hexists(name, "")
            if all(pipe.execute()):
                return True
            lock = self._client.lock(self._lock(version), timeout=10, blocking=False)
            if not lock.acquire():
                return False
            try:
                self._client.sadd(self._index, version)
                for rows in buckets:
                    parts: dict[int, dict[Any, Any]] = defaultdict(dict)
                    for customer_id, row in rows.items():
                        parts[_partition(customer_id)][customer_id] = row
                    for tag, part in parts.items():
                        pipe.hset(hashes[tag], mapping=part)
                    pipe.execute()
                    lock.reacquire()  # fails if Redis was wiped midway, so a partial load is never marked whole
                for name in hashes:
                    pipe.hset(name, "", "loaded")
                pipe.execute()
            finally:
                lock.release()
        return True

    def keep_only(self, versions: Collection[str]) -> None:
        with live.reachable():
            loaded: Any = self._client.smembers(self._index)
            for version in {name.decode() for name in loaded}.difference(versions):
                self._client.delete(self._lock(version))  # which stops a load that is under way
                for tag in range(live.PARTITIONS):
                    self._client.unlink(self._keys.customers(tag, version))
                self._client.srem(self._index, version)

    def _lock(self, version: str) -> str:
        return self._keys.named(f"loading:{version}")


class Reader:
    def __init__(self, client: redis.asyncio.Redis, keys: live.Keys) -> None:
        self._keys, self._read, self._replace = keys, client.register_script(_READ), client.register_script(_REPLACE)

    async def read(self, version: str, customer_id: str) -> Found:
        """A customer's row and recent events, in one round trip."""
        tag = _partition(customer_id)
        names = [self._keys.customers(tag, version), self._keys.recent(tag, customer_id)]
        with live.reachable():
            loaded, row, recent = await self._read(names, [customer_id])
        return Found(bool(loaded), row, recent)

    async def replace(self, version: str, customer_id: str, row: bytes) -> None:
        with live.reachable():
            await self._replace([self._keys.customers(_partition(customer_id), version)], [customer_id, row])


def _partition(customer_id: str) -> int:
    return hash_of(customer_id) % live.PARTITIONS
