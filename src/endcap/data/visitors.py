"""Whose an anonymous event is.

An event that names both a customer and a visitor is a sign-in. It claims that visitor's anonymous events since the
sign-in before, so on a shared device each event has one owner at most, and nobody inherits another customer's.
"""

import polars as pl

SIGN_IN = "sign-in"
"""The type of the row, with no product, that records a request which named both ids."""
MOMENT = pl.col("timestamp").dt.epoch("us").fill_null(0)
ANONYMOUS = pl.col("customer_id").is_null() & pl.col("visitor_id").is_not_null()


def claims(rows: pl.LazyFrame) -> pl.DataFrame:
    """For each anonymous row that a sign-in followed: its `key`, its `owner`, and the commit that it was `claimed` in.

    There is no owner if two customers signed in at the same instant, as when the events have no times.
    """
    signed = rows.drop_nulls(["customer_id", "visitor_id"])
    if any(some.select("key").head(1).collect().is_empty() for some in (signed, rows.filter(ANONYMOUS))):
        return pl.DataFrame(schema={"key": pl.Int64, "owner": pl.String, "claimed": pl.Int64})
    alone = pl.min("customer_id") == pl.max("customer_id")
    sign_ins = signed.group_by("visitor_id", moment=MOMENT).agg(
        owner=pl.when(alone).then(pl.min("customer_id")), claimed=pl.min("commit")
    )
    anonymous = rows.filter(ANONYMOUS).select("key", "visitor_id", moment=MOMENT).sort("moment")
    followed = anonymous.join_asof(
        sign_ins.sort("moment"), on="moment", by="visitor_id", strategy="forward", check_sortedness=False
    )
    earliest = followed.drop_nulls("claimed").sort("moment", "owner").unique("key", keep="first")
    return earliest.select("key", "owner", "claimed").collect()


def attributed(rows: pl.LazyFrame, claimed: pl.DataFrame) -> pl.LazyFrame:
    """The rows, with the owners of `claims` as their customers."""
    if claimed.is_empty():
        return rows
    owned = rows.join(claimed.lazy().select("key", "owner"), on="key", how="left", maintain_order="left")
    return owned.with_columns(pl.coalesce("customer_id", "owner")).drop("owner")


def unclaimed(rows: pl.LazyFrame, visitor_id: str) -> pl.LazyFrame:
    """A visitor's events since anybody last signed in."""
    signed_in = MOMENT.filter(~ANONYMOUS).max()
    return rows.filter(visitor_id=visitor_id).filter(ANONYMOUS, (signed_in < MOMENT).fill_null(True))
