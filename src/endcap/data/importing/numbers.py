"""Numbers as people write them: with a decimal comma, separated thousands or a currency."""

from collections.abc import Callable, Iterable

import polars as pl

from endcap.data.importing.options import DecimalMark
from endcap.errors import InvalidInput

_CURRENCY = r"^[A-Z]{3}\s|\s[A-Z]{3}$|\s*\p{Sc}\s*"


def read(text: pl.Series, mark: Callable[[], DecimalMark]) -> pl.Series:
    """Null where a value is no number. `mark` is asked only if some value reads in two ways, as 1,234 does."""
    plain = text.cast(pl.Float64, strict=False)
    if plain.null_count() == text.null_count() and not _may_have_thousands(text):
        return plain
    both = _readings(text)
    if (both["point"] != both["comma"]).any() and mark() == "comma":
        return both["comma"].fill_null(both["point"])
    return both["point"].fill_null(both["comma"])


def decimal_mark(columns: Iterable[pl.Series], usually_point: bool) -> DecimalMark:
    """The mark that a sheet's other numbers show."""
    shown: set[DecimalMark] = set()
    example = ""
    for column in columns:
        text = column.unique(maintain_order=True)
        both = _readings(text)
        mark: DecimalMark
        for mark in ("point", "comma"):
            if (both[mark].is_not_null() & both.drop(mark).to_series().is_null()).any():
                shown.add(mark)
        for value in text.filter(both["point"] != both["comma"]):
            if not example or ("," in value and "," not in example):
                example = value
    if len(shown) == 1:
        return shown.pop()
    if usually_point and not shown and "," not in example:
        return "point"
    raise InvalidInput(f"{example!r} could be a fraction or thousands: say --decimal point or --decimal comma")


def _may_have_thousands(text: pl.Series) -> bool:
    return (text.str.len_bytes() > 4).any() and text.str.contains(r"^[-+]?[1-9]\d?\d?\.\d{3}$").any()


def _readings(text: pl.Series) -> pl.DataFrame:
    bare = text.str.normalize("NFKC").str.replace_all(_CURRENCY, "").str.strip_chars().str.replace("−", "-")
    bare = bare.str.replace_all(r"[ '’](\d{3})", "$1")

    def reading(decimal: str, thousands: str) -> pl.Expr:
        grouped = rf"[1-9]\d{{0,2}}([{thousands}]\d{{3}})+"
        fits = pl.first().str.contains(rf"^[-+]?(\d*|{grouped})([{decimal}]\d*)?([eE][-+]?\d+)?$")
        plain = pl.first().str.replace_all(thousands, "", literal=True).str.replace(decimal, ".", literal=True)
        return pl.when(fits).then(plain.cast(pl.Float64, strict=False))

    return bare.to_frame().select(point=reading(".", ","), comma=reading(",", "."))
