"""The `endcap` command."""

import sys

from typer import Typer

from endcap.cli import (
    evaluating,
    experiments,
    exporting,
    forgetting,
    importing,
    inspecting,
    keys,
    models,
    output,
    products,
    recommending,
    serving,
    spark,
    status,
    tracking,
    training,
)
from endcap.cli.tenancy import with_tenant
from endcap.errors import EndcapError, InvalidInput

app = Typer(
    help="A self-hosted recommender for shops and publishers.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.command()
def demo() -> None:
    """Run the whole loop on real data, then exit."""
    from endcap.cli import demo

    serving.interrupt_on_signals()
    demo.run()


app.add_typer(importing.app, name="import")
app.command()(training.train)
app.command()(evaluating.evaluate)
app.command()(exporting.export)
app.command()(serving.up)
app.command()(serving.serve)
app.command()(recommending.recommend)
app.command()(recommending.score)
app.command()(tracking.track)
app.command("forget")(forgetting.command)
app.add_typer(products.app, name="products")
app.add_typer(models.app, name="models")
app.add_typer(experiments.app, name="experiments")
app.add_typer(keys.app, name="keys")
app.add_typer(spark.app, name="spark", hidden=True)
app.command()(status.status)
app.command()(inspecting.init)
app.command()(inspecting.doctor)


def main() -> None:
    try:
        with_tenant(app)(prog_name="endcap")
    except EndcapError as error:
        output.note(f"error: {error}")
        sys.exit(2 if isinstance(error, InvalidInput) else 1)
