"""Convert a sheet's rows batch by batch, and set aside each one that cannot be used, with the reason."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

import polars as pl

from endcap.data import columns, events, products
from endcap.data.columns import FLAG, ID, MOMENT, NUMBER, TAGS, TEXT
from endcap.data.importing import markup, numbers, times
from endcap.data.importing.mapping import CONTEXT, PRODUCT_NAMES, ColumnMap
from endcap.data.importing.options import Kind, Options
from endcap.data.importing.sheet import BROKEN, LINE, Sheet

REASON, VALUE = "\x00reason", "\x00value"
_KINDS = {
    "events": events.FIELDS
    | {
        "sku": ID,
        "title": ID,
        "time_of_day": times.CLOCK,
        "returned": NUMBER,
        "status": TEXT,
        "payment_status": TEXT,
        "cancelled_at": FLAG,
        "cancelled": FLAG,
        "fee": FLAG,
    },
    "products": products.FIELDS | {"sku": ID, "parent": ID, "type": TEXT, "sale_price": NUMBER, "unpublished": FLAG},
}
_NOTHING = ["", "-", "na", "n/a", "#n/a", "nan", "nat", "none", "null", r"\n", "0000-00-00", "0000-00-00 00:00:00"]
"""What exports write for an empty number, time or flag. An id may be any of these."""
_STOCK_WORDS = {
    r"^(in.?stock|available|(on.?)?back.?order|pre.?order|y|t|[1-9]\d*(\.0+)?)$": "true",
    r"^(out.?of.?stock|unavailable|sold.?out|discontinued|n|f|(0|-\d+)(\.0+)?)$": "false",
}
_ROUNDED = r"^-?\d([.,]\d+)?E\+[1-9]\d$"
_TOTAL = r"(?i)^\s*((grand |sub)?totals?|sum|summe|gesamt):?\s*$"
_T = TypeVar("_T")


@dataclass(frozen=True)
class Rows:
    accepted: pl.DataFrame
    """The mapped fields, typed."""
    rejected: pl.DataFrame
    """The sheet's columns as text, with `LINE`, `REASON` and the `VALUE` at fault."""


def read(sheet: Sheet, kind: Kind, mapping: ColumnMap, options: Options, on_rows: Callable[[int], None]) -> Rows:
    converter = _Converter(sheet, kind, mapping, options)
    parts = []
    for part in _in_parallel(converter.convert, sheet.batches()):
        parts.append(part)
        on_rows(len(part.accepted) + len(part.rejected))
    if not parts:
        parts = [converter.convert(pl.DataFrame(schema=dict.fromkeys(sheet.columns, pl.String)).with_row_index(LINE))]
    accepted = pl.concat([part.accepted for part in parts], rechunk=False)
    return Rows(accepted, pl.concat([part.rejected for part in parts], how="diagonal_relaxed"))


