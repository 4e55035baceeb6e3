"""`endcap import`."""

import re
import sys
from datetime import datetime
from pathlib import Path
from time import sleep
from typing import Annotated

from typer import Argument, Context, Option, Typer

from endcap.cli import output
from endcap.cli.options import Data, Json, assigned, open_store
from endcap.data.importing.options import DateOrder, DecimalMark, Kind, Options
from endcap.data.importing.summary import Summary
from endcap.errors import InvalidInput, Unavailable

app = Typer(help="Add a shop's files or database to the store.", no_args_is_help=True)
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}


@app.command("products", help="Add products, or update the fields that the source has.")
@app.command("events", help="Add orders or other events. Those that an earlier import brought count once.")
def add(
    context: Context,
    source: Annotated[str, Argument(help="A file, a folder, a quoted glob, an s3:// URL or a database URL.")],
    columns: Annotated[
        list[str] | None, Option("--map", metavar="FIELD=COLUMN", help="Name a field's column. It is remembered.")
    ] = None,
    guest: Annotated[list[str] | None, Option(metavar="ID", help="A customer id that means no customer.")] = None,
    dates: Annotated[DateOrder | None, Option(help="How to read 01/02/2024.")] = None,
    decimal: Annotated[DecimalMark | None, Option(help="The decimal mark, which settles 1,234.")] = None,
    encoding: Annotated[str, Option(help="Of a text file, such as cp1252 or utf-16.")] = "utf-8",
    sheet: Annotated[str | None, Option(metavar="NAME", help="Which sheet of a workbook.")] = None,
    table: Annotated[str | None, Option(metavar="NAME", help="Which table or view of a database.")] = None,
    query: Annotated[str | None, Option(metavar="SQL", help="A SELECT to read instead of a table.")] = None,
    watermark: Annotated[str | None, Option(metavar="COLUMN", help="Resume by this rising id or time.")] = None,
    every: Annotated[str | None, Option(metavar="15m", help="Import again at this interval until stopped.")] = None,
    rejects: Annotated[Path | None, Option(metavar="FILE", help="Where rejected rows go.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the summary and write nothing.")] = False,
    data: Data = None,
    as_json: Json = False,
) -> None:
    kind: Kind = "events" if context.info_name == "events" else "products"
    mapped = assigned(columns, "--map", "customer_id=Buyer")
    options = Options(mapped, tuple(guest or ()), dates, decimal, encoding, sheet, table, query, watermark)
    pause = _interval(every) if every else None
    store, settings = open_store(data)
    from endcap.store.importing import Import

    while True:
        try:
            with output.progress() as progress:
                job = Import(store.lake, kind, source, options, progress)
                summary = job.run(dry_run=dry_run, rejects=rejects, weighed=settings.weights)
            output.emit(_plain(summary)) if as_json else _show(summary, dry_run)
        except Unavailable as error:
            if pause is None:
                raise
            output.note(f"{error}; trying again in {every}")
        if pause is None:
            return
        sys.stdout.flush()
        sleep(pause)


@app.command("list")
def list_imports(data: Data = None, as_json: Json = False) -> None:
    """Show the imports that can be undone, oldest first."""
    lake = open_store(data)[0].lake
    sources = lake.sources.names()
    imports = [row | {"source": sources.get(row["import_id"])} for row in lake.imports().to_dicts()]
    if as_json:
        output.emit({"imports": imports})
    else:
        output.table(["import", "kind", "rows", "source"], (list(row.values()) for row in imports))


@app.command()
def undo(
    import_id: Annotated[str, Argument(help="From the import's summary, or from `endcap import list`.")],
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Remove what an import added."""
    store, _ = open_store(data)
    from endcap.store import importing

    removed = importing.undo(store.lake, import_id)
    if as_json:
        output.emit({"import_id": import_id, "removed": removed})
    else:
        print(f"Removed {removed:,} rows. A model that learnt from them keeps them until the next `endcap train`.")


def _interval(text: str) -> float:
    if not (match := re.fullmatch(r"(\d{1,6}(?:\.\d+)?)([smhd])", text)) or not float(match[1]):
        raise InvalidInput(f"--every takes a time such as 30s, 15m, 6h or 1d, not {text!r}")
    return float(match[1]) * _SECONDS[match[2]]


def _plain(summary: Summary) -> dict[str, object]:
    return {name: value.isoformat() if isinstance(value, datetime) else value for name, value in vars(summary).items()}


def _show(summary: Summary, dry_run: bool) -> None:
    for mapping in summary.mappings:
        print("Columns:", ", ".join(field if field == name else f"{field}={name}" for field, name in mapping.items()))
    files = f" from {summary.files:,} files" if summary.files > 1 else ""
    print(
        f"Read {summary.read:,} rows{files}: {summary.added:,} added, {summary.already_known:,} already known, "
        f"{summary.skipped:,} skipped, {summary.rejected:,} rejected."
    )
    for reason, count in summary.skipped_by_reason.most_common():
        print(f"  {count:,} skipped: {reason}")
    for reason, count in summary.rejected_by_reason.most_common():
        print(f"  {count:,} rejected: {reason} ({summary.examples[reason]})")
    if summary.undone:
        print(f"Cancellations and returned quantities undo {summary.undone:,} purchases, in whole or in part.")
    if summary.first and summary.last:
        print(f"Dates: {summary.first:%Y-%m-%d %H:%M} to {summary.last:%Y-%m-%d %H:%M} UTC")
    for note in summary.notes:
        print(note)
    if summary.rejects_file:
        print(f"The rejected rows are in {summary.rejects_file}.")
    if summary.import_id:
        print(f"To undo: endcap import undo {summary.import_id}")
    if dry_run:
        print("This was a dry run: nothing was written.")
