"""Requests as tables, checked by the same rules as files."""

import json
from collections.abc import Sequence
from time import time_ns
from typing import Any

import polars as pl

from endcap import limits
from endcap.data import events, products
from endcap.data.columns import TIME
from endcap.errors import InvalidInput
from endcap.v1.ingest_pb2 import Event, Product

_LAST_SECOND = 253_402_300_799  # of the year 9999
_TEXT = ("product_id", "customer_id", "visitor_id", "order_id", "type", "event_id", "attribution_token")


def events_table(batch: Sequence[Event]) -> pl.DataFrame:
    now = time_ns() // 1000
    limits.check_count("events", len(batch), 1, limits.BATCH_SIZE)
    columns: dict[str, Any] = {name: [getattr(event, name) or None for event in batch] for name in _TEXT}
    columns |= {name: _optional(batch, name) for name in ("quantity", "price")}
    columns["context"] = [json.dumps(dict(e.context), sort_keys=True) if e.context else None for e in batch]
    # An event that nothing identifies cannot be told from a retry, so it is stamped first and counts each time.
    # The stamps keep the batch's order, which decides whose an anonymous event is.
    times = _times("events", batch, "timestamp")
    columns["timestamp"] = [now + at if given is None else given for at, given in enumerate(times)]
    return events.as_events(_table(columns, events.SCHEMA), lambda position: f"events[{position}]")


def products_table(batch: Sequence[Product]) -> pl.DataFrame:
    limits.check_count("products", len(batch), 1, limits.BATCH_SIZE)
    optional = ("title", "description", "category", "brand", "price", "available", "hidden")
    columns: dict[str, Any] = {name: _optional(batch, name) for name in optional}
    columns |= {name: _times("products", batch, name) for name in ("published_at", "updated_at")}
    columns["product_id"] = [product.product_id for product in batch]
    columns["tags"] = [None if tags is None else list(tags.values) for tags in _optional(batch, "tags")]
    return products.as_products(_table(columns, products.SCHEMA), lambda position: f"products[{position}]")


def _table(columns: dict[str, Any], schema: pl.Schema) -> pl.DataFrame:
    """Columns that nobody set are left out, so that a small request costs few checks."""
    needed = ("product_id", "customer_id", "timestamp")
    given = {name: values for name, values in columns.items() if name in needed or values.count(None) < len(values)}
    return pl.DataFrame(
        [
            pl.Series(name, values, pl.Int64).cast(TIME)
            if schema[name] == TIME
            else pl.Series(name, values, schema[name])
            for name, values in given.items()
        ]
    )


def _optional(batch: Sequence[Any], field: str) -> list[Any]:
    return [getattr(message, field) if message.HasField(field) else None for message in batch]


def _times(noun: str, batch: Sequence[Any], field: str) -> list[int | None]:
    """Microseconds since 1970."""
    times = _optional(batch, field)
    for position, time in enumerate(times):
        if time is not None and not (0 <= time.seconds <= _LAST_SECOND and 0 <= time.nanos < 10**9):
            raise InvalidInput(f"{noun}[{position}]: {field} must be within the years 1970 to 9999")
    return [None if time is None else time.seconds * 10**6 + time.nanos // 1000 for time in times]
