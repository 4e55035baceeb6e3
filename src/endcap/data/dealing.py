"""Bring the rows that belong together into one block."""

import polars as pl

from endcap.compute.blocks import Blocks


def dealt(parts: Blocks[pl.LazyFrame], number: pl.Expr) -> Blocks[pl.LazyFrame]:
    """Each row goes to the block of its `number`, modulo the number of blocks."""
    count = len(parts)

    def deal(rows: pl.LazyFrame) -> list[pl.DataFrame]:
        table = rows.with_columns(place=number % count).collect()
        hands = table.partition_by("place", as_dict=True, include_key=False)
        return [hands.get((place,), table.drop("place").clear()) for place in range(count)]

    return parts if count == 1 else parts.map(deal).exchange().map(lambda hands: pl.concat(hands).lazy())
