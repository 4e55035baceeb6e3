"""Each customer's newest events, which the router adds to the history that a model version has of them.

They are `ACTIVITY` records in one Redis string. Reading drops repeats, so appending one twice is harmless.
"""

from itertools import islice

import polars as pl
from redis import Redis

from endcap import limits
from endcap.data import activity
from endcap.data.ids import hashed
from endcap.store import live

_LIFETIME = 30 * 86_400
_BYTES = limits.RECENT_LENGTH * activity.ACTIVITY.itemsize

REMEMBER = f"""
local function remember(key, records)
  if redis.call('APPEND', key, records) > {_BYTES} then
    redis.call('SET', key, redis.call('GETRANGE', key, -{_BYTES}, -1))
  end
  redis.call('EXPIRE', key, {_LIFETIME})
end
"""
# `imported` is the last byte of a record.
_DROP_IMPORTED = f"""
local size = {activity.ACTIVITY.itemsize}
for _, key in ipairs(KEYS) do
  local records, kept = redis.call('GET', key) or '', {{}}
  for last = size, #records, size do
    if records:byte(last) == 0 then kept[#kept + 1] = records:sub(last - size + 1, last) end
  end
  if #kept == 0 then redis.call('DEL', key) else redis.call('SET', key, table.concat(kept), 'KEEPTTL') end
end
"""


def partition(owner: pl.Expr) -> pl.Expr:
    return (hashed(owner) % live.PARTITIONS).alias("partition")


def add(client: Redis, keys: live.Keys, rows: pl.LazyFrame) -> None:
    """Append rows of the lake to their customers' recent events."""
    columns = [pl.col("customer_id"), partition(pl.col("customer_id")), *activity.columns()]
    table = rows.drop_nulls("customer_id").select(columns).sort("partition", "customer_id", "time").collect()
    script = client.register_script(REMEMBER + "for i, key in ipairs(KEYS) do remember(key, ARGV[i]) end")
    for chunk in table.iter_slices(20_000):
        for (tag,), part in chunk.partition_by("partition", as_dict=True).items():
            records, runs = activity.records(part), part["customer_id"].rle().struct.unnest()
            ends = runs["len"].cum_sum()
            packed = [records[end - length : end].tobytes() for end, length in zip(ends, runs["len"], strict=True)]
            with live.reachable():
                script([keys.recent(tag, customer_id) for customer_id in runs["value"]], packed)


def drop_imported(client: Redis, keys: live.Keys) -> None:
    """Leave every customer only the events that came live."""
    with live.reachable():
        script = client.register_script(_DROP_IMPORTED)
        for tag in range(live.PARTITIONS):
            names = client.scan_iter(keys.recent(tag, "*"), count=10_000)
            while some := list(islice(names, 200)):
                script(some)
