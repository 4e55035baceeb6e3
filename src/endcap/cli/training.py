"""`endcap train`."""

from typing import Annotated

from typer import Option

from endcap import defaults
from endcap.cli import output
from endcap.cli.evaluating import show_scores
from endcap.cli.options import Alias, Assignments, Data, Json, assigned, open_store


def train(
    model: Annotated[str, Option(help="The algorithm.")] = defaults.MODEL,
    assignments: Assignments = None,
    tune: Annotated[bool, Option(help="Search for settings and score them, or only fit once.")] = True,
    alias: Alias = defaults.ALIAS,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Tune a model, evaluate it, and publish it if it passes."""
    store, settings = open_store(data)
    from endcap.training.job import Job, Run
    from endcap.training.recipe import Recipe

    recipe = Recipe(
        model=model, settings=assigned(assignments), tune=tune, trials=settings.trials, weights=settings.weights
    )
    with output.progress() as progress:
        run = Run(store, Job.new(store, recipe, alias), progress)
        run.publish()
    if evaluation := run.fit().evaluation:
        show_scores({model: evaluation})
    print(run.judge().reason)
