"""Live events between their acknowledgement and the lake."""

import io
from collections import defaultdict
from typing import Any

import polars as pl
from redis import Redis
from redis.exceptions import NoScriptError

from endcap.data import activity, events
from endcap.errors import NotReady, Unavailable
from endcap.store import live, recents
from endcap.store.lake import Lake

_SYNC_MILLISECONDS = 5_000
_DRAIN_PER_PARTITION = 20_000

# KEYS: the stream, then a seen key and a recent key for each event. ARGV: the repeat window, then the event
# and its activity record. A repeat writes too, so that WAITAOF also waits for its first copy.
_APPEND = (
    recents.REMEMBER
    + """
local new = 0
for i = 2, #KEYS, 2 do
  if not redis.call('SET', KEYS[i], 1, 'EX', ARGV[1], 'GET') then
    redis.call('XADD', KEYS[1], '*', 'event', ARGV[i])
    if ARGV[i + 1] ~= '' then remember(KEYS[i + 1], ARGV[i + 1]) end
    new = new + 1
  end
end
return new
"""
)


class EventStream:
    def __init__(self, client: Redis, keys: live.Keys, *, repeat_window: int = 3600, replicas: int = 0) -> None:
        self._client, self._keys, self._window, self._replicas = client, keys, repeat_window, replicas
        self._script = client.register_script(_APPEND)
        self._can_wait = True

    def check(self) -> None:
        """Refuse a Redis that could lose what it has acknowledged."""
        with live.reachable():
            info: Any = self._client.info()
            version = tuple(map(int, str(info["redis_version"]).split(".")[:2]))
            # Before WAITAOF came in 7.2, a reply means "on disk" only if every write is synced.
            self._can_wait = version >= (7, 2)
            if not self._can_wait and (version < (6, 2) or self._replicas or not self._syncs_always()):
                raise NotReady(
                    f"Redis {info['redis_version']} cannot confirm a write to disk: use 7.2 or later, or Valkey"
                )
        if not info["aof_enabled"] or info["maxmemory_policy"] != "noeviction":
            raise NotReady("Redis could lose events: set `appendonly yes` and `maxmemory-policy noeviction`")

    def append(self, batch: pl.DataFrame) -> int:
        """Add checked events and update their customers' histories. Once that is on disk, count the new ones."""
        table = batch.lazy().with_columns(import_id=pl.lit(None, pl.String))
        rows = table.select("customer_id", recents.partition(pl.coalesce(events.ACTORS)), *activity.columns()).collect()
        payloads = batch.with_columns(pl.col("timestamp").dt.epoch("us")).write_ndjson().encode().split(b"\n")
        records, size = activity.records(rows).tobytes(), activity.ACTIVITY.itemsize
        names: dict[int, list[str]] = defaultdict(list)
        values: dict[int, list[bytes]] = defaultdict(list)
        for at, (tag, key, customer_id) in enumerate(rows[["partition", "key", "customer_id"]].rows()):
            names[tag] += self._keys.seen(tag, key), self._keys.recent(tag, customer_id or "")
            values[tag] += payloads[at], records[at * size : (at + 1) * size] if customer_id else b""
        calls = [
            (1 + len(names[tag]), self._keys.stream(tag), *names[tag], self._window, *values[tag]) for tag in names
        ]
        with live.reachable():
            try:
                return self._run(calls)
            except NoScriptError:
                self._client.script_load(_APPEND)
                return self._run(calls)

    def drain(self, lake: Lake) -> int:
        """Move a batch of events into the lake, and count them. A crash midway leaves repeats, which the lake drops."""
        entries = self._oldest(_DRAIN_PER_PARTITION)
        payloads = [fields[b"event"] for stream in entries for _, fields in stream]
        if not payloads:
            return 0
        batch = pl.read_ndjson(io.BytesIO(b"\n".join(payloads)), schema={**events.SCHEMA, "timestamp": pl.Int64})
        lake.add_live_events(batch.cast(events.SCHEMA))
        with live.reachable(), self._client.pipeline(transaction=False) as pipe:
            for tag, stream in enumerate(entries):
                if stream:
                    milliseconds, sequence = stream[-1][0].decode().split("-")
                    pipe.xtrim(self._keys.stream(tag), minid=f"{milliseconds}-{int(sequence) + 1}", approximate=False)
            pipe.execute()
        return len(payloads)

    def backlog(self) -> tuple[int, float]:
        """How many events are not yet in the lake, and for how many seconds the oldest has waited."""
        with live.reachable(), self._client.pipeline(transaction=False) as pipe:
            for tag in range(live.PARTITIONS):
                pipe.xlen(self._keys.stream(tag))
            pipe.time()
            *lengths, (seconds, microseconds) = pipe.execute()
        now = seconds + microseconds / 1e6
        added = [int(stream[0][0].split(b"-")[0]) / 1000 for stream in self._oldest(1) if stream]
        return sum(lengths), max(0.0, now - min(added, default=now))

    def _run(self, calls: list[tuple[Any, ...]]) -> int:
        with self._client.pipeline(transaction=False) as pipe:  # one connection, which is what WAITAOF speaks for
            for call in calls:
                pipe.evalsha(self._script.sha, *call)
            if not self._can_wait:
                return sum(pipe.execute())
            pipe.waitaof(1, self._replicas, _SYNC_MILLISECONDS)
            *added, (local, replicas) = pipe.execute()
        if not local or replicas < self._replicas:
            raise Unavailable("Redis or its replicas did not sync the events in time: send them again")
        return sum(added)

    def _syncs_always(self) -> bool:
        return self._client.config_get("appendfsync") == {"appendfsync": "always"}

    def _oldest(self, count: int) -> list[Any]:
        with live.reachable(), self._client.pipeline(transaction=False) as pipe:
            for tag in range(live.PARTITIONS):
                pipe.xrange(self._keys.stream(tag), count=count)
            return list(pipe.execute())
