"""`endcap keys`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from endcap.cli import output, tenancy
from endcap.cli.options import Json, load_settings
from endcap.errors import InvalidInput
from endcap.runtime import keys

app = Typer(help="Make, list and revoke API keys. Running services follow within a second.", no_args_is_help=True)
Folder = Annotated[Path | None, Option("--dir", help="The folder of keys.", show_default="the keys_dir setting")]


@app.command()
def create(
    role: Annotated[str, Option(metavar="|".join((*keys.ROLES, keys.INTERNAL)), help="What the key may do.")],
    name: Annotated[str, Option(help="To tell it from others, such as storefront.")] = "",
    keys_dir: Folder = None,
    as_json: Json = False,
) -> None:
    """Make a key and print it, this once. The first also makes the services' own."""
    folder, settings = _folder(keys_dir), load_settings(None)
    tenant = settings.tenant if role == keys.INTERNAL else settings.of(settings.tenant).tenant
    id, secret = keys.create(folder, tenant, role, name)
    if not keys.internal(folder):
        keys.create(folder, tenant, keys.INTERNAL)
    if role == keys.INTERNAL:
        output.emit({"id": id}) if as_json else print(f"Made {id}. The services read it from {folder}.")
    elif as_json:
        output.emit({"id": id, "key": secret})
    else:
        output.note(f"Made {id}. Only its hash is stored, so copy the key now.")
        print(secret)


@app.command("list")
def list_keys(keys_dir: Folder = None, as_json: Json = False) -> None:
    """Show the keys' ids, tenants and roles."""
    found, faults = keys.read(_folder(keys_dir))
    shown = [key for key in found.values() if tenancy.chosen.get() in (None, key.tenant)]
    if as_json:
        output.emit({"keys": [vars(key) for key in shown], "ignored": faults})
        return
    output.table(["id", "tenant", "role"], [(key.id, key.tenant, key.role) for key in shown])
    for fault in faults:
        output.note(f"Ignored: {fault}.")


@app.command()
def revoke(
    id: Annotated[str, Argument(help="As `keys list` shows it.")], keys_dir: Folder = None, as_json: Json = False
) -> None:
    """Delete a key. Its calls that are under way end too."""
    keys.revoke(_folder(keys_dir), id)
    output.emit({"id": id}) if as_json else print(f"Revoked {id}.")


def _folder(given: Path | None) -> Path:
    if folder := given or load_settings(None).keys_dir:
        return Path(folder)
    raise InvalidInput('keys are off: put keys_dir = "keys" in endcap.toml, or give --dir')
