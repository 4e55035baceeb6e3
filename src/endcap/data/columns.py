"""Turn a table's columns into the types that Endcap stores, and say which value is wrong if one is."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import polars as pl

from endcap import limits
from endcap.errors import InvalidInput

TIME = pl.Datetime("us", "UTC")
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
    # Smaller numbers are more likely dates such as 20240131 or spreadsheet days than moments before 1973.
    micros = pl.when(number.is_between(1e8, 1e10)).then(number * 1e6)
    epoch = micros.when(number.is_between(1e11, 1e13)).then(number * 1e3).round().cast(pl.Int64).cast(TIME)
    if source != pl.String:
        return epoch
    text = column.str.strip_chars().str.replace("T", " ", literal=True)
    spellings = ("%F %T%.f", "%F %T%.f%#z", "%F %R", "%F")
    dates = (text.str.to_datetime(s, time_unit="us", time_zone="UTC", strict=False) for s in spellings)
    return pl.coalesce(pl.when(text.str.contains(r"^\d{4}-")).then(pl.coalesce(dates)), epoch)


def _flag(column: pl.Expr, source: pl.DataType) -> pl.Expr:
    words = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
    text = column.cast(pl.String).str.strip_chars().str.to_lowercase()
    return text.replace_strict(words, default=None, return_dtype=pl.Boolean)


def _tags(column: pl.Expr, source: pl.DataType) -> pl.Expr:
    if isinstance(source, pl.List):
        return column.cast(pl.List(pl.String))
    return _text(column, source).str.split(",").list.eval(pl.element().str.strip_chars())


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
    """Exactly the columns of `kinds`, null where the table has none. Every row must have a product_id."""
    if "product_id" not in table.columns:
        raise InvalidInput(f"there is no product_id column, only: {', '.join(table.columns)}")
    given = [name for name in kinds if table.schema.get(name, pl.Null) != pl.Null]
    try:
        parsed = table.lazy().select(kinds[n].parse(pl.col(n), table.schema[n]).alias(n) for n in given).collect()
    except pl.exceptions.PolarsError as error:
        raise InvalidInput(f"a column has a type that does not fit: {str(error).splitlines()[0]}") from None
    for name in given:
        if parsed[name].null_count() > table[name].null_count():
            at = (parsed[name].is_null() & table[name].is_not_null()).arg_true()[0]
            raise InvalidInput(f"{locate(at)}: {name} must be {kinds[name].expected}, not {table[name][at]!r:.60}")
    absent = (pl.repeat(None, len(table), dtype=kind.dtype).alias(n) for n, kind in kinds.items() if n not in given)
    identifiers = (pl.when(pl.col(n) != "").then(n) for n in given if kinds[n] is ID)
    result = parsed.with_columns(*absent, *identifiers).select(*kinds)
    require(result["product_id"].is_not_null(), "product_id is empty", locate)
    return result


def require(holds: pl.Series, otherwise: str, locate: Locate) -> None:
    if not holds.all():
        raise InvalidInput(f"{locate((~holds).arg_true()[0])}: {otherwise}")
