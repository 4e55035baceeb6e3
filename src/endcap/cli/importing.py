"""`endcap import`."""

from pathlib import Path

from typer import Typer

from endcap.cli import output
from endcap.cli.options import Data, Json, open_store

app = Typer(help="Add a CSV or Parquet file to the store.", no_args_is_help=True)


@app.command()
def events(source: Path, data: Data = None, as_json: Json = False) -> None:
    """Add events. Those that an earlier import brought count once."""
    store, _ = open_store(data)
    from endcap.data import files
    from endcap.data.events import as_events

    with output.progress() as progress:
        progress("importing", 0)
        batch = files.read(source, as_events)
        added = store.lake.import_events(batch)
        store.lake.compact()
    _report("events", len(batch), added, as_json)


@app.command()
def products(source: Path, data: Data = None, as_json: Json = False) -> None:
    """Add products, or update the fields that the file has."""
    store, _ = open_store(data)
    from endcap.data import files
    from endcap.data.products import as_products

    updates = files.read(source, as_products)
    added = store.lake.update_products(updates)
    store.lake.compact()
    _report("products", len(updates), added, as_json)


def _report(noun: str, read: int, added: int, as_json: bool) -> None:
    if as_json:
        output.emit({"read": read, "added": added, "already_known": read - added})
    else:
        print(f"Read {read:,} {noun}: {added:,} added, {read - added:,} already known.")
