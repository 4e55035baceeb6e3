"""CSV and its relatives: find the header and the separator, then read every row and know its line."""

import csv
import io
from collections import deque
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import islice
from operator import add
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from pyarrow import csv as arrow_csv

from endcap import limits
from endcap.data.importing.sheet import BROKEN, HEADER_ROWS, LINE, Score, Sheet, column_names, likeliest_header
from endcap.errors import InvalidInput

SEPARATORS = ",;\t|"
TOO_LONG = f"a row is longer than the limit of {limits.ROW_BYTES // 2**20} MiB, or a quote is never closed"
_HEAD_CHARACTERS = 100_000


def open_text(path: Path, encoding: str) -> io.TextIOWrapper:
    """Decompressed if its name says so, and with every kind of line end as a line feed."""
    return io.TextIOWrapper(pa.input_stream(path), encoding)


def sheet(path: Path, name: str, encoding: str, score: Score, scratch: Path) -> Sheet:
    with open_text(path, encoding) as text:
        head = text.read(_HEAD_CHARACTERS).removeprefix("\ufeff")
    if not head.strip():
        raise InvalidInput("the file is empty")
    lines = io.StringIO(head).readlines()
    starts = [(start, separator) for start in range(min(len(lines), HEADER_ROWS)) for separator in SEPARATORS]
    readers = [csv.reader(lines[start:], delimiter=separator, skipinitialspace=True) for start, separator in starts]
    rows = [next(reader, []) for reader in readers]
    best = likeliest_header(rows, score)
    (start, separator), columns = starts[best], column_names(rows[best])
    skipped = start + readers[best].line_num
    if len(lines) == 1 and len(head) >= _HEAD_CHARACTERS - 1:
        raise InvalidInput(f"the first line is not a header: it is over {_HEAD_CHARACTERS:,} characters long")
    if lines[start].count(f"{separator} ") == len(columns) - 1 > 0:
        path, encoding = _without_padding(path, encoding, separator, scratch), "utf-8"

    def batches() -> Iterator[pl.DataFrame]:
        return _batches(path, encoding, separator, columns, skipped) if len(lines) > skipped else iter(())

    broken = f"the row does not have the header's {len(columns)} fields"
    return Sheet(name, columns, batches, broken, decimal_point=separator == ",")


def _batches(path: Path, encoding: str, separator: str, columns: Sequence[str], skipped: int) -> Iterator[pl.DataFrame]:
    ragged: deque[tuple[int, str]] = deque()

    def set_aside(row: Any) -> str:
        ragged.append((row.number, row.text))
        return "skip"

    reading = arrow_csv.ReadOptions(
        use_threads=False, block_size=limits.ROW_BYTES, skip_rows=skipped, column_names=columns, encoding=encoding
    )
    parsing = arrow_csv.ParseOptions(
        delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=set_aside
    )
    types = dict.fromkeys(columns, pa.string())
    converting = arrow_csv.ConvertOptions(column_types=types, null_values=[""], strings_can_be_null=True)
    record = line = skipped + 1
    last_cell = None
    try:
        with arrow_csv.open_csv(path, reading, parsing, converting, pa.system_memory_pool()) as reader:
            for block in _then_an_empty_one(reader):
                batch = _with_ragged(pl.DataFrame(block), record, ragged)
                if batch.is_empty():
                    continue
                batch, line = _numbered(batch, line, [name for name in columns if _has_line_feed(block[name])])
                record, last_cell = record + len(batch), batch[columns[-1]][-1]
                if BROKEN in batch.columns and (runs_on := batch[BROKEN].str.contains(r"[\r\n]")).any():
                    raise InvalidInput(
                        f"line {batch[LINE].filter(runs_on)[0]}: a quote is not closed where it should be"
                    )
                yield batch
    except pa.ArrowInvalid as error:
        if "straddl" in str(error):
            raise InvalidInput(f"at or after line {line}, {TOO_LONG}") from None
        if "UTF8" in str(error):
            raise UnicodeError from None
        raise
    if last_cell and "\n" in last_cell:
        _check_quotes(path, encoding, separator, skipped)


def _then_an_empty_one(reader: Any) -> Iterator[Any]:
    """The empty block takes the ragged rows that end a file."""
    yield from reader
    yield pa.RecordBatch.from_arrays([pa.nulls(0, pa.string())] * len(reader.schema), schema=reader.schema)


def _with_ragged(batch: pl.DataFrame, record: int, ragged: deque[tuple[int, str]]) -> pl.DataFrame:
    """With the rows that the parser set aside back in their places. The batch starts at number `record`."""
    places: dict[int, str | None] = {}
    while ragged and ragged[0][0] - record <= len(batch) + len(places):
        number, text = ragged.popleft()
        places[number - record] = text if text.strip(SEPARATORS + " ") else None
    if not places:
        return batch
    order = np.r_[np.delete(np.arange(len(batch) + len(places)), list(places)), list(places)]
    return pl.concat([batch, pl.DataFrame({BROKEN: places.values()}, {BROKEN: pl.String})], how="diagonal")[
        pl.Series(order.argsort())
    ]


def _has_line_feed(column: Any) -> bool:
    return (text := column.buffers()[2]) is not None and b"\n" in text.to_pybytes()


def _numbered(batch: pl.DataFrame, first: int, multiline: Sequence[str]) -> tuple[pl.DataFrame, int]:
    """With the line that each row starts on, and the line after the last."""
    batch = batch.with_row_index(LINE, first)
    if not multiline:
        return batch, first + len(batch)
    feeds = reduce(add, (batch[name].str.count_matches("\n", literal=True).fill_null(0) for name in multiline))
    return batch.with_columns(batch[LINE] + feeds.cum_sum() - feeds), first + len(batch) + int(feeds.sum())


def _check_quotes(path: Path, encoding: str, separator: str, skipped: int) -> None:
    """Arrow lets a quote that is left open in the last column take in the rest of the file."""
    csv.field_size_limit(2 * limits.ROW_BYTES)
    with open_text(path, encoding) as text:
        reader, done = csv.reader(islice(text, skipped, None), delimiter=separator, strict=True), 0
        try:
            for _ in reader:
                done = reader.line_num
        except csv.Error:
            raise InvalidInput(f"line {skipped + done + 1}: a quote is not closed where it should be") from None


def _without_padding(path: Path, encoding: str, separator: str, scratch: Path) -> Path:
    """A copy without the space that this file's header shows after every separator."""
    copy = scratch / "unpadded.csv"
    with open_text(path, encoding) as text, copy.open("w", encoding="utf-8", newline="") as out:
        csv.writer(out, delimiter=separator).writerows(csv.reader(text, delimiter=separator, skipinitialspace=True))
    return copy
