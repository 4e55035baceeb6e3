"""`--tenant`, which every command takes that has a store or a server."""

from contextvars import ContextVar
from typing import Annotated, Any

from typer import Option, Typer
from typer.main import get_command

chosen: ContextVar[str | None] = ContextVar("tenant", default=None)
_holder = Typer(add_completion=False)


def _choose(name: str | None) -> None:
    chosen.set(name)


@_holder.command()
def _option(
    tenant: Annotated[
        str | None, Option(metavar="NAME", help="The shop, if there are several.", callback=_choose, expose_value=False)
    ] = None,
) -> None:
    """Typer makes options only from signatures."""


def with_tenant(app: Typer) -> Any:
    root = get_command(app)
    _add(root, get_command(_holder).params[0])
    return root


def _add(command: Any, option: Any) -> None:
    for inner in getattr(command, "commands", {}).values():
        _add(inner, option)
    if {"data", "server", "keys_dir"} & {parameter.name for parameter in command.params}:
        command.params.append(option)
