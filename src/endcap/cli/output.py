"""What commands print. Users' text is never read as markup."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from endcap.progress import Progress

if TYPE_CHECKING:
    from endcap.v1.model_pb2 import Evaluation


def emit(value: Any) -> None:
    print(json.dumps(value, ensure_ascii=False), flush=True)


def fields(message: Any) -> dict[str, Any]:
    """A message under its proto field names, with defaults, and with 64-bit numbers as numbers."""
    from google.protobuf.json_format import MessageToDict

    result = MessageToDict(message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True)
    _restore_numbers(result, message.DESCRIPTOR)
    return result


def note(text: str) -> None:
    """Say something beside the result."""
    print(text, file=sys.stderr, flush=True)


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    from rich.console import Console
    from rich.table import Table

    grid = Table(*header, box=None, pad_edge=False, show_header=any(header))
    for column in grid.columns:
        column.overflow = "fold"
    for row in rows:
        grid.add_row(*map(_cell, row))
    Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 400).print(grid)


def scores(evaluations: Mapping[str, Evaluation]) -> None:
    """Each model's scores, above those of best sellers."""
    first = next(iter(evaluations.values()))
    header = [
        f"{first.customers:,} customers",
        *(f"{name}@{first.k}" for name in ("NDCG", "precision", "recall")),
        "AUC",
    ]
    rows = {name: each.scores for name, each in evaluations.items()} | {"best sellers": first.best_sellers}
    table(
        header,
        [(name, s.ndcg, s.precision, s.recall, s.auc if s.HasField("auc") else None) for name, s in rows.items()],
    )


@contextmanager
def progress() -> Iterator[Progress]:
    """A bar on standard error, if that is a terminal."""
    from rich import progress as bars
    from rich.console import Console

    columns = (bars.SpinnerColumn(), "{task.description}", bars.BarColumn(), bars.TimeElapsedColumn())
    with bars.Progress(*columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as bar:
        task = bar.add_task("starting", total=1.001)  # a task that reaches its total stops its clock
        yield lambda activity, done: bar.update(task, description=activity, completed=done)


def _restore_numbers(values: dict[str, Any], descriptor: Any) -> None:
    for field in descriptor.fields:
        value, inner = values.get(field.name), field.message_type
        if field.type == field.TYPE_INT64 and isinstance(value, str):
            values[field.name] = int(value)
        elif value and inner and inner.file.package == descriptor.file.package and not inner.GetOptions().map_entry:
            for each in value if isinstance(value, list) else [value]:
                _restore_numbers(each, inner)


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4f}"
    text = f"{value:,}" if isinstance(value, int) else "" if value is None else str(value)
    return text if text.isprintable() else repr(text)[1:-1]
