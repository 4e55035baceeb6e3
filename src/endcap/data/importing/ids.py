"""The one repair that an import makes to ids."""

import polars as pl

WHOLE = r"^(0|-?[1-9]\d*)([.,]0+)?$"
_SUFFIX = r"[.,]0+$"


def without_float_suffix(ids: pl.Series) -> pl.Series:
    """17850 for 17850.0, but only in a column of nothing but whole numbers: elsewhere 1.0 may be a version."""
    if not ids.head(100).str.contains(WHOLE).all() or not ids.str.contains(r"[.,]").any():
        return ids
    return ids.str.replace(_SUFFIX, "") if ids.str.contains(WHOLE).all() else ids
