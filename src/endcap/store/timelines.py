"""Each visitor's events and sign-ins in Redis, under the rule of `data.visitors`.

A timeline is a sorted set, scored by microsecond. An event is "e" and its `ACTIVITY` record. A sign-in is "s", the
customer's digest and the time, so it sorts after the events of the same instant. Claimed events are copied to their
customer's recents, which may be on another server, and only then removed: whoever comes next finishes a handover.
"""

import json
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import Any

import polars as pl
import redis
import redis.asyncio

from endcap import limits
from endcap.data import activity, visitors
from endcap.data.ids import digest_of, digested, hash_of
from endcap.store import live, recents, scripts
from endcap.store.scripts import Call

Entries = Sequence[tuple[bytes, float]]
_VISITORS_PER_TRIP = 5_000

# KEYS: the forgotten, the stream, the placed, then timelines. ARGV: an entry for the stream or "", the repeat window
# or 0, then for each timeline its visitor's digest, a count, and that many scores, members and events' keys. Answers
# (timeline, customer, event) for each claimed event; the customer is "" if two signed in at the same instant.
_ADD = f"""{live.TRIM}
local claims, at, now, window = {{}}, 3, redis.call('TIME')[1], tonumber(ARGV[2])
for i = 4, #KEYS do
  local key, last = KEYS[i], at + 1 + 3 * ARGV[at + 1]
  if redis.call('SISMEMBER', KEYS[1], ARGV[at]) == 0 then
    for j = at + 2, last, 3 do
      if window == 0 or redis.call('ZADD', KEYS[3], 'NX', now, ARGV[j + 2]) == 1 then
        redis.call('ZADD', key, ARGV[j], ARGV[j + 1])
      end
    end
    if ARGV[1] ~= '' then redis.call('XADD', KEYS[2], '*', 'event', ARGV[1]) end
    local entries, owner, time = redis.call('ZRANGE', key, 0, -1, 'WITHSCORES')
    for j = #entries - 1, 1, -2 do
      local member, score = entries[j], entries[j + 1]
      if member:sub(1, 1) == 'e' then
        if owner then claims[#claims + 1] = {{key, owner, member}} end
      elseif member:sub(2, 33) == owner and entries[j - 1] ~= score then
        redis.call('ZREM', key, member)  -- their later sign-in says the same
      else
        owner, time = score == time and '' or member:sub(2, 33), score
      end
    end
    redis.call('ZREMRANGEBYRANK', key, 0, -{limits.VISITOR_LENGTH + 1})
    redis.call('EXPIRE', key, {limits.RECENT_SECONDS})
  end
  at = last + 1
end
if window > 0 then trim(KEYS[3], now, window, {limits.SEEN_EVENTS // live.PARTITIONS}) end
return claims
"""
_REMOVE = "for _, member in ipairs(ARGV) do redis.call('ZREM', KEYS[1], member) end"
_DROP_IMPORTED = """
for _, member in ipairs(redis.call('ZRANGE', KEYS[1], 0, -1)) do
  if member:sub(1, 1) == 'e' and member:byte(-1) == 1 then redis.call('ZREM', KEYS[1], member) end
end
"""


def columns() -> list[pl.Expr]:
    """What `adding` needs of the lake's columns."""
    moment = visitors.MOMENT.alias("moment")
    return [digested("visitor_id"), digested("customer_id"), moment, *activity.columns()]


def adding(keys: live.Keys, table: pl.DataFrame, repeat_window: int = 0) -> list[Call]:
    """The calls that add those of the rows that have a visitor. Give their answers to `hand_over`.

    A repeat within the window is dropped: it may have been stamped anew, and would then fall to somebody else.
    """
    entries: dict[str, list[Any]] = defaultdict(list)
    if table["visitor_id"].null_count() < len(table):
        table = table.drop_nulls("visitor_id")
        records, visits = activity.records(table), table["visitor_id", "customer_id", "moment", "key"]
        for at, (visitor, customer, moment, key) in enumerate(visits.rows()):
            entries[visitor] += moment, _sign_in(customer, moment) if customer else b"e" + records[at].tobytes(), key
    return _adding(keys, entries, repeat_window=repeat_window)


