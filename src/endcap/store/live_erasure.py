"""Redis's part in forgetting. It records which tombstones it has honoured; if it is wiped, it gets them all again."""

import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import redis

from endcap.errors import Unavailable
from endcap.store import live, scripts
from endcap.store.customer_rows import Loader
from endcap.store.scripts import Call
from endcap.store.store import Store
from endcap.store.stream import EventStream

_PER_CALL = 1_000
_REPLICA_SECONDS = 60
_SAVE_SECONDS = 1_800
_OFFSET = "master_repl_offset"
_FENCE = "redis.call('SADD', KEYS[1], unpack(ARGV))"
_DELETE = "redis.call('DEL', unpack(KEYS))"
_DELETE_ROWS = "redis.call('HDEL', KEYS[1], unpack(ARGV))"
# XDEL only marks an entry, and its bytes would be saved with its neighbours'.
_REPACK = """
local entries = redis.call('XRANGE', KEYS[1], '-', '+')
redis.call('DEL', KEYS[1])
for _, entry in ipairs(entries) do redis.call('XADD', KEYS[1], entry[1], unpack(entry[2])) end
"""


class LiveErasure:
    def __init__(self, store: Store, url: str) -> None:
        self._lake, self._url, self._client = store.lake, url, live.connect(url)
        self._keys = live.Keys(store.tenant)
        self._honoured = self._keys.named("erased")

    def behind(self, commit: int) -> bool:
        return commit > 0 and self._commit() < commit

    def remove(self, commit: int) -> None:
        """Delete their keys. First they join the sets that every script consults, so nothing writes them back."""
        keys, parts = self._keys, defaultdict(list)
        for digest in self._lake.forgotten.between(self._commit(), commit):
            parts[live.partition(digest)].append(digest)
        groups = [(tag, own[at : at + _PER_CALL]) for tag, own in parts.items() for at in range(0, len(own), _PER_CALL)]
        scripts.run(self._client, [Call(_FENCE, [keys.forgotten(tag)], some) for tag, some in groups])
        calls = [Call(_DELETE, [*map(keys.recent, some), *map(keys.timeline, some)]) for _, some in groups]
        for version in Loader(self._client, keys).versions():
            calls += [Call(_DELETE_ROWS, [keys.customers(tag, version)], some) for tag, some in groups]
        scripts.run(self._client, calls)

    def drain(self) -> None:
        """The lake drops their events on the way in."""
        EventStream(self._client, self._keys).catch_up(self._lake)

    def scrub(self, commit: int) -> list[str]:
        """Have every server write its files anew, as they still hold what was deleted. Returns warnings."""
        scripts.run(self._client, [Call(_REPACK, [self._keys.stream(tag)]) for tag in range(live.PARTITIONS)])
        warnings = []
        with live.reachable():
            for primary in live.primaries(self._client):
                try:
                    _save(primary)
                except redis.ResponseError as error:  # managed services keep these commands to themselves
                    warnings.append(f"Redis's files hold the erased data until it rewrites them, and it said: {error}")
                warnings += self._scrub_replicas(primary.info("replication"))
            self._client.set(self._honoured, commit)
        return warnings

    def _scrub_replicas(self, replication: Any) -> list[str]:
        warnings = []
        for each in (value for value in replication.values() if isinstance(value, dict) and "port" in value):
            try:
                with live.connect_to(self._url, each["ip"], each["port"]) as replica:
                    _wait(replica, lambda info: info[_OFFSET] >= replication[_OFFSET], _REPLICA_SECONDS)
                    _save(replica)
            except (Unavailable, redis.RedisError) as error:
                warnings.append(f"run BGREWRITEAOF and BGSAVE on the replica {each['ip']}:{each['port']}: {error}")
        return warnings

    def _commit(self) -> int:
        with live.reachable():
            commit: Any = self._client.get(self._honoured)
        return int(commit or 0)


def _save(server: redis.Redis) -> None:
    """One that is under way may have begun before the deletion, so it does not count."""
    busy = ("aof_rewrite_in_progress", "aof_rewrite_scheduled", "rdb_bgsave_in_progress")

    def idle(info: Any) -> bool:
        return not any(info[name] for name in busy)

    for command, outcome in (("BGREWRITEAOF", "aof_last_bgrewrite_status"), ("BGSAVE", "rdb_last_bgsave_status")):
        _wait(server, idle, _SAVE_SECONDS)
        try:
            server.execute_command(command)
        except redis.ResponseError as error:
            if "in progress" not in str(error) and "child process" not in str(error):
                raise
            return _save(server)  # somebody else got in first
        if _wait(server, idle, _SAVE_SECONDS)[outcome] != "ok":
            raise Unavailable(f"Redis's {command} failed: see its log")
    return None


def _wait(server: redis.Redis, done: Callable[[Any], bool], seconds: float) -> Any:
    deadline = time.monotonic() + seconds
    while not done(info := server.info()):
        if time.monotonic() > deadline:
            raise Unavailable(f"Redis was still busy after {seconds:.0f} s")
        time.sleep(0.05)
    return info
