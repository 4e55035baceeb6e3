"""What an event is, and what makes two events the same."""

import polars as pl

from endcap.data.columns import ID, MAP, MOMENT, NUMBER, Locate, require, row_number, typed
from endcap.data.ids import hashed
from endcap.errors import InvalidInput

PURCHASE, RETURN, VIEW = "purchase", "return", "view"
ACTORS = ("customer_id", "visitor_id", "order_id")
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
    has_actor = events.select(pl.coalesce(ACTORS).is_not_null()).to_series()
    require(has_actor, "an event needs a customer_id, a visitor_id or an order_id", locate)
    kind = pl.col("type").str.strip_chars().str.to_lowercase().fill_null(PURCHASE)
    return (
        events.lazy()
        .with_columns(
            type=pl.when(kind == PURCHASE, pl.col("quantity") < 0).then(pl.lit(RETURN)).otherwise(kind),
            quantity=pl.col("quantity").abs().fill_null(1),
        )
        .with_columns(key=_content())
        .with_columns(key=_identity())
        .select(*SCHEMA)
        .collect()
    )


def line() -> pl.Expr:
    """What an imported event shares with the live ones that it supersedes: its order, product and type."""
    return pl.when(pl.col("order_id").is_null()).then("key").otherwise(_digest("order_id", "product_id", "type"))


def _content() -> pl.Expr:
    # An order's lines are the same lines whichever time zone a later export prints them in.
    time = pl.when(pl.col("order_id").is_null()).then(pl.col("timestamp").dt.epoch("us").cast(pl.String))
    return _digest(*ACTORS, "product_id", "type", time)


def _identity() -> pl.Expr:
    # Lines with the same content are told apart by their count, in an order that is not the file's.
    occurrence = pl.int_range(pl.len()).over("key", "event_id", order_by=["timestamp", "quantity"])
    return pl.coalesce(hashed(pl.col("event_id")), pl.col("key") + occurrence)


def _digest(*parts: str | pl.Expr) -> pl.Expr:
    columns = (pl.col(part) if isinstance(part, str) else part for part in parts)
    return hashed(pl.concat_str([column.fill_null("") for column in columns], separator="\x00"))