def hand_over(client: redis.Redis, keys: live.Keys, answers: Iterable[Any], replicas: int | None = None) -> None:
    copies, removals = _handover(keys, answers)
    if removals:
        scripts.run(client, copies, replicas=replicas)
        scripts.run(client, removals)


def add(client: redis.Redis, keys: live.Keys, rows: pl.LazyFrame) -> None:
    """Add rows of the lake, as far back from the newest as a timeline lives."""
    newest = visitors.MOMENT.max().clip(upper_bound=time.time_ns() // 1000)
    lately = rows.drop_nulls("visitor_id").filter(newest - visitors.MOMENT <= limits.RECENT_SECONDS * 10**6)
    table = lately.select(columns()).sort("moment").group_by("visitor_id").tail(limits.RECENT_LENGTH).collect()
    # A visitor's rows go together, or an event could fall to a later sign-in than its own.
    trip = (pl.col("visitor_id").rank("dense") // _VISITORS_PER_TRIP).alias("trip")
    for some in table.with_columns(trip).partition_by("trip"):
        hand_over(client, keys, scripts.run(client, adding(keys, some)))


def drop_imported(client: redis.Redis, keys: live.Keys) -> None:
    recents.for_each(client, keys.named("*:visitor:*"), _DROP_IMPORTED)


async def read(client: redis.asyncio.Redis, keys: live.Keys, visitor_id: str) -> Entries:
    with live.reachable():
        entries: Any = await client.zrange(keys.timeline(digest_of("visitor_id", visitor_id)), 0, -1, withscores=True)
    return list(entries)


def unclaimed(entries: Entries) -> bytes:
    """The records of the events since anybody last signed in."""
    return b"".join(member[1:] for member, _ in takewhile(lambda entry: entry[0][:1] == b"e", reversed(entries)))


async def sign_in(
    client: redis.asyncio.Redis, keys: live.Keys, entries: Entries, customer_id: str, visitor_id: str
) -> bytes:
    """The records that this gives the customer. If there are any to claim, the lake hears of it through the stream."""
    now = time.time_ns() // 1000
    if not any(member[:1] == b"e" and moment <= now for member, moment in entries):
        return b""
    customer, visitor = digest_of("customer_id", customer_id), digest_of("visitor_id", visitor_id)
    row = {"customer_id": customer_id, "visitor_id": visitor_id, "timestamp": now, "type": visitors.SIGN_IN}
    payload = json.dumps({"key": hash_of(f"{customer}{visitor}{now}"), **row}, ensure_ascii=False)
    (call,) = _adding(keys, {visitor: [now, _sign_in(customer, now), ""]}, payload)
    claims = await scripts.ask(client, call)
    copies, removals = _handover(keys, [claims])
    for call in (*copies, *removals):
        await scripts.ask(client, call)
    return b"".join(member[1:] for _, owner, member in claims if owner.decode() == customer)


def _sign_in(customer: str, moment: int) -> bytes:
    return f"s{customer}{moment}".encode()


def _adding(keys: live.Keys, entries: dict[str, list[Any]], payload: str = "", repeat_window: int = 0) -> list[Call]:
    names: dict[int, list[str]] = defaultdict(list)
    values: dict[int, list[Any]] = defaultdict(lambda: [payload, repeat_window])
    for visitor, own in entries.items():
        names[tag := live.partition(visitor)].append(keys.timeline(visitor))
        values[tag] += visitor, len(own) // 3, *own
    shared = (keys.forgotten, keys.stream, keys.placed)
    return [Call(_ADD, [*(key(tag) for key in shared), *names[tag]], values[tag]) for tag in names]


def _handover(keys: live.Keys, answers: Iterable[Any]) -> tuple[list[Call], list[Call]]:
    """The calls that copy claimed events to their customers, and those that then remove them."""
    records: dict[str, bytes] = defaultdict(bytes)
    members: dict[str, list[bytes]] = defaultdict(list)
    for timeline, owner, member in (claim for answer in answers for claim in answer):
        members[timeline.decode()].append(member)
        if owner:
            records[owner.decode()] += member[1:]
    return recents.merging(keys, records), [Call(_REMOVE, [timeline], own) for timeline, own in members.items()]