class _Converter:
    """Where a value reads in two ways, the whole sheet is read once more to see what the others show."""

    def __init__(self, sheet: Sheet, kind: Kind, mapping: ColumnMap, options: Options) -> None:
        self._sheet, self._kind, self._mapping = sheet, kind, mapping
        self._kinds = _KINDS[kind] | {field: TEXT for field in mapping.columns if field.startswith(CONTEXT)}
        self._mark = _once(lambda: options.decimal or numbers.decimal_mark(self._all(NUMBER), sheet.decimal_point))
        self._order = _once(lambda: options.dates or times.date_order(self._all(MOMENT)))

    def convert(self, batch: pl.DataFrame) -> Rows:
        batch = _without_blank_rows(batch, next(iter(self._mapping.columns.values())))
        given = self._mapping.fields(batch)
        read = pl.DataFrame([self._read(column) for column in given])
        typed = columns.converted(read, self._kinds)
        faults = [fault for fault in self._faults(batch, given, typed) if fault[1].any()]
        typed = times.joined(typed)
        # Context has few distinct values, so this takes a fraction of the room.
        typed = typed.cast({name: pl.Categorical for name in typed.columns if name.startswith(CONTEXT)})
        if not faults:
            return Rows(typed, pl.DataFrame(schema={LINE: pl.Int64, REASON: pl.String, VALUE: pl.String}))
        reason = pl.coalesce(pl.when(rows).then(pl.lit(why)) for why, rows, _ in faults)
        value = pl.coalesce(pl.when(rows).then(_as_text(value).fill_null("")) for _, rows, value in faults)
        judged = batch.with_columns(reason.alias(REASON), value.alias(VALUE))
        wrong = judged[REASON].is_not_null()
        rejected = pl.DataFrame([_as_text(column) for column in judged.filter(wrong)]).cast({LINE: pl.Int64})
        return Rows(typed.filter(~wrong), rejected)

    def _read(self, column: pl.Series) -> pl.Series:
        kind = self._kinds[column.name]
        if kind is MOMENT:
            column = times.read(column, self._order).alias(column.name)
        elif kind is times.CLOCK:
            column = times.time_of_day(_as_text(column))
        elif kind is NUMBER and column.dtype == pl.String:
            column = numbers.read(column, self._mark).alias(column.name)
        elif column.name == "cancelled_at":
            column = _says_something(column) & ~_as_text(column).str.contains(r"(?i)^\s*(0|0\.0|f|false|n|no)\s*$")
        elif kind in (TEXT, TAGS) and column.dtype == pl.String:
            column = _tidy(markup.plain_text(column) if column.name == "description" else column)
        elif kind is FLAG and column.dtype != pl.Boolean:
            for pattern, word in _STOCK_WORDS.items():
                column = column.cast(pl.String).str.strip_chars().str.replace(f"(?i){pattern}", word)
        return column

    def _faults(
        self, batch: pl.DataFrame, given: pl.DataFrame, typed: pl.DataFrame
    ) -> Iterator[tuple[str, pl.Series, pl.Series]]:
        """Reasons, the rows that each applies to and the values at fault. A row is rejected for its first."""
        none = pl.repeat(None, len(batch), dtype=pl.String, eager=True)
        if BROKEN in batch.columns:
            yield self._sheet.broken, batch[BROKEN].is_not_null(), none
        names = [name for name in PRODUCT_NAMES[: 3 if self._kind == "events" else 1] if name in typed.columns]
        product = typed[names[0]]
        if (repeats := product == self._mapping.columns[product.name]).any():
            same = (_as_text(batch[name]).str.strip_chars() == name for name in self._mapping.columns.values())
            yield "the row repeats the header", repeats & pl.select(pl.all_horizontal(same)).to_series(), none
        if (
            len(batch)
            and (label := batch[self._sheet.columns[0]][-1:]).dtype == pl.String
            and label.str.contains(_TOTAL).any()
        ):
            has_gaps = any(batch[name][-1] is None for name in self._sheet.columns)
            yield "the row is a total", (batch[LINE] == batch[LINE][-1]) & has_gaps, none
        for name, wrong in columns.faults(given, typed):
            kind = self._kinds[name]
            yield (
                f"{name} must be {kind.expected}",
                wrong if kind is ID else wrong & _says_something(given[name]),
                given[name],
            )
        for column in typed:  # digits and the minus sign sort before the colon
            if self._kinds[column.name] is ID and given[column.name].dtype == pl.String and (column < ":").any():
                yield f"a spreadsheet has rounded the {column.name}", column.str.contains(_ROUNDED), column
        if product.has_nulls():
            yield f"{' and '.join(names)} is empty", typed.select(pl.coalesce(names).is_null()).to_series(), none
        if self._kind == "events" and all(typed[name].has_nulls() for name in events.ACTORS if name in typed.columns):
            yield events.NO_ACTOR, ~events.has_actor(typed), none

    def _all(self, kind: columns.Kind) -> Iterator[pl.Series]:
        for batch in self._sheet.batches():
            yield from (c for c in self._mapping.fields(batch) if self._kinds[c.name] is kind and c.dtype == pl.String)


def _without_blank_rows(batch: pl.DataFrame, usually_filled: str) -> pl.DataFrame:
    if not batch[usually_filled].has_nulls() and batch.width > 2:
        return batch
    filled = (
        column.str.contains(r"\S") if column.dtype == pl.String else column.is_not_null() for column in batch.drop(LINE)
    )
    return batch.filter(pl.any_horizontal(filled))


def _tidy(text: pl.Series) -> pl.Series:
    if (text.str.len_bytes() != text.str.len_chars()).any():
        text = text.str.normalize("NFC").str.replace_all("\xa0", " ", literal=True)
    return text.str.strip_chars()


def _says_something(column: pl.Series) -> pl.Series:
    return ~_as_text(column).str.strip_chars().str.to_lowercase().is_in(_NOTHING).fill_null(True)


def _as_text(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration):
        return pl.Series(column.name, [None if cell is None else str(cell) for cell in column.to_list()], pl.String)
    return column.cast(pl.String)


def _once(compute: Callable[[], _T]) -> Callable[[], _T]:
    lock, cached = threading.Lock(), cache(compute)

    def value() -> _T:
        with lock:
            return cached()

    return value


def _in_parallel(convert: Callable[[pl.DataFrame], Rows], batches: Iterable[pl.DataFrame]) -> Iterator[Rows]:
    """In order, and with only a few batches of raw text in memory."""
    threads = min(4, pl.thread_pool_size())
    with ThreadPoolExecutor(threads) as pool:
        running: deque[Future[Rows]] = deque()
        for batch in batches:
            running.append(pool.submit(convert, batch))
            if len(running) > threads:
                yield running.popleft().result()
        yield from (future.result() for future in running)
