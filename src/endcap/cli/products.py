"""`endcap products`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from endcap import limits
from endcap.cli import output
from endcap.cli.options import Data, Json, Server, connect, open_store
from endcap.errors import InvalidInput, NotFound

if TYPE_CHECKING:
    from endcap.v1.ingest_pb2 import Product

app = Typer(help="Show, change and hide products. --server is the ingest service.", no_args_is_help=True)
ProductIds = Annotated[list[str], Argument(metavar="ID...")]


@app.command("set")
def set_fields(
    product_id: Annotated[str, Argument(metavar="ID")],
    title: str | None = None,
    description: str | None = None,
    category: Annotated[str | None, Option(help='A path such as "Home > Kitchen".')] = None,
    brand: str | None = None,
    tags: Annotated[list[str] | None, Option("--tag", help="Repeat it for several. They replace the old ones.")] = None,
    price: float | None = None,
    available: Annotated[bool | None, Option("--available/--unavailable", help="Whether it is in stock.")] = None,
    data: Data = None,
    server: Server = None,
    as_json: Json = False,
) -> None:
    """Add a product, or change some of its fields."""
    texts = {"title": title, "description": description, "category": category, "brand": brand}
    _write([product_id], texts | {"tags": tags, "price": price, "available": available}, data, server, as_json)


@app.command()
def hide(product_ids: ProductIds, data: Data = None, server: Server = None, as_json: Json = False) -> None:
    """Keep products out of every list, whichever model is served."""
    _write(product_ids, {"hidden": True}, data, server, as_json)


@app.command()
def unhide(product_ids: ProductIds, data: Data = None, server: Server = None, as_json: Json = False) -> None:
    """Let hidden products be recommended again."""
    _write(product_ids, {"hidden": False}, data, server, as_json)


@app.command()
def show(product_ids: ProductIds, data: Data = None, server: Server = None, as_json: Json = False) -> None:
    """Show what the catalogue says of products."""
    _check(product_ids)
    found: list[Product]
    if server:
        found = connect(server, data).products(product_ids)
    else:
        store, _ = open_store(data)
        from endcap.runtime import reports

        found = reports.products(store, product_ids)
    if missing := sorted(set(product_ids).difference(product.product_id for product in found)):
        raise NotFound(f"the catalogue has no {', '.join(map(repr, missing)):.200}: add it with `endcap products set`")
    rows = [output.fields(product) for product in found]
    if as_json:
        output.emit({"products": rows})
        return
    for row in rows:
        output.table(["", ""], [(name, _plain(value)) for name, value in row.items()])


def _write(product_ids: list[str], fields: dict[str, Any], data: str | None, server: str | None, as_json: bool) -> None:
    _check(product_ids)
    given = {name: value for name, value in fields.items() if value is not None}
    for name, value in given.items():
        if not all(map(limits.is_text, value if isinstance(value, list) else [str(value)])):
            raise InvalidInput(f"{name} is not valid text")
    if server:
        from endcap.v1.ingest_pb2 import Product

        given |= {"tags": {"values": given["tags"]}} if "tags" in given else {}
        changed = connect(server, data).write_products(Product(product_id=each, **given) for each in product_ids)
    else:
        store, _ = open_store(data)
        import polars as pl

        from endcap.data.products import as_products

        table = pl.DataFrame([{"product_id": each, **given} for each in product_ids])
        changed = store.lake.update_products(as_products(table, lambda position: repr(product_ids[position])))
        store.lake.compact()
    output.emit({"changed": changed}) if as_json else print(f"Changed {changed:,} of {len(set(product_ids)):,}.")


def _check(product_ids: list[str]) -> None:
    for product_id in product_ids:
        limits.check_id("ID", product_id)


def _plain(value: Any) -> str:
    return ", ".join(value["values"]) if isinstance(value, dict) else str(value)
