"""Events as fixed-width records, which mean the same under every model version.

Redis keeps each customer's newest events in this form, so the router reads them without parsing.
"""

import numpy as np
import polars as pl

from endcap.compute import Array
from endcap.data import events
from endcap.data.ids import hashed

ACTIVITY = np.dtype(
    [
        ("key", "<i8"),
        ("line", "<i8"),
        ("product", "<i8"),  # a hash of the id
        ("type", "<i8"),  # a hash of the name
        ("time", "<i8"),  # seconds since 1970, or 0 if unknown
        ("quantity", "<f4"),
        ("milliseconds", "<u2"),  # past `time`, which tell the order of quick views
        ("imported", "?"),
    ]
)
TIME_OFFSET = 32
"""Where `time` starts within a record."""


def columns() -> list[pl.Expr]:
    """The fields of `ACTIVITY`, from the lake's columns."""
    recommended = (pl.col("type") == events.CLICK) & pl.col("attribution_token").is_not_null()
    return [
        pl.col("key"),
        events.line().alias("line"),
        hashed(pl.col("product_id")).alias("product"),
        hashed(pl.when(recommended).then(pl.lit(events.RECOMMENDED_CLICK)).otherwise("type")).alias("type"),
        pl.col("timestamp").dt.epoch("s").fill_null(0).alias("time"),
        pl.col("quantity"),
        pl.col("timestamp").dt.millisecond().fill_null(0).cast(pl.UInt16).alias("milliseconds"),
        pl.col("import_id").is_not_null().alias("imported"),
    ]


def records(table: pl.DataFrame) -> Array:
    """A table that has `columns()` as one record to a row."""
    result = np.empty(len(table), ACTIVITY)
    for name in ACTIVITY.names or ():
        result[name] = table[name].to_numpy()
    return result
