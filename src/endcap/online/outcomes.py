"""Join served lists to the events that followed them."""

from datetime import datetime, timedelta

import polars as pl

from endcap.data.events import PURCHASE, RETURN
from endcap.store.experiments import Experiment
from endcap.store.store import Store

_CLOCK_SKEW = timedelta(days=1)
_IDS = ("customer_id", "visitor_id")


def of_customers(store: Store, experiment: Experiment) -> pl.DataFrame:
    """A row for each person who was served: their `variant`, `lists` and `visits`, and each metric."""
    lists = store.served.table.rows().filter(experiment=experiment.name).with_columns(person=person())
    during = pl.col("timestamp") >= experiment.started_at - _CLOCK_SKEW
    if experiment.ended_at:  # routers hear of the end a moment later
        lists = lists.filter(pl.col("time") <= experiment.ended_at)
        during &= pl.col("timestamp") <= experiment.ended_at
    people = lists.group_by("person").agg(
        pl.first("variant"),
        since=pl.min("time"),
        lists=pl.n_unique("token"),  # a router sends a batch again if the answer was lost
        visits=pl.col("time").dt.date().n_unique(),
    )
    # Arrivals, because the imported line that supersedes a live purchase has no token.
    marked = store.lake.arrivals(0).filter(during, pl.col("type") != RETURN)
    touches = (
        marked.select("product_id", "timestamp", "order_id", token="attribution_token")
        .drop_nulls("token")
        .join(lists.select("token", "person", "products"), on="token")
        .filter(pl.col("products").list.contains(pl.col("product_id")))
        .select("person", "token", "product_id", "timestamp", "order_id")
    )
    purchases = _purchases(store, during, touches).join(people.select("person", "since"), on="person")
    led = pl.col("led")
    spent = purchases.group_by("person").agg(
        conversion=led.any(),
        revenue=(pl.col("amount") * led).sum(),
        all_revenue=(pl.col("amount") * (led | (pl.col("timestamp") >= pl.col("since")))).sum(),
    )
    clicked = touches.group_by("person").agg(clicked=pl.col("token").n_unique())
    table = people.join(clicked, on="person", how="left").join(spent, on="person", how="left")
    metrics = pl.col("conversion", "revenue", "all_revenue").cast(pl.Float64).fill_null(0)
    click_through = pl.col("clicked").fill_null(0) / pl.col("lists")
    return table.select("variant", "lists", "visits", metrics, click_through=click_through).collect()


def hits(store: Store, lists: pl.LazyFrame, start: datetime, within: timedelta) -> pl.LazyFrame:
    """The lists after which their person took something, each with whether it was a `hit`."""
    taken = store.lake.events().filter(pl.col("timestamp") >= start, pl.col("type") != RETURN)
    taken = _by_person(taken, "product_id", "timestamp").sort("timestamp")

    def followed(rows: pl.LazyFrame, *by: str) -> pl.LazyFrame:
        joined = rows.sort("time").join_asof(
            taken.select(*by, "timestamp"),
            left_on="time",
            right_on="timestamp",
            by=by,
            strategy="forward",
            tolerance=within,
            check_sortedness=False,
        )
        return joined.drop_nulls("timestamp").drop("timestamp")

    active = followed(lists.with_columns(person=person()), "person")
    shown = active.select("token", "person", "time", product_id="products").explode("product_id")
    found = followed(shown, "person", "product_id").select("token", hit=True).unique()
    return active.join(found, on="token", how="left").with_columns(pl.col("hit").fill_null(False))


def person() -> pl.Expr:
    """The customer, or else the visitor."""
    return pl.coalesce(map(_named, _IDS))


def _purchases(store: Store, during: pl.Expr, touches: pl.LazyFrame) -> pl.LazyFrame:
    """Each person's purchases, with the `amount`, and whether a list `led` to it."""
    amount = pl.col("quantity") * pl.coalesce("price", "list_price", 0).clip(lower_bound=0)
    prices = store.lake.products().select("product_id", list_price="price")
    bought = store.lake.events().filter(during, type=PURCHASE).join(prices, on="product_id", how="left")
    bought, kept = bought.with_columns(amount=amount), ("key", "product_id", "timestamp", "amount")
    # A purchase that names nobody who was served is still found by its token, or by the order that had the token.
    by_token = bought.join(
        touches.select("person", "product_id", attribution_token="token"), on=["attribution_token", "product_id"]
    )
    by_order = bought.join(touches.select("person", "product_id", "order_id"), on=["order_id", "product_id"])
    first = touches.group_by("person", "product_id").agg(touched=pl.min("timestamp"))
    own = _by_person(bought, *kept).join(first, on=["person", "product_id"], how="left")
    every = pl.concat(
        [
            own.select("person", *kept, led=(pl.col("touched") <= pl.col("timestamp")).fill_null(False)),
            *(part.select("person", *kept, led=True) for part in (by_token, by_order)),
        ]
    )
    return every.group_by("person", "key").agg(pl.first("timestamp", "amount"), pl.col("led").any())


def _by_person(events: pl.LazyFrame, *columns: str) -> pl.LazyFrame:
    """An event that names a customer and a visitor belongs to both: a list may have been served to either."""
    return pl.concat(events.drop_nulls(field).select(*columns, person=_named(field)) for field in _IDS)


def _named(field: str) -> pl.Expr:
    return pl.lit(f"{field}:") + pl.col(field)
