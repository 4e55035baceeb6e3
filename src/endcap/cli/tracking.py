"""`endcap track`."""

import uuid
from datetime import UTC, datetime
from typing import Annotated

from typer import Option

from endcap import limits
from endcap.cli import output
from endcap.cli.options import Data, Json, Server, connect, open_store
from endcap.errors import InvalidInput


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
