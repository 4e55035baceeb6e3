"""A file as a `Sheet`, in the format that its name gives."""

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import count, islice
from pathlib import Path
from typing import Any

import polars as pl

from endcap import limits
from endcap.data.importing import delimited
from endcap.data.importing.options import Options
from endcap.data.importing.sheet import (
    BATCH_ROWS,
    BROKEN,
    HEADER_ROWS,
    LINE,
    Score,
    Sheet,
    column_names,
    likeliest_header,
    text_batch,
)
from endcap.errors import InvalidInput

_COMPRESSED = (".gz", ".bz2", ".zst")
_JSON_LINES = (".jsonl", ".ndjson", ".json")
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
SUFFIXES = (".csv", ".tsv", ".parquet", ".zip", *_JSON_LINES, *_WORKBOOKS)


def suffix(name: str) -> str:
    """The one that gives the format: `.csv` of `orders.CSV.gz`."""
    path = Path(name)
    return (Path(path.stem) if path.suffix in _COMPRESSED else path).suffix.lower()


def sheet(path: Path, name: str, options: Options, score: Score, scratch: Path) -> Sheet:
    if suffix(path.name) == ".parquet":
        return _parquet(path, name)
    if suffix(path.name) in _JSON_LINES:
        return _json_lines(path, name, options.encoding)
    if suffix(path.name) in _WORKBOOKS:
        return _workbook(path, name, options.sheet, score)
    return delimited.sheet(path, name, options.encoding, score, scratch)


def _parquet(path: Path, name: str) -> Sheet:
    rows = pl.scan_parquet(path, glob=False).cast({pl.selectors.categorical() | pl.selectors.enum(): pl.String})
    rows = rows.with_columns(pl.selectors.string().replace("", None), pl.selectors.float().fill_nan(None))
    return Sheet(name, list(rows.collect_schema()), lambda: iter(rows.with_row_index(LINE, 1).collect_batches()))


def _json_lines(path: Path, name: str, encoding: str) -> Sheet:
    def records() -> Iterator[dict[str, Any]]:
        # Numbers stay as they were written, so that an id keeps every digit.
        decode = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str).decode
        with delimited.open_text(path, encoding) as text:
            for number, line in enumerate(iter(lambda: text.readline(limits.ROW_BYTES + 1), ""), 1):
                if len(line) > limits.ROW_BYTES:
                    raise InvalidInput(f"line {number} is longer than the limit of {limits.ROW_BYTES // 2**20} MiB")
                record = None
                with suppress(ValueError, RecursionError):
                    record = decode(line.removeprefix("\ufeff"))
                yield record if isinstance(record, dict) else {BROKEN: line.strip()}

    def batches() -> Iterator[pl.DataFrame]:
        remaining, fields = records(), [*columns, BROKEN]
        for first in count(1, BATCH_ROWS):
            if not (rows := [[*map(record.get, fields)] for record in islice(remaining, BATCH_ROWS)]):
                return
            yield text_batch(fields, rows, first)

    columns = list({key: None for record in records() for key in record if key != BROKEN})
    if not columns:
        raise InvalidInput("the file is empty or not JSON Lines: one object on each line, with no list around them")
    return Sheet(name, columns, batches, "the line is not a JSON object")


def _workbook(path: Path, name: str, chosen: str | None, score: Score) -> Sheet:
    import fastexcel

    try:
        book = fastexcel.read_excel(path)
        if chosen is not None and chosen not in book.sheet_names:
            raise InvalidInput(f"there is no sheet {chosen!r}, only: {', '.join(book.sheet_names)}")
        grids = {
            title: book.load_sheet(title, header_row=None, skip_rows=0, dtypes="string").to_polars()
            for title in ([chosen] if chosen else book.sheet_names)
        }
    except fastexcel.FastExcelError as error:
        raise InvalidInput(f"it is not a readable workbook: {str(error).splitlines()[0]}") from None
    heads = {title: grid.head(HEADER_ROWS).fill_null("").rows() for title, grid in grids.items() if len(grid)}
    fitting = [title for title, head in heads.items() if any(map(score, head))] or list(heads)
    if not fitting:
        raise InvalidInput("the workbook is empty")
    if len(fitting) > 1:
        raise InvalidInput(f"several sheets hold a table: choose one with --sheet, from: {', '.join(fitting)}")
    grid, head = grids[fitting[0]], heads[fitting[0]]
    top = likeliest_header(head, score)
    grid.columns = column_names(head[top])
    rows = grid.select(pl.all().replace("", None)).with_row_index(LINE, 1).slice(top + 1)
    rows = rows.with_columns(_with_rounding_shown(rows[column]) for column in grid.columns)
    return Sheet(name, grid.columns, lambda: rows.iter_slices(BATCH_ROWS))


def _with_rounding_shown(cells: pl.Series) -> pl.Series:
    """A number cell keeps 15 digits. If no longer number in a column has more, they were cut: write them as 1.2E+18."""
    long = cells.filter(cells.str.contains(r"^-?[1-9][0-9]{15,29}$")).unique()
    if long.is_empty() or any(int(float(f"{float(text):.14E}")) != int(text) for text in long):
        return cells
    return cells.replace(long, [f"{float(text):.14E}" for text in long])
