"""`endcap evaluate`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

from typer import Option

from endcap import defaults
from endcap.cli import output
from endcap.cli.options import Assignments, Data, Json, assigned, open_store
from endcap.errors import NotReady

if TYPE_CHECKING:
    from endcap.evaluation.results import Evaluation


def evaluate(
    model: Annotated[list[str] | None, Option(help="A model to score. Repeat it to compare several.")] = None,
    assignments: Assignments = None,
    tune: Annotated[bool, Option(help="Search for the settings that are not fixed.")] = True,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Score models on the newest events, beside best sellers. Nothing is published."""
    store, settings = open_store(data)
    from endcap.training.job import study_of
    from endcap.training.recipe import Recipe

    recipe = Recipe(settings=assigned(assignments), tune=tune, trials=settings.trials, weights=settings.weights)
    with output.progress() as progress:
        names = model or [defaults.MODEL]
        studies = {name: study_of(store, recipe.model_copy(update={"model": name}), progress) for name in names}
        results = {name: result for name, study in studies.items() if (result := study.evaluate())}
    if not results:
        raise NotReady("too few customers took something new among the newest events to score a model: import more")
    if as_json:
        output.emit({name: result.model_dump() for name, result in results.items()})
    else:
        show_scores(results)


def show_scores(results: dict[str, Evaluation]) -> None:
    first = next(iter(results.values()))
    scores = {name: result.scores for name, result in results.items()} | {"best sellers": first.best_sellers}
    header = [
        f"{first.customers:,} customers",
        *(f"{name}@{first.k}" for name in ("NDCG", "precision", "recall")),
        "AUC",
    ]
    output.table(header, [(name, s.ndcg, s.precision, s.recall, s.auc) for name, s in scores.items()])
