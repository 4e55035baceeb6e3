"""`endcap forget`, and `endcap.forget` of the Python API."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import nullcontext
from typing import TYPE_CHECKING, Annotated

from typer import Option

from endcap import limits
from endcap.cli import output
from endcap.cli.options import Data, Json, Server, connect, open_store
from endcap.errors import NotFound, Unavailable

if TYPE_CHECKING:
    from endcap.runtime.settings import Settings
    from endcap.v1.ingest_pb2 import ForgetResponse


def command(
    customer: Annotated[list[str], Option(metavar="ID", help="Repeat it to erase several in one pass.")],
    data: Data = None,
    server: Server = None,
    as_json: Json = False,
) -> None:
    """Erase a customer for good, with their visitor ids. --server takes the ingest service's address."""
    for each in customer:
        limits.check_id("--customer", each)
    with output.progress() as progress:
        progress("erasing", 0)
        receipt = connect(server, data).forget(customer) if server else _erase(open_store(data)[1], customer)
    for warning in receipt.warnings:
        output.note(f"warning: {warning}")
    if as_json:
        output.emit({"events": receipt.events, "warnings": list(receipt.warnings)})
    elif receipt.events:
        print(f"Forgotten, with {receipt.events:,} event{'s' * (receipt.events > 1)}.")
    else:
        print("Forgotten. No events were left to erase; if you expected some, check the id.")


def forget(customers: str | Collection[str], *, data: str | None = None, tenant: str | None = None) -> ForgetResponse:
    """Erase customers for good from a store, as `endcap forget --data` does."""
    from endcap.runtime.settings import load

    common = load(data=data and str(data), tenant=tenant)
    return _erase(common.of(common.tenant), [customers] if isinstance(customers, str) else customers)


def _erase(settings: Settings, customer_ids: Collection[str]) -> ForgetResponse:
    from endcap.cli import private_redis
    from endcap.store import erasure
    from endcap.store.live_erasure import LiveErasure
    from endcap.store.store import Store
    from endcap.v1.ingest_pb2 import ForgetResponse

    store = Store(settings.data, settings.tenant)
    with nullcontext(settings.redis_url) if settings.redis_url else private_redis.of_store(settings) as url:
        if not (url or store.lake.snapshot().events):
            raise NotFound(f"there are no events in {store.url}: name the store with --data")
        try:
            receipt = erasure.forget(store, LiveErasure(store, url) if url else None, customer_ids)
        except Unavailable as error:
            raise Unavailable(f"{error}; the erasure is not complete, so ask again") from error
    return ForgetResponse(**receipt._asdict())
