"""Search for the settings that do best on the validation slice.

A search depends on nothing but what its trials found, so it resumes by replaying the trials that it had finished.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import Any

from pydantic import BaseModel

from endcap import models
from endcap.data.dataset import Dataset

Settings = dict[str, Any]


class Trial(BaseModel, frozen=True):
    settings: Settings
    spread: dict[str, float]
    """Of the metric over customers, as `statistics.spread` gives it."""
    seconds: float

    @property
    def score(self) -> float:
        return self.spread["mean"]


Attempt = Callable[[int, Settings], Trial]
"""Tries the settings of the trial with this number, from 0."""


def combinations(fixed: Mapping[str, Any], grid: Mapping[str, Sequence[Any]]) -> list[Settings]:
    return [{**fixed, **dict(zip(grid, values, strict=True))} for values in product(*grid.values())]


def adaptive(
    name: str, fixed: Mapping[str, Any], dataset: Dataset, attempt: Attempt, trials: int, seconds: float | None = None
) -> list[Trial]:
    """Try the defaults, then seeded suggestions, until there have been `trials` or they have taken `seconds`.

    The `fixed` settings are left alone. If there are no others to search, nothing is tried.
    """
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(seed=0, n_startup_trials=max(2, trials // 3))
    study = optuna.create_study(direction="maximize", sampler=sampler)
    tried: list[Trial] = []
    for number in range(1, trials):
        question = study.ask()
        models.ALGORITHMS[name].suggest(question, dataset)
        if question.params.keys() <= fixed.keys():
            break
        tried = tried or [attempt(0, dict(fixed))]
        if seconds is not None and sum(trial.seconds for trial in tried) >= seconds:
            break
        tried.append(attempt(number, {**question.params, **fixed}))
        study.tell(question, tried[-1].score)
    return tried
