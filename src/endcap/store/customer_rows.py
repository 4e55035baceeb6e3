"""A version's customers in Redis: the parameter server loads them, and routers read and refresh them.

Each partition of a version is a hash from a customer's digest to their row. Its empty field is set last, to the time
of the load, and tells a customer whom the version does not know from one whom Redis has lost.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import redis
import redis.asyncio

from endcap import limits
from endcap.data.ids import digest_of
from endcap.store import live, scripts, timelines
from endcap.store.scripts import Call

# For each, KEYS: the forgotten, the rows, and perhaps recents. ARGV: a digest, or digests and rows by turns.
_READ = """
local found = redis.call('HMGET', KEYS[2], '', ARGV[1])
if redis.call('SISMEMBER', KEYS[1], ARGV[1]) == 1 then return {} end
return {found[1], found[2], redis.call('GET', KEYS[3])}
"""
_WRITE = """
for i = 1, #ARGV, 2 do
  if redis.call('SISMEMBER', KEYS[1], ARGV[i]) == 0 then redis.call('HSET', KEYS[2], ARGV[i], ARGV[i + 1]) end
end
"""
_REPLACE = f"if redis.call('HEXISTS', KEYS[2], '') == 1 then {_WRITE} end"
_RELOAD_SECONDS = limits.RECENT_SECONDS / 2  # so that events reach the rows before the recents that hold them expire


class Found(NamedTuple):
    loaded: bool
    """Whether `row` can be believed. If not, ask the parameter server."""
    row: bytes | None
    recent: bytes | None


_NOBODY = Found(loaded=True, row=None, recent=None)


class Loader:
    def __init__(self, client: redis.Redis, keys: live.Keys) -> None:
        self._client, self._keys, self._index = client, keys, keys.named("loaded-versions")

    def ensure(self, version: str, buckets: Iterable[dict[str, bytes]]) -> bool:
        """Load the version unless Redis has it. False if another process is at it."""
        hashes = [self._keys.customers(tag, version) for tag in range(live.PARTITIONS)]
        with live.reachable(), self._client.pipeline(transaction=False) as pipe:
            for name in hashes:
                pipe.hget(name, "")
            if all(float(loaded or 0) > time.time() - _RELOAD_SECONDS for loaded in pipe.execute()):
                return True
            lock = self._client.lock(self._lock(version), timeout=60, blocking=False)
            if not lock.acquire():
                return False
            try:
                self._client.sadd(self._index, version)
                for rows in buckets:
                    scripts.run(self._client, _writing(_WRITE, self._keys, version, rows))
                    lock.reacquire()  # fails if Redis was wiped midway, so a partial load is never marked whole
                for name in hashes:
                    pipe.hset(name, "", str(time.time()))
                pipe.execute()
            finally:
                self._client.sadd(self._index, version)  # or rows written after a `keep_only` would stay for ever
                lock.release()
        return True

    def versions(self) -> set[str]:
        """Those that Redis has any rows of."""
        with live.reachable():
            loaded: Any = self._client.smembers(self._index)
        return {name.decode() for name in loaded}

    def keep_only(self, versions: Collection[str]) -> None:
        with live.reachable():
            for version in self.versions().difference(versions):
                self._client.delete(self._lock(version))  # which stops a load that is under way
                for tag in range(live.PARTITIONS):
                    self._client.unlink(self._keys.customers(tag, version))
                self._client.srem(self._index, version)

    def _lock(self, version: str) -> str:
        return self._keys.named(f"loading:{version}")


class Reader:
    def __init__(self, client: redis.asyncio.Redis, keys: live.Keys) -> None:
        self._client, self._keys = client, keys
        self._times_out = client.get_connection_kwargs()["socket_timeout"] is not None

    async def read(self, version: str, customer_id: str, visitor_id: str = "") -> Found:
        """Someone's row and recent events, in one round trip. Either id may be empty.

        Naming both is a sign-in, which takes more trips the one time that it has events to claim.
        """
        reading = self._read(version, customer_id, visitor_id)
        # Only the client's own timeout makes it look for a new primary, so that must outlive an impatient caller.
        return await (asyncio.shield(reading) if self._times_out else reading)

    async def replace(self, version: str, customer_id: str, row: bytes) -> None:
        await scripts.ask(self._client, *_writing(_REPLACE, self._keys, version, {customer_id: row}))

    async def _read(self, version: str, customer_id: str, visitor_id: str) -> Found:
        if not visitor_id:
            return await self._customer(version, customer_id) if customer_id else _NOBODY
        timeline = timelines.read(self._client, self._keys, visitor_id)
        if not customer_id:
            return _NOBODY._replace(recent=timelines.unclaimed(await timeline) or None)
        found, entries = await asyncio.gather(self._customer(version, customer_id), timeline)
        if found is _NOBODY:
            return found
        claimed = await timelines.sign_in(self._client, self._keys, entries, customer_id, visitor_id)
        return found._replace(recent=(found.recent or b"") + claimed or None)

    async def _customer(self, version: str, customer_id: str) -> Found:
        """`_NOBODY` if they have been forgotten."""
        tag = live.partition(customer := digest_of("customer_id", customer_id))
        names = [self._keys.forgotten(tag), self._keys.customers(tag, version), self._keys.recent(customer)]
        found = await scripts.ask(self._client, Call(_READ, names, [customer]))
        return Found(bool(found[0]), *found[1:]) if found else _NOBODY


def _writing(script: str, keys: live.Keys, version: str, rows: dict[str, bytes]) -> list[Call]:
    parts: dict[int, list[Any]] = defaultdict(list)
    for customer_id, row in rows.items():
        customer = digest_of("customer_id", customer_id)
        parts[live.partition(customer)] += customer, row
    return [Call(script, [keys.forgotten(tag), keys.customers(tag, version)], part) for tag, part in parts.items()]
