"""Keep the log of product updates from growing with every change of price or stock."""

import polars as pl

from endcap.store.table import Edit


def superseded(log: pl.LazyFrame, before: float) -> Edit:
    """Drop the live updates written before then in which every field was set again by another such update.

    Imports stay, so that they can be undone, and so does a product's first update, which says when it was new.
    """
    old = pl.col("import_id").is_null() & (pl.col("written") < before)
    fields = pl.exclude("product_id", "commit")
    newest = (
        log.filter(old).group_by("product_id").agg(fields.is_not_null().mul(pl.col("commit")).max(), pl.min("commit"))
    )
    needed = newest.unpivot(index="product_id", value_name="kept").select(_identity("kept").unique()).collect()
    return Edit.dropping(old & ~_identity("commit").is_in(needed.to_series().implode()))


def _identity(commit: str) -> pl.Expr:
    return pl.format("{} {}", commit, "product_id")
