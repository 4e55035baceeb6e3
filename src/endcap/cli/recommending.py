"""`endcap recommend` and `endcap track`."""

from __future__ import annotations

import uuid
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

from typer import Option

from endcap import defaults, limits
from endcap.cli import output
from endcap.cli.options import Alias, Data, Json, Length, Server, assigned, connect, open_store
from endcap.errors import InvalidInput

if TYPE_CHECKING:
    from endcap.v1.recommender_pb2 import RecommendResponse


def recommend(
    customer: Annotated[str, Option(metavar="ID", help="Someone unknown, or nobody, gets best sellers.")] = "",
    context: Annotated[list[str] | None, Option(metavar="KEY=VALUE", help="What is known of the request.")] = None,
    n: Length = defaults.LIST_LENGTH,
    alias: Alias = defaults.ALIAS,
    data: Data = None,
    server: Server = None,
    as_json: Json = False,
) -> None:
    """Show a customer's list."""
    limits.check_id("--customer", customer)
    client = connect(server, data) if server else None
    known = assigned(context, "--context", "device=phone")
    response = client.recommend(customer, n, alias, known) if client else _from_store(data, customer, n, alias, known)
    if as_json:
        output.emit(output.fields(response))
        return
    rows = [(rank, each.product_id, each.score, each.reason) for rank, each in enumerate(response.products, 1)]
    output.table(["rank", "product", "score", "reason"], rows)
    print(f"From version {response.model_version}" + ("; degraded, as a part is down." if response.degraded else "."))


def track(
    product: Annotated[str, Option(metavar="ID")],
    customer: Annotated[str, Option(metavar="ID", help="Who is signed in.")] = "",
    visitor: Annotated[str, Option(metavar="ID", help="The browser or device. With --customer, a sign-in.")] = "",
    kind: Annotated[str, Option("--type", help="purchase, view, click, cart, return, or your own.")] = "purchase",
    data: Data = None,
    server: Server = None,
    as_json: Json = False,
) -> None:
    """Record one event, now. --server takes the ingest service's address."""
    for option, value in {"--customer": customer, "--visitor": visitor, "--product": product, "--type": kind}.items():
        limits.check_id(option, value)
    if not (customer or visitor):
        raise InvalidInput("give --customer, --visitor or both")
    event_id = uuid.uuid4().hex
    if server:
        connect(server, data).track(customer, product, kind, visitor_id=visitor, event_id=event_id)
    else:
        store, _ = open_store(data)
        import polars as pl

        from endcap.data.events import as_events

        event = {"customer_id": customer, "visitor_id": visitor, "product_id": product, "type": kind}
        store.lake.import_events(
            as_events(
                pl.DataFrame([{**event, "event_id": event_id, "timestamp": datetime.now(UTC)}]), lambda _: "the event"
            )
        )
        store.lake.compact()
    output.emit({"event_id": event_id}) if as_json else print("Recorded.")


def _from_store(data: str | None, customer: str, n: int, alias: str, context: dict[str, str]) -> RecommendResponse:
    store, _ = open_store(data)
    manifest = store.promoted(alias)
    import polars as pl

    from endcap.runtime import reports
    from endcap.store.published import Published

    published = Published(store, manifest)
    _, lists = next(published.lists(pl.Series([customer]), n, context))
    return reports.recommendations(lists, published.model.head, manifest.version)
