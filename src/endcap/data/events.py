"""What an event is, and what makes two events the same."""

from functools import cache, reduce
from operator import add, or_
from typing import Literal

import polars as pl

from endcap.data.columns import ID, MAP, MOMENT, NUMBER, Locate, padded, require, row_number, typed
from endcap.data.ids import hash_of, hashed
from endcap.errors import InvalidInput

PURCHASE, RETURN, VIEW = "purchase", "return", "view"
CLICK, RECOMMENDED_CLICK = "click", "recommended_click"
"""The second is the type that a click with an attribution token is weighed as."""
ACTORS = ("customer_id", "visitor_id", "order_id")
NO_ACTOR = "an event needs a customer_id, a visitor_id or an order_id"
FIELDS = {
    "product_id": ID,
    **dict.fromkeys(ACTORS, ID),
    "timestamp": MOMENT,
    "type": ID,
    "quantity": NUMBER,
    "price": NUMBER,
    "event_id": ID,
    "context": MAP,
    "attribution_token": ID,
}
SCHEMA = pl.Schema({"key": pl.Int64(), **{name: kind.dtype for name, kind in FIELDS.items()}})


def as_events(table: pl.DataFrame, locate: Locate = row_number) -> pl.DataFrame:
    """One import or one request as checked events in `SCHEMA`, each with the `key` that is its identity."""
    events = typed(table, FIELDS, locate)
    if not set(ACTORS) & set(table.columns):
        raise InvalidInput(f"there is no customer_id, visitor_id or order_id column: {', '.join(table.columns)}")
    require(has_actor(events), NO_ACTOR, locate)
    return completed(keyed(events).lazy()).select(*SCHEMA).collect(engine="in-memory")


def has_actor(events: pl.DataFrame) -> pl.Series:
    return reduce(or_, (events[name].is_not_null() for name in ACTORS if name in events.columns))


def completed(events: pl.LazyFrame) -> pl.LazyFrame:
    """Typed events with every field of `SCHEMA`, and the type and quantity that their absence or sign implies."""
    return padded(events, SCHEMA).with_columns(_defaults())


def keyed(events: pl.DataFrame) -> pl.DataFrame:
    """The typed events of one file or request, each with its `key`."""
    if "event_id" in events.columns and not events["event_id"].has_nulls():
        return events.with_columns(key=hashed(pl.col("event_id")))
    engine: Literal["streaming", "in-memory"] = "streaming" if len(events) > 100_000 else "in-memory"
    keys = completed(events.lazy()).select(_content()).collect(engine=engine).to_series()
    if len(repeats := repeated(keys)):
        # Lines with the same content are told apart by their count, in an order that is not the file's.
        same = completed(events[repeats].lazy()).with_columns(key=keys[repeats])
        occurrence = pl.int_range(pl.len()).over("key", order_by=["timestamp", "quantity"])
        counted = same.select(pl.col("key") + occurrence * pl.col("event_id").is_null()).collect().to_series()
        keys = keys.scatter(repeats, counted)
    return events.with_columns(key=keys)


def repeated(keys: pl.Series) -> pl.Series:
    """The positions of the keys that occur more than once. Sorting finds them in a fraction of a hash table's room."""
    (ordered := keys.to_numpy(writable=True)).sort()
    twice = pl.Series(ordered[1:][ordered[1:] == ordered[:-1]])
    return keys.is_in(twice.implode()).arg_true() if len(twice) else twice


@cache
def line() -> pl.Expr:
    """What an imported event shares with the live ones that it supersedes: its order, product and type."""
    return pl.when(pl.col("order_id").is_null()).then("key").otherwise(_digest("order_id", "product_id", "type"))


@cache
def _defaults() -> list[pl.Expr]:
    kind = pl.col("type").str.strip_chars().str.to_lowercase().fill_null(PURCHASE)
    return [
        pl.when(kind == PURCHASE, pl.col("quantity") < 0).then(pl.lit(RETURN)).otherwise(kind).alias("type"),
        pl.col("quantity").abs().fill_null(1),
    ]


@cache
def _content() -> pl.Expr:
    # An order's lines are the same lines whichever time zone a later export prints them in.
    time = pl.when(pl.col("order_id").is_null()).then(pl.col("timestamp").dt.epoch("us")).cast(pl.String)
    return pl.coalesce(hashed(pl.col("event_id")), _digest(*ACTORS, "product_id", "type", time=time))


def _digest(*names: str, **texts: pl.Expr) -> pl.Expr:
    """The fields' hashes, each times an odd number of its own, summed modulo 2⁶⁴. An absent field adds nothing."""
    fields = {name: pl.col(name) for name in names} | texts
    return reduce(add, (hashed(text).fill_null(0) * (hash_of(name) | 1) for name, text in fields.items()))
