"""The groups that the catalogue puts a product in."""

import polars as pl

from endcap.data.details import Details


def attributes(details: Details) -> pl.DataFrame:
    """Rows of `product`, `field` and `term`: each category above it, its brand, and its price band, an octave wide."""
    catalogue = details.catalogue.with_row_index("product")
    band = pl.when(pl.col("price") > 0).then(pl.col("price").log(2).floor().cast(pl.String))
    parts = [
        details.categories.select("product", field=pl.lit("category"), term="category"),
        catalogue.select("product", field=pl.lit("brand"), term=normalised(pl.col("brand"))),
        catalogue.select("product", field=pl.lit("price"), term=band),
    ]
    return pl.concat(parts).filter(pl.col("term") != "")


def normalised(name: pl.Expr) -> pl.Expr:
    return name.str.normalize("NFKC").str.strip_chars().str.to_lowercase()
