"""The files of a batch export: the customers who are asked for, and their lists."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

import polars as pl

from endcap.errors import InvalidInput

COLUMNS = pl.Schema({"customer_id": pl.String(), "rank": pl.Int64(), "product_id": pl.String(), "score": pl.Float32()})


def read_customer_ids(path: Path) -> pl.Series:
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except (OSError, UnicodeError) as error:
        raise InvalidInput(f"cannot read {path} as UTF-8 text: {error}") from None
    if not (ids := [line for line in lines if line.strip()]):
        raise InvalidInput(f"{path} lists no customers")
    return pl.Series(ids)


def write(tables: Iterable[pl.DataFrame], path: Path) -> int:
    """Write lists as they come, and count their customers. The file appears whole or not at all."""
    if path.exists() and not path.is_file():
        raise InvalidInput(f"cannot write {path}: it is not a regular file")
    customers = 0
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".endcap-") as scratch:
            parts = [pl.LazyFrame(schema=COLUMNS)]
            for table in tables:
                part = Path(scratch, f"{len(parts)}.arrow")
                table.select(*COLUMNS).write_ipc(part)
                parts.append(pl.scan_ipc(part, glob=False))
                customers += table["customer_id"].n_unique()
            whole, lists = Path(scratch, "whole"), pl.concat(parts)
            lists.sink_parquet(whole) if path.suffix.lower() == ".parquet" else lists.sink_csv(whole)
            whole.replace(path)
    except OSError as error:
        raise InvalidInput(f"cannot write {path}: {error.strerror or error}") from None
    return customers
