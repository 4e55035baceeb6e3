"""Read a CSV or Parquet file as it is written. Types are settled afterwards, in `columns`."""

from collections.abc import Callable
from pathlib import Path

import polars as pl

from endcap.data.columns import Locate
from endcap.errors import InvalidInput, NotFound


def read(path: Path, check: Callable[[pl.DataFrame, Locate], pl.DataFrame]) -> pl.DataFrame:
    """The rows of a file, less the empty ones, as `check` converts them."""
    if not path.is_file():
        raise NotFound(f"there is no file at {path}")
    parquet = path.suffix.lower() == ".parquet"
    try:
        table = pl.read_parquet(path, glob=False) if parquet else pl.read_csv(path, infer_schema=False, glob=False)
    except (pl.exceptions.PolarsError, OSError) as error:
        raise InvalidInput(f"cannot read {path}: {str(error).splitlines()[0]}") from None
    filled = table.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    first_row = 1 if parquet else 2
    try:
        return check(table.filter(filled), lambda position: f"row {filled.arg_true()[position] + first_row}")
    except InvalidInput as error:
        raise InvalidInput(f"{path}: {error}") from None
