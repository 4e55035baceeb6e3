"""The files of a batch export: the customers who are asked for, and their lists."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path

import polars as pl

from endcap import limits
from endcap.errors import InvalidInput
from endcap.staging import staged

COLUMNS = pl.Schema({"customer_id": pl.String(), "rank": pl.Int64(), "product_id": pl.String(), "score": pl.Float32()})
_NOBODY = pl.LazyFrame(schema=COLUMNS)


def read_customer_ids(path: Path, known: pl.LazyFrame = _NOBODY) -> tuple[pl.Series, int]:
    """The ids in a file, and how many of them are not in the `customer_id` column of `known`.

    A line that is a known id is taken exactly. Any other loses what editors and spreadsheets put around an id.
    """
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except (OSError, UnicodeError) as error:
        raise InvalidInput(f"cannot read {path} as UTF-8 text: {error}") from None
    table = pl.DataFrame({"exact": lines}).with_row_index("line", 1).filter(pl.col("exact").str.contains(r"\S"))
    trimmed = pl.col("exact").str.strip_chars()
    bare = trimmed.str.replace(r"[,;]+$", "").str.replace(r'^"(.*)"$', "$1").str.replace(r"^'|^(-?\d+)\.0$", "$1")
    table = table.with_columns(bare=bare)
    wanted = pl.concat([table["exact"], table["bare"]]).implode()
    found = known.select("customer_id").filter(pl.col("customer_id").is_in(wanted)).unique().collect().to_series()
    match = pl.coalesce(pl.when(pl.col(name).is_in(found.implode())).then(name) for name in ("exact", "bare"))
    header = (pl.int_range(pl.len()) == 0) & pl.col("bare").str.contains(r"(?i)^(customer|user)[ _]?id$")
    table = table.with_columns(match=match).filter(pl.col("match").is_not_null() | ~header)
    if table.is_empty():
        raise InvalidInput(f"{path} lists no customers")
    ids = table["match"].fill_null(table["exact"])
    for line in table["line"].filter(ids.str.len_chars() > limits.ID_LENGTH):
        raise InvalidInput(f"{path}, line {line}: an id has at most {limits.ID_LENGTH} characters")
    return ids, ids.filter(table["match"].is_null()).n_unique()


def write(tables: Iterable[pl.DataFrame], path: Path) -> int:
    """Write lists as they come, and count their customers."""
    if path.suffix.lower() in (".json", ".jsonl", ".ndjson", ".tsv", ".xls", ".xlsx", ".gz", ".zip"):
        raise InvalidInput(f"lists are written as .csv or .parquet, not as {path.suffix}")
    customers = 0
    with replacing(path) as whole:
        parts = [pl.LazyFrame(schema=COLUMNS)]
        for table in tables:
            part = whole.with_name(f"{len(parts)}.arrow")
            table.select(*COLUMNS).write_ipc(part)
            parts.append(pl.scan_ipc(part, glob=False))
            customers += table["customer_id"].n_unique()
        lists = pl.concat(parts)
        lists.sink_parquet(whole) if path.suffix.lower() == ".parquet" else spreadsheet_safe(lists).sink_csv(whole)
    return customers


def spreadsheet_safe(table: pl.LazyFrame) -> pl.LazyFrame:
    """With an apostrophe before text that a spreadsheet would run as a formula. A signed number is not one."""
    text = pl.col(pl.String)
    runs = text.str.contains(r"^(\s*[-+=@]|[\t\r])") & ~text.str.contains(r"^[-+][0-9]+([.,][0-9]+)?$")
    return table.with_columns(pl.when(runs).then("'" + text).otherwise(text).name.keep())


def replacing(path: Path) -> AbstractContextManager[Path]:
    """A path in a scratch folder to write to, so that the file appears whole or not at all."""
    if path.exists() and not path.is_file():
        raise InvalidInput(f"cannot write {path}: it is not a regular file")
    return staged(path)
