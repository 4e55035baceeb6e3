"""One table of a source, with its values as they were written."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date

import polars as pl

LINE, BROKEN = "\x00line", "\x00broken"
"""A row's number in its source, and the text of a row that could not be split into columns."""
BATCH_ROWS = 50_000
HEADER_ROWS = 50
"""How far down a header may stand."""
Score = Callable[[Sequence[str]], int]
"""How many fields a row would name if it were the header."""


@dataclass(frozen=True)
class Sheet:
    name: str
    columns: Sequence[str]
    batches: Callable[[], Iterator[pl.DataFrame]]
    """Reads from the start. A batch has `columns` and `LINE`, and may have `BROKEN`. Empty cells are null."""
    broken: str = ""
    """What is wrong with a `BROKEN` row."""
    decimal_point: bool = True
    """Whether 1.234 is a fraction unless the other values say otherwise."""


def column_names(header: Iterable[str | None]) -> list[str]:
    """Distinct names: a second `number` becomes `number (2)`."""
    seen: Counter[str] = Counter()
    names = []
    for place, cell in enumerate(header, 1):
        name = " ".join((cell or "").replace("\ufeff", "").split()) or f"column {place}"
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return names


def likeliest_header(rows: Sequence[Sequence[str]], score: Score) -> int:
    """The first of the rows that name the most fields, or else of those with the most filled cells."""
    scores = [score(row) for row in rows]
    scores = scores if any(scores) else [sum(map(bool, row)) for row in rows]
    return scores.index(max(scores))


def text_batch(columns: Sequence[str], rows: Iterable[Sequence[object]], first_line: int) -> pl.DataFrame:
    """Python's values as text, which is exact whatever mix of types a column holds."""
    cells = [[_text(value) for value in row] for row in rows]
    return pl.DataFrame(cells, dict.fromkeys(columns, pl.String), orient="row").with_row_index(LINE, first_line)


def _text(value: object) -> str | None:
    match value:
        case None | "":
            return None
        case str():
            return value
        case dict():
            return json.dumps(value, ensure_ascii=False)
        case list():
            return ", ".join(map(str, value))
        case bytes() | memoryview():
            return value.hex()
        case date():
            return value.isoformat()
    return str(value)
