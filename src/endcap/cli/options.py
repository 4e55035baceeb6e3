"""The options that several commands take."""

from __future__ import annotations

import os
import re
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from endcap import defaults
from endcap.cli import tenancy
from endcap.errors import InvalidInput

if TYPE_CHECKING:
    from endcap.client import Client
    from endcap.runtime.settings import Settings
    from endcap.store.store import Store
    from endcap.v1.model_pb2 import Recipe

Data = Annotated[str | None, Option(metavar="DIR|s3://…", help="The store.", show_default="./endcap-data")]
Server = Annotated[str | None, Option(metavar="HOST:PORT", help="Ask a running service instead of the store.")]
Json = Annotated[bool, Option("--json", help="Print only JSON on standard output.")]
Alias = Annotated[str, Option(help="The name that a model is served under.")]
ServedAlias = Annotated[str, Option("--alias", help="The model to ask.", show_default="the placement's")]
Length = Annotated[int, Option("-n", help="How many products in a list.")]
Assignments = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Fix a setting of the model.")]
Since = Annotated[
    datetime | None,
    Option(metavar="DATE", formats=["%Y-%m-%d", "%Y-%m-%dT%H:%M:%S"], help="Train only on events since then, in UTC."),
]
MinCustomers = Annotated[
    int, Option(min=1, max=10**9, help="Train only on products that this many customers have taken.")
]


def load_settings(data: str | None) -> Settings:
    """Those that all tenants share."""
    from endcap.runtime.settings import load

    return load(data=data, tenant=tenancy.chosen.get())


def open_store(data: str | None) -> tuple[Store, Settings]:
    common = load_settings(data)  # first, because it limits the threads of libraries that are imported later

    from endcap.store.store import Store

    settings = common.of(common.tenant)
    return Store(settings.data, settings.tenant), settings


def connect(server: str, data: str | None) -> Client:
    from endcap.client import Client
    from endcap.runtime import keys

    if data:
        raise InvalidInput("give --data or --server, not both")
    if not re.fullmatch(r"(https://)?[^/]+:\d{1,5}", server):
        raise InvalidInput(f"--server takes HOST:PORT, such as 127.0.0.1:{defaults.PORT}, not {server!r}")
    settings, key = load_settings(None), os.environ.get("ENDCAP_API_KEY", "")
    tenant = settings.tenant if "tenant" in settings.model_fields_set else ""
    if key == keys.INTERNAL and settings.keys_dir:  # for a command run beside the services
        key = next(iter(keys.internal(Path(settings.keys_dir))), "")
    return Client(server, key=key, tenant=tenant, tls_dir=settings.tls_dir, tls_name=settings.tls_name)


def recipe(model: str, assignments: list[str] | None, tune: bool, since: datetime | None, min_customers: int) -> Recipe:
    from endcap.v1.model_pb2 import Recipe

    message = Recipe(model=model, no_tune=not tune, min_customers=min_customers)
    message.settings.update(assigned(assignments))
    if since:
        message.since.FromDatetime(since)
    return message


def assigned(assignments: list[str] | None, option: str = "--set", example: str = "seed=1") -> dict[str, str]:
    """An option such as `--set` as a mapping. A model's settings class gives the values their types."""
    for assignment in assignments or ():
        if "=" not in assignment:
            raise InvalidInput(f"{option} takes KEY=VALUE, such as {example}, not {assignment!r}")
    return dict(assignment.split("=", 1) for assignment in assignments or ())
