"""What an import did, or in a dry run would do."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime


@dataclass
class Summary:
    """`read` is the sum of `added`, `already_known`, `skipped` and `rejected`. Blank rows are not read."""

    source: str
    import_id: str | None = None
    """What undoes it. There is none if nothing was written."""
    files: int = 0
    mappings: list[dict[str, str]] = field(default_factory=list)
    """The column of each field, once for each different header."""
    read: int = 0
    added: int = 0
    already_known: int = 0
    skipped: int = 0
    rejected: int = 0
    skipped_by_reason: Counter[str] = field(default_factory=Counter)
    rejected_by_reason: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)
    """Where each reason for rejection first applies."""
    rejects_file: str | None = None
    undone: int = 0
    """Purchases, of this import or an earlier one, that a cancellation or a returned quantity reduced."""
    first: datetime | None = None
    last: datetime | None = None
    notes: list[str] = field(default_factory=list)
