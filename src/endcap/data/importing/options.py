"""What a user can say about a source, where it does not speak for itself."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

Kind = Literal["events", "products"]
DateOrder = Literal["day-first", "month-first"]
DecimalMark = Literal["point", "comma"]


@dataclass(frozen=True)
class Options:
    columns: Mapping[str, str] = field(default_factory=dict)
    """The column of each field, in place of the one that would be recognised. An empty name leaves the field out."""
    guests: tuple[str, ...] = ()
    """Customer ids that stand for no customer."""
    dates: DateOrder | None = None
    decimal: DecimalMark | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    table: str | None = None
    query: str | None = None
    watermark: str | None = None
    """A column that grows as a database's rows are added or changed."""
