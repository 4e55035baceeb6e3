"""Times as people and spreadsheets write them. One without an offset is taken as UTC."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from functools import lru_cache

import polars as pl
from dateutil import parser

from endcap.data.columns import ISO_SPELLINGS, MOMENT, TIME, Kind
from endcap.data.importing.options import DateOrder
from endcap.errors import InvalidInput

CLOCK = Kind(pl.Duration("us"), lambda column, _: column, "a time such as 14:05")
_CLOCK = r"\d{1,2}(?::\d{2}| ?(?i:[ap]m)).*"
_WEEKDAY = r"(?i:mon|tue|wed|thu|fri|sat|sun)[a-zA-Z]*[., ]+"
_SPLIT = rf"^(?:{_WEEKDAY})?(?<day>.*?)(?:(?:^|T|,? | at | - )\s*(?<clock>{_CLOCK}))?$"
_NUMERIC_DAY = r"^(\d{1,2})[./-] ?(\d{1,2})[./-] ?(\d{4}|\d{2})$"
_SPREADSHEET_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
_ANY_DAY = datetime(2000, 1, 1, tzinfo=UTC)


def read(column: pl.Series, order: Callable[[], DateOrder]) -> pl.Series:
    """Null where a value is no time. `order` is asked only if some date reads in two ways, as 01/02/2024 does."""
    usual = _uniform(column) if column.dtype == pl.String else column
    times = usual.to_frame().select(MOMENT.parse(pl.first(), usual.dtype)).to_series()
    if times.null_count() == column.null_count():
        return times
    text = column.cast(pl.String)
    rest = text.filter(times.is_null()).drop_nulls().unique()
    return times.fill_null(text.replace_strict(rest, _spelled(rest, order), default=None, return_dtype=TIME))


def time_of_day(text: pl.Series) -> pl.Series:
    """From midnight, or null. A workbook puts a day in 1899 in front of it."""
    written = text.filter(text.str.contains(_CLOCK)).unique()
    clocks = _parts(written)["clock"]
    return text.replace_strict(
        written, _each(clocks, _clock, clocks, CLOCK.dtype), default=None, return_dtype=CLOCK.dtype
    )


def joined(fields: pl.DataFrame) -> pl.DataFrame:
    """With the `time_of_day` added to each `timestamp` that is only a date."""
    if "time_of_day" not in fields.columns:
        return fields
    day = pl.col("timestamp")
    moment = pl.when(day == day.dt.truncate("1d")).then(day + pl.col("time_of_day"))
    return fields.with_columns(timestamp=moment.fill_null(day)).drop("time_of_day")


def date_order(columns: Iterable[pl.Series]) -> DateOrder:
    """The order that a sheet's other dates show, by having a day above 12."""
    shown: dict[DateOrder, str] = {}
    example = ""
    for column in columns:
        days = _parts(column.unique(maintain_order=True))["day"].unique(maintain_order=True)
        both = _readings(days)
        order: DateOrder
        for order in ("day-first", "month-first"):
            for day in days.filter(both[order].is_not_null() & both.drop(order).to_series().is_null()).head(1):
                shown.setdefault(order, day)
        example = example or next(iter(days.filter(both["day-first"] != both["month-first"])), "")
    if len(shown) == 1:
        return next(iter(shown))
    why = f"the column has both {' and '.join(shown.values())}" if shown else "no date in the column has a day above 12"
    raise InvalidInput(f"the date {example} is ambiguous, and {why}: say --dates day-first or --dates month-first")


def _uniform(text: pl.Series) -> pl.Series:
    """Typed if all values are whole numbers or in one ISO spelling, which is usual and far quicker to read."""
    first = text.head(100).drop_nulls().head(1)
    if first.str.contains(r"^\d+$").all():
        numbers = text.cast(pl.Int64, strict=False)
        return numbers if numbers.null_count() == text.null_count() else text
    for spelling in ("%F %T", "%FT%T", "%FT%TZ", "%FT%T%.f%#z", *ISO_SPELLINGS):
        if not first.str.to_datetime(spelling, strict=False).has_nulls():
            times = text.str.to_datetime(spelling, time_unit="us", strict=False, cache=False)
            complete = times.null_count() == text.null_count()
            return times if complete and str(times.min()) >= "1" else text  # 01-02-24 would be in the year 1
    return text


def _spelled(text: pl.Series, order: Callable[[], DateOrder]) -> pl.Series:
    parts = _parts(text)
    both = _readings(parts["day"])
    if (both["day-first"] != both["month-first"]).any():
        numeric = both[order()]
    else:
        numeric = both["day-first"].fill_null(both["month-first"])
    named = _each(parts["day"].filter(~parts["day"].str.contains(_NUMERIC_DAY)), _day, parts["day"], TIME)
    clock = _each(parts["clock"], _clock, parts["clock"], CLOCK.dtype)
    written = numeric.cast(TIME).fill_null(named) + clock
    # A spreadsheet counts days. Only those from 1982 to 2064 are taken for dates.
    serial = text.str.replace(",", ".").cast(pl.Float64, strict=False)
    seconds = pl.when(serial.is_between(30_000, 60_000)).then(serial * 86_400).round().cast(pl.Int64)
    return written.fill_null(pl.select(_SPREADSHEET_EPOCH + pl.duration(seconds=seconds)).to_series())


def _each(values: pl.Series, parse: Callable[[str], object], column: pl.Series, dtype: pl.DataType) -> pl.Series:
    distinct = values.drop_nulls().unique()
    parsed = pl.Series(list(map(parse, distinct)), dtype=dtype)
    return column.replace_strict(distinct, parsed, default=None, return_dtype=dtype)


def _parts(text: pl.Series) -> pl.DataFrame:
    parts = text.str.normalize("NFKC").str.strip_chars().str.extract_groups(_SPLIT).struct.unnest()
    # dateutil follows POSIX in reading GMT+1 as an hour behind.
    return parts.with_columns(pl.col("clock").str.replace(r"(?:GMT|UTC)([-+])", "$1").fill_null("0:00"))


def _readings(days: pl.Series) -> pl.DataFrame:
    plain = days.str.replace(_NUMERIC_DAY, "$1/$2/$3").to_frame()

    def reading(start: str) -> pl.Expr:
        short, long = (pl.first().str.to_date(f"{start}/%{year}", strict=False) for year in "yY")
        return pl.when(days.str.contains(_NUMERIC_DAY)).then(pl.coalesce(short, long))

    return plain.select(reading("%d/%m").alias("day-first"), reading("%m/%d").alias("month-first"))


def _day(text: str) -> datetime | None:
    """A date that names its month or starts with its year. What it leaves out is not filled in."""
    if len(text) < 50 and re.search(r"(?i)^\d{4}|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", text):
        with suppress(ValueError, OverflowError):
            one, other = (parser.parse(text, default=_ANY_DAY + timedelta(days), tzinfos=_zone) for days in (0, 400))
            return one.astimezone(UTC) if one == other and one.year >= 1900 else None
    return None


@lru_cache(maxsize=200_000)
def _clock(text: str) -> timedelta | None:
    """From midnight UTC."""
    with suppress(ValueError, OverflowError):
        moment = parser.parse(text[:50], default=_ANY_DAY, tzinfos=_zone)
        return moment - _ANY_DAY if moment.date() == _ANY_DAY.date() else None
    return None


def _zone(name: str | None, offset: int | None) -> timezone:
    if name and offset is None:
        raise ValueError(f"{name} means different zones in different countries")
    return timezone(timedelta(seconds=offset or 0))
