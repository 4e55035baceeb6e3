"""Each customer's newest events, which the router adds to the history that a model version has of them.

They are `ACTIVITY` records in one Redis string. Reading drops repeats, so appending one twice is harmless.
"""

from collections import defaultdict
from collections.abc import Mapping
from itertools import islice

import polars as pl
from redis import Redis

from endcap import limits
from endcap.data import activity
from endcap.data.ids import digested
from endcap.store import live, scripts
from endcap.store.scripts import Call

_SIZE = activity.ACTIVITY.itemsize
_BYTES = limits.RECENT_LENGTH * _SIZE

REMEMBER = f"""
local function remember(key, record)
  if redis.call('APPEND', key, record) > {_BYTES} then
    redis.call('SET', key, redis.call('GETRANGE', key, -{_BYTES}, -1))
  end
  redis.call('EXPIRE', key, {limits.RECENT_SECONDS})
end
"""
# KEYS: the forgotten, then recents. ARGV: a digest and records for each of those. The records may be older than what
# is there, or be there already, and must not push out anything newer.
_MERGE = f"""
for i = 2, #KEYS do
  if redis.call('SISMEMBER', KEYS[1], ARGV[2 * i - 3]) == 0 then
    local all, times, records = (redis.call('GET', KEYS[i]) or '') .. ARGV[2 * i - 2], {{}}, {{}}
    for first = 1, #all, {_SIZE} do
      local record = all:sub(first, first + {_SIZE - 1})
      if not times[record] then records[#records + 1] = record end
      times[record] = struct.unpack('<i8', record, {activity.TIME_OFFSET + 1})
    end
    table.sort(records, function(a, b) return times[a] < times[b] end)
    redis.call('SET', KEYS[i], table.concat(records):sub(-{_BYTES}), 'EX', {limits.RECENT_SECONDS})
  end
end
"""
# `imported` is the last byte of a record.
_DROP_IMPORTED = f"""
local records, kept = redis.call('GET', KEYS[1]) or '', {{}}
for last = {_SIZE}, #records, {_SIZE} do
  if records:byte(last) == 0 then kept[#kept + 1] = records:sub(last - {_SIZE - 1}, last) end
end
if #kept == 0 then redis.call('DEL', KEYS[1]) else redis.call('SET', KEYS[1], table.concat(kept), 'KEEPTTL') end
"""


def merging(keys: live.Keys, records: Mapping[str, bytes]) -> list[Call]:
    """The calls that add records, by their customer's digest."""
    owners = defaultdict(list)
    for customer in records:
        owners[live.partition(customer)].append(customer)
    return [
        Call(_MERGE, [keys.forgotten(tag), *map(keys.recent, some)], [x for one in some for x in (one, records[one])])
        for tag, some in owners.items()
    ]


def add(client: Redis, keys: live.Keys, rows: pl.LazyFrame) -> None:
    """Add rows of the lake to their customers' recent events."""
    named = rows.drop_nulls("customer_id").select(digested("customer_id"), *activity.columns())
    for chunk in named.sort("customer_id", "time").collect().iter_slices(20_000):
        records, runs = activity.records(chunk), chunk["customer_id"].rle().struct.unnest()
        spans = zip(runs["value"], runs["len"].cum_sum(), runs["len"], strict=True)
        scripts.run(client, merging(keys, {who: records[end - length : end].tobytes() for who, end, length in spans}))


def drop_imported(client: Redis, keys: live.Keys) -> None:
    """Leave every customer only the events that came live."""
    for_each(client, keys.named("*:recent:*"), _DROP_IMPORTED)


def for_each(client: Redis, pattern: str, script: str) -> None:
    """Run a script on every key that matches."""
    with live.reachable():
        names = client.scan_iter(pattern, count=10_000)
        while some := list(islice(names, 1_000)):
            scripts.run(client, [Call(script, [name]) for name in some])
