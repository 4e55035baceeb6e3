"""Each customer's newest events, which the router adds to the history that a model version has of them.

They are `ACTIVITY` records in one Redis string. Reading drops repeats, so appending one twice is harmless.
"""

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
