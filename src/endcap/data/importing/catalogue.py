"""Products from rows, with variants under their parent, and the way back from an order line to its product."""

from dataclasses import dataclass
from functools import cached_property

import polars as pl

from endcap.data import products
from endcap.data.columns import padded
from endcap.data.importing.ids import without_float_suffix
from endcap.data.importing.layouts import Layout

_ROW = pl.Schema(
    {
        **products.SCHEMA,
        "sku": pl.String(),
        "parent": pl.String(),
        "sale_price": pl.Float64(),
        "unpublished": pl.Boolean(),
    }
)
_OPTION_DEPTH = 3


@dataclass(frozen=True)
class Catalogue:
    """What the store already holds. Nothing is read until it is needed."""

    products: pl.LazyFrame
    skus: pl.LazyFrame

    def by_sku(self, skus: pl.Series) -> pl.Series:
        """The product that has each value as its id or as a SKU, or null."""
        return _looked_up(skus, self._by_sku)

    def by_title(self, titles: pl.Series) -> pl.Series:
        """The only product of each title, or null. An order line adds its options, as in `Hoodie - Red`."""
        distinct = titles.unique()
        names = _folded(distinct)
        found = _looked_up(names, self._by_title)
        for _ in range(_OPTION_DEPTH):
            names = names.str.replace(r"^(.*) [-–] .*$", "$1")
            found = found.fill_null(_looked_up(names, self._by_title))
        return _looked_up(titles, pl.DataFrame({"name": distinct, "product_id": found}))

    @cached_property
    def _by_sku(self) -> pl.DataFrame:
        own = self.products.select(name="product_id", product_id="product_id")
        return pl.concat([own, self.skus.select(name="sku", product_id="product_id")]).collect()

    @cached_property
    def _by_title(self) -> pl.DataFrame:
        titled = self.products.select(name="title", product_id="product_id").collect()
        return titled.with_columns(name=_folded(titled["name"])).filter(pl.col("name").is_unique())


def updates(rows: pl.DataFrame, layout: Layout, known: Catalogue) -> pl.DataFrame:
    """One update to a product, with its `skus`. It costs what its cheapest variant does, and is available if any is."""
    has_variants = bool(layout.name) or "parent" in rows.columns
    ids = (without_float_suffix(rows[name]) for name in ("product_id", "sku", "parent") if name in rows.columns)
    rows = padded(rows.with_columns(ids).lazy(), _ROW).collect()
    on_sale = pl.when(pl.col("sale_price") > 0).then("sale_price")
    rows = rows.with_columns(price=pl.coalesce(on_sale, "price"), own_id="product_id")
    here = pl.concat([rows.select(name=column, product_id="product_id") for column in ("product_id", "sku")])
    parents = _looked_up(rows["parent"], here).fill_null(known.by_sku(rows["parent"])).fill_null(rows["parent"])
    rows = rows.with_columns(product_id=parents.fill_null(rows["product_id"]))

    is_main, unpublished = pl.col("own_id") == pl.col("product_id"), pl.col("unpublished").fill_null(False)
    names = [*list(products.FIELDS)[1:], "unpublished"]
    fields = {name: pl.col(name).filter(is_main).last(ignore_nulls=True) for name in names}
    if has_variants:
        in_stock = (pl.col("available") & ~unpublished).max()
        # Variants without their parent may be only some of them, so they say nothing about the whole.
        fields["price"] = pl.when(is_main.any()).then(pl.col("price").min())
        fields["available"] = pl.when((unpublished & is_main).any()).then(False).when(is_main.any()).then(in_stock)
    grouped = rows.group_by("product_id").agg(sku="sku", variant=pl.col("own_id").filter(~is_main), **fields)
    skus = pl.concat_list("sku", "variant").list.drop_nulls().list.unique().list.sort()
    return grouped.select(*products.SCHEMA, "unpublished", skus=pl.when(skus.list.len() > 0).then(skus))


def _looked_up(names: pl.Series, table: pl.DataFrame) -> pl.Series:
    first = table.drop_nulls().unique("name", keep="first")
    return names.replace_strict(first["name"], first["product_id"], default=None, return_dtype=pl.String)


def _folded(titles: pl.Series) -> pl.Series:
    return titles.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"\s+", " ").str.strip_chars()
