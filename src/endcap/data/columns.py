"""Turn a table's columns into the types that Endcap stores, and say which value is wrong if one is."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache

import polars as pl

from endcap import limits
from endcap.errors import InvalidInput

TIME = pl.Datetime("us", "UTC")
ISO_SPELLINGS = ("%F %T%.f", "%F %T%.f%#z", "%F %R", "%F")
Locate = Callable[[int], str]
"""Names a row for an error message, from its position."""


@dataclass(frozen=True)
class Kind:
    """How to read a column. `parse` gives null for a value that is not as `expected`."""

    dtype: pl.DataType
    parse: Callable[[pl.Expr, pl.DataType], pl.Expr]
    expected: str


def _text(column: pl.Expr, source: pl.DataType, limit: int = limits.TEXT_LENGTH) -> pl.Expr:
    text = column.cast(pl.String)
    return pl.when(text.str.len_chars() <= limit).then(text)


def _id(column: pl.Expr, source: pl.DataType) -> pl.Expr:
    if source.is_float():  # pandas turns whole numbers into floats when one of them is missing
        exact = 2**24 if source == pl.Float32 else 2**53
        column = pl.when(column == column.floor(), column.abs() <= exact).then(column.cast(pl.Int64, strict=False))
    return _text(column, source, limits.ID_LENGTH)


def _number(column: pl.Expr, source: pl.DataType) -> pl.Expr:
    number = (column.str.strip_chars() if source == pl.String else column).cast(pl.Float64, strict=False)
    return pl.when(number.abs() < 1e15).then(number)


def _time(column: pl.Expr, source: pl.DataType) -> pl.Expr:
    if source.is_temporal():
        return column.cast(TIME)
    number = _number(column, source)
    # Smaller numbers are more likely dates such as 20240131 or spreadsheet days than moments before 1973,
    # and 202401311405 is more likely a date and time than milliseconds in 1976.
    micros = pl.when(number.is_between(1e8, 1e10)).then(number * 1e6)
    epoch = micros.when(number.is_between(2.2e11, 1e13)).then(number * 1e3).round().cast(pl.Int64).cast(TIME)
    if source != pl.String:
        return epoch
    text = column.str.strip_chars().str.replace("T", " ", literal=True)
    dates = (text.str.to_datetime(s, time_unit="us", time_zone="UTC", strict=False) for s in ISO_SPELLINGS)
    return pl.coalesce(pl.when(text.str.contains(r"^\d{4}-")).then(pl.coalesce(dates)), epoch)


def _flag(column: pl.Expr, source: pl.DataType) -> pl.Expr:
    words = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
    text = column.cast(pl.String).str.strip_chars().str.to_lowercase()
    return text.replace_strict(words, default=None, return_dtype=pl.Boolean)


def _tags(column: pl.Expr, source: pl.DataType) -> pl.Expr:
    if isinstance(source, pl.List):
        return column.cast(pl.List(pl.String))
    return (
        _text(column, source).str.split(",").list.eval(pl.element().str.strip_chars()).list.filter(pl.element() != "")
    )


def _map(column: pl.Expr, source: pl.DataType) -> pl.Expr:
    text = _text(column.struct.json_encode() if isinstance(source, pl.Struct) else column, source)
    return pl.when(text.str.starts_with("{"), text.str.json_path_match("$").is_not_null()).then(text)


ID = Kind(pl.String(), _id, f"text of up to {limits.ID_LENGTH} characters, or a whole number")
TEXT = Kind(pl.String(), _text, f"text of up to {limits.TEXT_LENGTH:,} characters")
NUMBER = Kind(pl.Float64(), _number, "a number such as 12.5")
MOMENT = Kind(TIME, _time, "a time such as 2024-01-31 14:05:00, or seconds since 1970")
FLAG = Kind(pl.Boolean(), _flag, "true or false")
TAGS = Kind(pl.List(pl.String), _tags, "a list, or text with commas")
MAP = Kind(pl.String(), _map, f"a JSON object of up to {limits.TEXT_LENGTH:,} characters")


def row_number(position: int) -> str:
    return f"row {position + 1}"


def typed(table: pl.DataFrame, kinds: Mapping[str, Kind], locate: Locate) -> pl.DataFrame:
    """Those columns of `kinds` that the table has, converted. The first wrong value raises InvalidInput."""
    if "product_id" not in table.columns:
        raise InvalidInput(f"there is no product_id column, only: {', '.join(table.columns)}")
    parsed = converted(table, kinds)
    for name, wrong in faults(table, parsed):
        at = wrong.arg_true()[0]
        raise InvalidInput(f"{locate(at)}: {name} must be {kinds[name].expected}, not {shown(table[name][at])}")
    empty = (name for name in parsed.columns if kinds[name] is ID and (parsed[name] == "").any())
    if emptied := [pl.when(pl.col(name) != "").then(name) for name in empty]:
        parsed = parsed.with_columns(emptied)
    require(parsed["product_id"].is_not_null(), "product_id is empty", locate)
    return parsed


def converted(table: pl.DataFrame, kinds: Mapping[str, Kind]) -> pl.DataFrame:
    """Those columns of `kinds` that the table has, with null for each value that is not as expected."""
    given = ((name, dtype) for name, dtype in table.schema.items() if name in kinds)
    try:
        return table.select(_parser(kinds[name], name, dtype) for name, dtype in given)
    except pl.exceptions.PolarsError as error:
        raise InvalidInput(f"a column has a type that does not fit: {masked(str(error).splitlines()[0])}") from None


def faults(table: pl.DataFrame, parsed: pl.DataFrame) -> Iterator[tuple[str, pl.Series]]:
    """Each column in which `converted` lost values, and the rows where it did."""
    for column in parsed:
        if column.null_count() > table[column.name].null_count():
            yield column.name, column.is_null() & table[column.name].is_not_null()


def padded(table: pl.LazyFrame, schema: pl.Schema) -> pl.LazyFrame:
    """With a null column for each one of `schema` that the table lacks."""
    given = table.collect_schema()
    return table.with_columns(pl.lit(None, dtype).alias(name) for name, dtype in schema.items() if name not in given)


def require(holds: pl.Series, otherwise: str, locate: Locate) -> None:
    if not holds.all():
        raise InvalidInput(f"{locate((~holds).arg_true()[0])}: {otherwise}")


def shown(value: object) -> str:
    """The start of a value, for a message."""
    return f"{masked(f'{value!r:.400}'):.60}"


def masked(text: str) -> str:
    """Without email addresses, which shops use as customer ids and which must stay out of logs."""
    return re.sub(r"[^\s,;'\"@][^\s,;\"@]{0,255}@[^\s,;'\"]+", "<email>", text)


@lru_cache(maxsize=1024)
def _parser(kind: Kind, name: str, source: pl.DataType) -> pl.Expr:
    column = pl.col(name)
    return column.cast(kind.dtype) if source == pl.Null else kind.parse(column, source).alias(name)
