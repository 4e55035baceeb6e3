"""The files of rejected rows that imports have written. They lie outside the store, and name customers."""

from collections.abc import Collection
from pathlib import Path

import polars as pl
from pydantic import BaseModel
from xxhash import xxh3_128_hexdigest

from endcap.data import exports
from endcap.store.forgotten import Tombstones
from endcap.store.location import Location

_UNPARSED = "rejected_text"


class _File(BaseModel):
    path: Path
    columns: list[str]
    """Those that hold customers' and visitors' ids."""


class RejectFiles:
    def __init__(self, location: Location) -> None:
        self._location = location

    def remember(self, path: Path, columns: Collection[str]) -> None:
        content = _File(path=path.absolute(), columns=sorted(columns)).model_dump_json().encode()
        self._location.write(f"{xxh3_128_hexdigest(content)}.json", content)

    def scrub(self, tombstones: Tombstones) -> None:
        """Drop the forgotten's rows from those files that are still where they were written, on this machine."""
        for name in self._location.names() if tombstones.commit else ():
            file = _File.model_validate_json(self._location.read(name) or b"")
            try:
                rows = pl.read_csv(file.path, infer_schema=False, glob=False)
            except (OSError, pl.exceptions.PolarsError):
                continue
            if "rejected_reason" in rows.columns and (theirs := _theirs(rows, file.columns, tombstones)):
                with exports.replacing(file.path) as scratch:
                    rows.filter(~pl.int_range(pl.len()).is_in(theirs)).write_csv(scratch)


def _theirs(rows: pl.DataFrame, columns: list[str], tombstones: Tombstones) -> list[int]:
    """The rows' positions. In a line that could not be split into columns, any field may be the id."""
    cells = pl.selectors.by_name(columns, require_all=False)
    pieces = [pl.col(_UNPARSED).str.extract_all(r'[^,;\t|"]+')] if _UNPARSED in rows.columns else []
    words = rows.select(word=pl.concat_list(pl.lit(""), cells, *(each.fill_null([]) for each in pieces)))
    words = words.with_row_index().explode("word")
    bare = pl.col("word").str.strip_chars().str.replace(r"^'|^(-?\d+)[.,]0+$", "$1")  # as a spreadsheet leaves it
    words = pl.concat([words, words.with_columns(bare)])
    found = (tombstones.among(field, words.lazy().rename({"word": field})) for field in ("customer_id", "visitor_id"))
    return words.filter(pl.col("word").is_in(pl.concat(found).implode()))["index"].to_list()
