"""Which of the lake's rows count as events, and whose they are. It is the same however the rows are cut up."""

import polars as pl

from endcap.compute.blocks import Blocks
from endcap.data import events, visitors
from endcap.data.dealing import dealt
from endcap.data.ids import hashed

IMPORTED = pl.col("import_id").is_not_null()
OF_A_PRODUCT = pl.col("product_id").is_not_null()  # all but the sign-ins that requests made


def counted(rows: Blocks[pl.LazyFrame]) -> Blocks[pl.LazyFrame]:
    """An anonymous event that a sign-in has claimed names its customer, and an imported line supersedes live events."""

    def present(own: pl.LazyFrame) -> list[int]:
        kinds = (visitors.ANONYMOUS, IMPORTED, ~IMPORTED & OF_A_PRODUCT)
        return [own.filter(kind).select("key").head(1).collect().height for kind in kinds]

    anonymous, imported, live = rows.total(present)
    named = rows
    if anonymous:
        by_visitor = dealt(rows, pl.coalesce(hashed(pl.col("visitor_id")), "key"))
        named = by_visitor.map(lambda own: visitors.attributed(own, visitors.claims(own))).keep()
    if not (imported and live):
        return named.map(lambda own: own.filter(OF_A_PRODUCT))
    standing = named.map(lambda own: own.filter(~IMPORTED, OF_A_PRODUCT))
    for identity in (pl.col("key"), events.line()):
        standing = _unsuperseded(standing, rows, identity)
    return named.map(lambda own, rest: pl.concat([own.filter(IMPORTED), rest]), standing)


def _unsuperseded(live: Blocks[pl.LazyFrame], rows: Blocks[pl.LazyFrame], identity: pl.Expr) -> Blocks[pl.LazyFrame]:
    imported = dealt(rows.map(lambda own: own.filter(IMPORTED).select(same=identity)), pl.col("same"))
    return dealt(live, identity).map(
        lambda own, same: own.join(same, left_on=identity, right_on="same", how="anti"), imported
    )
