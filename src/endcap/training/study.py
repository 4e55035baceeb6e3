"""Tune, evaluate and fit one recipe on one data set."""

import json
from collections.abc import Callable, MutableMapping
from functools import cached_property
from hashlib import sha256
from time import perf_counter
from typing import Any

from endcap import models
from endcap.data.dataset import Dataset
from endcap.data.holdout import Slice, Slices
from endcap.errors import InvalidInput
from endcap.evaluation import metrics, scoring, statistics, tuning
from endcap.evaluation.results import Evaluation, Rival
from endcap.evaluation.scoring import Scored
from endcap.evaluation.tuning import Settings, Trial
from endcap.progress import Progress, part, silent
from endcap.ranking.model import Model
from endcap.training.recipe import Recipe


class Study:
    """Each step does those before it only if their results are not in `memory`, which holds JSON values."""

    def __init__(
        self, recipe: Recipe, load: Callable[[], Dataset], memory: MutableMapping[str, Any], progress: Progress = silent
    ) -> None:
        def read() -> Dataset:
            progress("reading events", 0)
            return load()

        _check(recipe)
        self.recipe, self._memory, self._progress = recipe, memory, progress
        self.slices = Slices(read, recipe.holdout)
        """Studies of the same data and hold-out may share one."""

    @property
    def dataset(self) -> Dataset:
        return self.slices.dataset

    @cached_property
    def trials(self) -> list[Trial]:
        """What tuning tried, in order. It tries nothing if the validation slice has too few customers."""
        return [Trial(**trial) for trial in self._once("trials", self._search)] if self.recipe.tune else []

    @cached_property
    def settled(self) -> Settings:
        """What a model that validates itself chose, knowing nothing of the test slice."""

        def settle() -> Settings:
            learner, past = models.configured(self.recipe.model, self.recipe.settings), self.slices.test.past
            enough = len(past.histories.events) > 0
            return learner.settle(self.recipe.prefilter(past), part(self._progress, "tuning")) if enough else {}

        return dict(self._once("settled", settle)) if self.recipe.tune else {}

    def tune(self) -> Settings:
        """Every setting of the model, resolved. The earliest of the best trials wins."""
        best = max(self.trials, key=lambda trial: trial.score, default=None)
        return self._resolved(best.settings if best else {**self.recipe.settings, **self.settled})

    def evaluate(self) -> Evaluation | None:
        """The scores on the test slice, unless it has too few customers."""
        result = self._once("evaluation", self._evaluate)
        return Evaluation.model_validate(result) if result else None

    def against(self, other: "Study", version: str) -> Rival | None:
        """How the recipe of `version`, which `other` studies, does on this test slice."""

        def compare() -> dict[str, Any]:
            other.slices = self.slices
            ours, theirs = self._scored.values("ndcg"), other.score().values("ndcg")
            return Rival(version=version, ndcg=theirs.mean(), margin=statistics.margin(ours - theirs)).model_dump()

        return Rival(**self._once(f"against-{version}", compare)) if self.evaluate() else None

    def score(self, depth: int = 0) -> Scored:
        """Each customer's scores on the test slice. They are not remembered, since they name customers."""
        return self._score(self.recipe.model, self.tune(), self.slices.test, "evaluating", depth=depth)

    def baseline(self, depth: int = 0) -> Scored:
        """The same for best sellers."""
        return self._score("popular", {}, self.slices.test, "evaluating best sellers", depth=depth)

    def fit(self) -> Model:
        """On all the events."""
        model = self._fit(self.recipe.model, self.tune(), self.dataset, part(self._progress, "fitting"))
        return models.with_placements(model, self.dataset)

    @cached_property
    def _scored(self) -> Scored:
        return self.score()

    def _search(self) -> list[dict[str, Any]]:
        recipe, validation = self.recipe, self.slices.validation
        if validation.customers < scoring.MIN_CUSTOMERS:
            if recipe.grid:
                raise InvalidInput(f"a grid needs {scoring.MIN_CUSTOMERS} customers to validate on: hold back more")
            return []
        grid = tuning.combinations(recipe.settings, recipe.grid) if recipe.grid else []

        def attempt(number: int, chosen: Settings) -> Trial:
            settings = self._resolved(chosen)
            name = sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:16]
            count = len(grid) or recipe.trials
            return Trial(**self._once(f"trial-{name}", lambda: self._try(settings, number, count).model_dump()))

        if grid:
            tried = [attempt(number, settings) for number, settings in enumerate(grid)]
        else:
            past = recipe.prefilter(validation.past)
            tried = tuning.adaptive(recipe.model, recipe.settings, past, attempt, recipe.trials, recipe.seconds)
        return [trial.model_dump() for trial in tried]

    def _try(self, settings: Settings, number: int, count: int) -> Trial:
        recipe, start = self.recipe, perf_counter()
        whole = recipe.metric in metrics.WHOLE
        scored = self._score(recipe.model, settings, self.slices.validation, "tuning", number, count, whole=whole)
        spread = statistics.spread(scored.values(recipe.metric))
        return Trial(settings=settings, spread=spread, seconds=perf_counter() - start)

    def _evaluate(self) -> dict[str, Any] | None:
        if self.slices.test.customers < scoring.MIN_CUSTOMERS:
            return None
        return scoring.evaluation(self._scored, self.baseline(), self.recipe.k).model_dump()

    def _score(
        self, name: str, settings: Settings, held: Slice, activity: str, index: int = 0, count: int = 1, **options: Any
    ) -> Scored:
        """As part `index` of the `count` parts of `activity`."""
        steps = held.holdout.replay

        def fit(step: int, past: Dataset) -> Model:
            return self._fit(name, settings, past, part(self._progress, activity, index * steps + step, count * steps))

        return scoring.score(fit, held, self.recipe.k, **options)

    def _fit(self, name: str, settings: Settings, dataset: Dataset, progress: Progress) -> Model:
        return models.fit(name, settings, self.recipe.prefilter(dataset), progress)

    def _resolved(self, settings: Settings) -> Settings:
        return models.configured(self.recipe.model, settings).model_dump(mode="json")

    def _once(self, name: str, compute: Callable[[], Any]) -> Any:
        if name not in self._memory:
            self._memory[name] = compute()
        return self._memory[name]


def _check(recipe: Recipe) -> None:
    """Refuse a wrong recipe before any time is spent on it."""
    metrics.check(recipe.metric)
    if recipe.grid and not recipe.tune:
        raise InvalidInput("a grid is a way to tune: leave it out, or turn tuning on")
    if both := recipe.grid.keys() & recipe.settings.keys():
        raise InvalidInput(f"{', '.join(sorted(both))} cannot be both fixed and in the grid")
    for settings in tuning.combinations(recipe.settings, recipe.grid):
        models.configured(recipe.model, settings)
