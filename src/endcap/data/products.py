"""What a product is. The catalogue is a log of updates, in which a null leaves a field as it was."""

import polars as pl

from endcap.data.columns import FLAG, ID, MOMENT, NUMBER, TAGS, TEXT, Locate, padded, row_number, typed

FIELDS = {
    "product_id": ID,
    "title": TEXT,
    "description": TEXT,
    "category": TEXT,
    "brand": TEXT,
    "tags": TAGS,
    "price": NUMBER,
    "available": FLAG,
    "hidden": FLAG,
    "published_at": MOMENT,
    "updated_at": MOMENT,
}
SCHEMA = pl.Schema({name: kind.dtype for name, kind in FIELDS.items()})


def as_products(table: pl.DataFrame, locate: Locate = row_number) -> pl.DataFrame:
    """A table as checked updates in `SCHEMA`, one to a product."""
    return latest(padded(typed(table, FIELDS, locate).lazy(), SCHEMA).select(*SCHEMA)).collect()


def latest(updates: pl.LazyFrame) -> pl.LazyFrame:
    """Each product's newest value of each field, from updates that are oldest first."""
    return updates.group_by("product_id").agg(pl.all().last(ignore_nulls=True)).sort("product_id")
