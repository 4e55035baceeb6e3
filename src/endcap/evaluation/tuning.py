"""Search for the settings that do best on a validation split."""

from collections.abc import Callable, Mapping
from typing import Any

from endcap import models
from endcap.data.dataset import Dataset

Settings = dict[str, Any]


def search(
    name: str, fixed: Mapping[str, Any], dataset: Dataset, trials: int, score: Callable[[int, Settings], float]
) -> Settings:
    """The best of the defaults and `trials` − 1 seeded suggestions, leaving the `fixed` settings alone.

    `score` gets the trial's number and settings. The same scores always lead to the same suggestions, so a
    search resumes by replaying the scores that it had.
    """
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(seed=0, n_startup_trials=max(2, trials // 3))
    study = optuna.create_study(direction="maximize", sampler=sampler)
    tried: list[tuple[float, Settings]] = []
    for number in range(1, trials):
        trial = study.ask()
        models.ALGORITHMS[name].suggest(trial, dataset)
        if trial.params.keys() <= fixed.keys():
            break
        settings = {**trial.params, **fixed}
        tried.append((score(number - 1, settings), settings))
        study.tell(trial, tried[-1][0])
    if tried:
        tried.insert(0, (score(trials - 1, dict(fixed)), dict(fixed)))
    return max(tried, key=lambda entry: entry[0], default=(0, dict(fixed)))[1]
