"""Where each event stands among those before it. No column but the share depends on a later event."""

import polars as pl


def augmented(events: pl.DataFrame) -> pl.DataFrame:
    """Checked events, with when their customer, product and pair were first seen, and the share that came earlier.

    Events of one moment have the same share. What cannot be known, for lack of a customer or a time, is null.
    """
    time = pl.col("timestamp")

    def first(*keys: str) -> pl.Expr:
        return pl.when(time.is_not_null(), pl.col(keys[0]).is_not_null()).then(time.min().over(keys))

    return events.with_columns(
        customer_first=first("customer_id"),
        product_first=first("product_id"),
        pair_first=first("customer_id", "product_id"),
        share_earlier=(time.rank("min") - 1) / time.count(),
    )
