"""Tune, evaluate and fit one recipe on one data set.

The newest 5% of the events are the test slice, which is scored once. Settings are chosen on the 5% before it.
"""

from collections.abc import Callable, MutableMapping
from functools import cached_property
from typing import Any

from endcap import models
from endcap.data import splits
from endcap.data.dataset import Dataset
from endcap.evaluation import scoring, tuning
from endcap.evaluation.results import Evaluation
from endcap.progress import Progress, part, silent
from endcap.ranking.model import Model
from endcap.training.recipe import Recipe

HELD_BACK = 0.05
K = 10


class Study:
    """Each step does those before it only if their results are not in `memory`, which holds JSON values."""

    def __init__(
        self, recipe: Recipe, load: Callable[[], Dataset], memory: MutableMapping[str, Any], progress: Progress = silent
    ) -> None:
        models.configured(recipe.model, recipe.settings)
        self._recipe, self._load, self._memory, self._progress = recipe, load, memory, progress

    @cached_property
    def dataset(self) -> Dataset:
        self._progress("reading events", 0)
        return self._load()

    def tune(self) -> tuning.Settings:
        """Every setting of the model, resolved."""
        chosen = self._once("settings", self._search) if self._recipe.tune else self._recipe.settings
        return models.configured(self._recipe.model, chosen).model_dump()

    def evaluate(self) -> Evaluation | None:
        """The scores on the test slice, unless it has too few customers."""
        result = self._once("evaluation", self._score_test)
        return Evaluation.model_validate(result) if result else None

    def fit(self) -> Model:
        """On all the events."""
        return models.fit(self._recipe.model, self.tune(), self.dataset, part(self._progress, "fitting"))

    @cached_property
    def _test(self) -> splits.Split:
        return scoring.sampled(splits.by_time(self.dataset, HELD_BACK))

    def _search(self) -> tuning.Settings:
        recipe = self._recipe
        validation = scoring.sampled(splits.by_time(self._test.past, HELD_BACK))
        if len(validation.customers) < scoring.MIN_CUSTOMERS:
            return recipe.settings

        def score(number: int, settings: tuning.Settings) -> float:
            def measure() -> float:
                progress = part(self._progress, "tuning", number, recipe.trials)
                model = models.fit(recipe.model, settings, validation.past, progress)
                return float(scoring.per_customer(model, validation, K, with_auc=False)["ndcg"].mean())

            return float(self._once(f"trial-{number}", measure))

        return tuning.search(recipe.model, recipe.settings, validation.past, recipe.trials, score)

    def _score_test(self) -> dict[str, Any] | None:
        if len(self._test.customers) < scoring.MIN_CUSTOMERS:
            return None
        model = models.fit(self._recipe.model, self.tune(), self._test.past, part(self._progress, "evaluating"))
        return scoring.compare(model, models.fit("popular", {}, self._test.past), self._test, K).model_dump()

    def _once(self, name: str, compute: Callable[[], Any]) -> Any:
        if name not in self._memory:
            self._memory[name] = compute()
        return self._memory[name]
