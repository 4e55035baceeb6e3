"""Live events between their acknowledgement and the lake."""

import io
from collections import defaultdict
from typing import Any

import polars as pl
from redis import Redis

from endcap import defaults, limits
from endcap.data import activity, events
from endcap.data.ids import digested
from endcap.errors import NotReady, Overloaded
from endcap.store import live, recents, scripts, timelines
from endcap.store.lake import Lake
from endcap.store.scripts import Call

_DRAIN_PER_PARTITION = 20_000

# KEYS: the stream, the seen, the forgotten, then recents for each event. ARGV: the stream's capacity, the repeat
# window, the seen's capacity, then for each event its key, its owner's digest, itself and its activity record.
# A batch of repeats writes too, so that WAITAOF also waits for their first copies. Nothing is removed before
# the first addition, since Redis holds only a script's first write against its maxmemory.
_APPEND = f"""{recents.REMEMBER}{live.TRIM}
if redis.call('XLEN', KEYS[1]) >= tonumber(ARGV[1]) then return -1 end
local new, now = 0, redis.call('TIME')[1]
for i = 4, #KEYS do
  local key, owner, event, record = unpack(ARGV, 4 * i - 12, 4 * i - 9)
  if redis.call('SISMEMBER', KEYS[3], owner) == 0 and not redis.call('ZSCORE', KEYS[2], key) then
    redis.call('XADD', KEYS[1], '*', 'event', event)
    redis.call('ZADD', KEYS[2], now, key)
    if record ~= '' then remember(KEYS[i], record) end
    new = new + 1
  end
end
trim(KEYS[2], now, ARGV[2], ARGV[3])
return new
"""
# By id and not by range: after a failover, an entry that nobody has read may sort before one that was.
_REMOVE = "for i = 1, #ARGV, 1000 do redis.call('XDEL', KEYS[1], unpack(ARGV, i, math.min(i + 999, #ARGV))) end"
_WAITING = """
return {redis.call('XLEN', KEYS[1]), redis.call('XRANGE', KEYS[1], '-', '+', 'COUNT', 1), redis.call('TIME')}
"""


class EventStream:
    def __init__(
        self,
        client: Redis,
        keys: live.Keys,
        *,
        repeat_window: int = 3600,
        replicas: int = 0,
        capacity: int = defaults.UNDRAINED,
    ) -> None:
        self._client, self._keys, self._window, self._capacity = client, keys, repeat_window, capacity
        self._replicas: int | None = replicas
        self._streams = [keys.stream(tag) for tag in range(live.PARTITIONS)]

    def check(self) -> None:
        """Refuse a Redis that could lose what it has acknowledged."""
        with live.reachable():
            for server in live.primaries(self._client):
                self._check(server)

    def append(self, batch: pl.DataFrame) -> int:
        """Add checked events and update their owners' histories. Once that is on disk, count the new ones."""
        table = batch.lazy().with_columns(import_id=pl.lit(None, pl.String))
        rows = table.select(*timelines.columns(), owner=pl.coalesce(map(digested, events.ACTORS))).collect()
        appends = self._appending(rows, batch.with_columns(pl.col("timestamp").dt.epoch("us")).write_ndjson())
        visits = timelines.adding(self._keys, rows, self._window)
        answers = scripts.run(self._client, appends + visits, replicas=self._replicas)
        counts: list[int] = answers[: len(appends)]
        if -1 in counts:
            raise Overloaded("too many events are waiting for the store: send these again later")
        timelines.hand_over(self._client, self._keys, answers[len(appends) :], self._replicas)
        return sum(counts)

    def drain(self, lake: Lake) -> int:
        """Move a batch of events into the lake, and count them. A crash midway leaves repeats, which the lake drops."""
        with live.reachable(), self._client.pipeline(transaction=False) as pipe:
            for name in self._streams:
                pipe.xrange(name, count=_DRAIN_PER_PARTITION)
            entries = dict(zip(self._streams, pipe.execute(), strict=True))
        payloads = [fields[b"event"] for stream in entries.values() for _, fields in stream]
        if not payloads:
            return 0
        batch = pl.read_ndjson(io.BytesIO(b"\n".join(payloads)), schema={**events.SCHEMA, "timestamp": pl.Int64})
        lake.add_live_events(batch.cast(events.SCHEMA))
        scripts.run(self._client, [Call(_REMOVE, [name], [at for at, _ in own]) for name, own in entries.items()])
        return len(payloads)

    def catch_up(self, lake: Lake) -> None:
        """Drain as many events as are waiting now."""
        waiting, _ = self.backlog()
        while waiting > 0 and (moved := self.drain(lake)):
            waiting -= moved

    def backlog(self) -> tuple[int, float]:
        """How many events are not yet in the lake, and for how many seconds the oldest has waited."""
        answers = scripts.run(self._client, [Call(_WAITING, [name]) for name in self._streams])
        waits = (
            int(seconds) + int(microseconds) / 1e6 - int(oldest.split(b"-")[0]) / 1000
            for _, first, (seconds, microseconds) in answers
            for oldest, _ in first
        )
        return sum(length for length, *_ in answers), max([0.0, *waits])

    def _appending(self, rows: pl.DataFrame, lines: str) -> list[Call]:
        payloads, records = lines.encode().split(b"\n"), activity.records(rows)
        bounds = [-(-self._capacity // live.PARTITIONS), self._window, limits.SEEN_EVENTS // live.PARTITIONS]
        names: dict[int, list[str]] = defaultdict(list)
        values: dict[int, list[Any]] = defaultdict(bounds.copy)
        for at, (key, owner, customer) in enumerate(rows["key", "owner", "customer_id"].rows()):
            names[tag := live.partition(owner)].append(self._keys.recent(owner))
            values[tag] += key, owner, payloads[at], records[at].tobytes() if customer else b""
        shared = (self._keys.stream, self._keys.seen, self._keys.forgotten)
        return [Call(_APPEND, [*(key(tag) for key in shared), *names[tag]], values[tag]) for tag in names]

    def _check(self, server: Redis) -> None:
        info: Any = server.info()
        if info.get("cluster_enabled") and server is self._client:
            raise NotReady("that Redis is a cluster: start its URL with redis+cluster:// or rediss+cluster://")
        if "aof_enabled" not in info:
            raise NotReady("that is a sentinel: start its URL with redis+sentinel:// or rediss+sentinel://")
        if not info["aof_enabled"] or info["maxmemory_policy"] != "noeviction":
            raise NotReady("Redis could lose events: set `appendonly yes` and `maxmemory-policy noeviction`")
        if (version := tuple(map(int, str(info["redis_version"]).split(".")[:2]))) >= (7, 2):
            return
        # Before WAITAOF came in 7.2, a reply means "on disk" only if every write is synced.
        if version < (6, 2) or self._replicas or server.config_get("appendfsync") != {"appendfsync": "always"}:
            raise NotReady(f"Redis {info['redis_version']} cannot confirm a write to disk: use 7.2 or later, or Valkey")
        self._replicas = None
