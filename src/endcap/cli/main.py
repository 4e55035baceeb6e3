"""The `endcap` command."""

import sys

from typer import Typer

from endcap.cli import evaluating, exporting, importing, output, training
from endcap.errors import EndcapError, InvalidInput

app = Typer(
    help="A self-hosted recommender for shops and publishers.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(importing.app, name="import")
app.command()(training.train)
app.command()(evaluating.evaluate)
app.command()(exporting.export)


def main() -> None:
    try:
        app(prog_name="endcap")
    except EndcapError as error:
        output.note(f"error: {error}")
        sys.exit(2 if isinstance(error, InvalidInput) else 1)
