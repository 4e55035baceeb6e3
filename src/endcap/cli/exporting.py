"""`endcap export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from endcap import defaults
from endcap.cli import output
from endcap.cli.options import Alias, Data, Json, Length, open_store


def export(
    out: Annotated[Path, Option(help="A .csv or .parquet file to write.")],
    customers: Annotated[Path | None, Option(help="A file of ids, one to a line.", show_default="everyone")] = None,
    n: Length = defaults.LIST_LENGTH,
    alias: Alias = defaults.ALIAS,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Write each customer's list: customer_id, rank, product_id, score."""
    store, _ = open_store(data)
    manifest = store.promoted(alias)
    from endcap.data import exports
    from endcap.store.published import Published

    ids, strangers = exports.read_customer_ids(customers, store.lake.events()) if customers else (None, 0)
    if strangers:
        output.note(f"{strangers:,} of the ids in {customers} have no events, so their lists are not personal.")
    with output.progress() as progress:
        progress("exporting", 0)
        count = exports.write(Published(store, manifest).recommendations(ids, n), out)
    if as_json:
        output.emit({"customers": count, "model_version": manifest.version, "out": str(out)})
    else:
        print(f"Wrote lists for {count:,} customers to {out}, from version {manifest.version}.")
