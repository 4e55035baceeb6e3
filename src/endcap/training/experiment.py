"""Several recipes on the same slices of the same data."""

from collections.abc import Iterable, Mapping
from typing import Any

from endcap import limits, models
from endcap.errors import InvalidInput, NotReady, validating
from endcap.evaluation.comparison import BASELINE, CURVE_DEPTH, Comparison, Entry
from endcap.evaluation.scoring import MIN_CUSTOMERS
from endcap.training.recipe import Recipe
from endcap.training.study import Study


def recipes(
    names: Iterable[str], settings: Mapping[str, Any], grid: Mapping[str, Any], **shared: Any
) -> dict[str, Recipe]:
    """A recipe for each name, which is a model's, or `label=model` so that one model can enter twice.

    A key of `settings` or `grid` is for one of them, as in `als.factors`, or else for all that have that setting.
    """
    entered: dict[str, str] = {}
    for name in names:
        label, _, model = name.partition("=")
        models.configured(model or label, {})
        limits.check_name("a model's label", label)
        if label in entered:
            raise InvalidInput(f"{label} is entered twice: give one a label, as in other={model or label}")
        entered[label] = model or label
    if not entered:
        raise InvalidInput("name at least one model")
    fixed, grids = _dealt(settings, entered), _dealt(grid, entered)
    with validating("the options"):
        return {
            label: Recipe(model=model, settings=fixed[label], grid=grids[label], **shared)
            for label, model in entered.items()
        }


def compare(studies: Mapping[str, Study]) -> Comparison:
    """Tune each study, then score each once, beside best sellers. They may differ only in model and settings."""
    first, *others = studies.values()
    for study in others:
        study.slices = first.slices
    if (count := first.slices.test.customers) < MIN_CUSTOMERS:
        raise NotReady(
            f"too few customers took something new in the test slice to score a model ({count}, of the "
            f"{MIN_CUSTOMERS} needed): import more events, or hold back a larger share"
        )
    entries = {name: Entry(study.tune(), study.trials, study.score(CURVE_DEPTH)) for name, study in studies.items()}
    entries[BASELINE] = Entry({}, [], first.baseline(CURVE_DEPTH))
    return Comparison(entries, first.recipe.metric, first.recipe.k, first.slices, first.recipe.prefilter)


def _dealt(values: Mapping[str, Any], entered: Mapping[str, str]) -> dict[str, dict[str, Any]]:
    """Each label's share of `values`. A key with a label wins over one without."""
    dealt: dict[str, dict[str, Any]] = {label: {} for label in entered}
    for key in sorted(values, key=lambda key: "." in key):
        label, _, setting = key.rpartition(".")
        if label and label not in entered:
            raise InvalidInput(f"{key} is for {label}, which is not one of the models: {', '.join(entered)}")
        having = [name for name, model in entered.items() if setting in models.ALGORITHMS[model].model_fields]
        # A setting that none of them has goes to all, and the first refuses it by name.
        for name in [label] if label else having or entered:
            dealt[name][setting] = values[key]
    return dealt
