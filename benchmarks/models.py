"""The figures of docs/models.md: `python -m benchmarks.models DATA_FOLDER EXPERIMENT`.

Settings are always chosen on a validation slice, and each test slice is then scored once.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import optuna

from benchmarks import models_data as data
from benchmarks import models_peers as peers
from endcap import defaults, models
from endcap.compute import Array, sparse
from endcap.compute.blocks import Here
from endcap.data.dataset import Dataset
from endcap.data.holdout import Holdout, Slice, Slices
from endcap.data.splits import Split, Truth
from endcap.evaluation import metrics, scoring, statistics
from endcap.ranking import path
from endcap.ranking.customers import Customers
from endcap.ranking.model import Model
from endcap.training.recipe import Recipe
from endcap.training.study import Study

Settings = dict[str, Any]
_REPLAY = Holdout(share=0.1, replay=20)


def against_implicit(options: argparse.Namespace) -> None:
    """Both sides get the same slices, the same sampler and the same number of trials."""
    for name in options.sets:
        if name == "gowalla":
            (validation, test), metric, k = _gowalla(options.folder), "recall", 20
        else:
            slices, metric, k = Slices(partial(data.TIMED[name], options.folder), Holdout()), "ndcg", 10
            (validation,), (test,) = slices.validation, slices.test
        for model in options.models:
            sides = [
                (partial(_lists, model), partial(models.ALGORITHMS[model].suggest, dataset=validation.past)),
                (partial(peers.lists, model), partial(peers.suggest, model)),
            ]
            chosen = [_tuned(*side, validation, metric, k, options.trials) for side in sides]
            values = [
                _values(lists(best, test, k), test, metric) for (lists, _), best in zip(sides, chosen, strict=True)
            ]
            _report(f"{name} {metrics.label(metric, k)}, {model} against implicit", *values, chosen)


def published(options: argparse.Namespace) -> None:
    """Gowalla's published split, with the best of a few settings."""
    validation, test = _gowalla(options.folder)
    light = {f"{side}_regularization": 0.005 for side in ("customer", "positive", "negative")}
    candidates: dict[str, list[Settings]] = {
        "knn": [{"similarity": similarity} for similarity in ("bm25", "cosine", "log-likelihood")],
        "bpr": [{}, light | {"iterations": 100, "draws": 16}],
    }
    for name, choices in candidates.items():
        recalls = [_values(_lists(name, choice, validation, 20), validation, "recall").mean() for choice in choices]
        best = choices[np.argmax(recalls)]
        lists = _lists(name, best, test, 20)
        recall, ndcg = (_values(lists, test, metric).mean() for metric in ("recall", "ndcg"))
        print(f"{name}: recall@20 {recall:.4f}, NDCG@20 {ndcg:.4f}, {len(lists):,} customers\n    {best}", flush=True)


def trendiness(options: argparse.Namespace) -> None:
    """Log-likelihood kNN on Deskdrop, with and without the boost."""
    dataset = data.deskdrop(options.folder)
    plain: dict[str, list[Any]] = {"neighbours": [10, 30, 200]}
    boosted = plain | {"trendiness": [0.5, 1, 2]}
    for holdout in (Holdout(), _REPLAY):
        fixed = {"similarity": "log-likelihood"}
        recipes = [Recipe(model="knn", settings=fixed, grid=grid, holdout=holdout) for grid in (boosted, plain)]
        _compare(f"deskdrop in {holdout.replay} steps, with trendiness against without", dataset, recipes)


def context(options: argparse.Namespace) -> None:
    """`context` on Deskdrop, on top of the settings that are best for `trending`."""
    dataset = data.deskdrop(options.folder)
    for holdout in (Holdout(), _REPLAY):
        tuned = Study(Recipe(model="trending", trials=options.trials, holdout=holdout), lambda: dataset, {}).tune()
        grid: dict[str, list[Any]] = {"clusters": [4, 12], "regularization": [3, 100]}
        recipes = [
            Recipe(model="context", settings=tuned, grid=grid, holdout=holdout),
            Recipe(model="trending", settings=tuned, tune=False, holdout=holdout),
        ]
        _compare(f"deskdrop in {holdout.replay} steps, context against trending", dataset, recipes)


def cold_start(options: argparse.Namespace) -> None:
    """Withhold every event of a tenth of Amazon Beauty's products, and rank only those, with default settings."""
    dataset = data.amazon_beauty(options.folder)
    cold = np.flatnonzero(np.random.default_rng(0).random(len(dataset.products)) < 0.1).astype(np.int32)
    withheld = np.isin(dataset.histories.events["product"], cold)
    past, truth = dataset.where(Here([~withheld])), dataset.histories.where(withheld).strengths()
    taken = past.histories.strengths().lengths
    rows = np.flatnonzero((truth.lengths > 0) & (taken > 0))
    ids = past.customers.names.gather(rows)
    split = Split(past, ids, Here([Truth(ids, truth.take(rows))]), np.zeros(len(dataset.products)), len(taken))

    def values(name: str) -> Array:
        model = models.fit(name, {}, past)
        customers = Customers.of(model.head, past.histories.take(rows), model.shapes)
        lists = path.recommend(Model(model.head, model.slice(cold)), customers, 10)
        return _values(lists.products, split, "ndcg")

    for name in ("taxonomy", "content"):
        _report(f"{len(cold):,} withheld products, {name} against random", values(name), values("random"), "defaults")


def speed(options: argparse.Namespace) -> None:
    """The best of three fits on Gowalla, with settings that make both sides do the same work."""
    dataset = data.gowalla(options.folder).past
    counts, bpr = peers.matrix(dataset), {"factors": 64, "iterations": 20}
    cases: list[tuple[str, Settings, Settings]] = [
        ("bpr", bpr | {"draws": 1}, bpr),
        ("knn", {"similarity": "cosine", "neighbours": 200}, {"K": 200}),
    ]
    for name, our_settings, their_settings in cases:
        fits = partial(models.fit, name, our_settings, dataset), partial(peers.fitted, name, counts, **their_settings)
        ours, theirs = np.min([[_seconds(fit) for fit in fits] for _ in range(3)], axis=0)
        print(f"{name}: {ours:.2f} s against implicit's {theirs:.2f} s, {theirs / ours:.1f} times as fast", flush=True)


def _gowalla(folder: Path) -> tuple[Split, Split]:
    """A random tenth of the published training set, to validate on, and the published test set."""
    test = data.gowalla(folder)
    (validation,) = Slice.of(test.past, Holdout(split="random", sample=4_000), 0.1)
    return validation, test


def _lists(name: str, settings: Settings, split: Split, k: int) -> Array:
    model = models.fit(name, settings, split.past)
    customers = Customers.of(model.head, split.gathered().histories, model.shapes)
    return path.recommend(model, customers, k).products


def _values(lists: Array, split: Split, metric: str) -> Array:
    truth = split.gathered().truth
    wanted = sparse.row_of_each(truth.indptr) << 32 | truth.columns
    hit = np.isin(np.arange(len(lists))[:, None] << 32 | lists, wanted)
    return metrics.AT_K[metric](metrics.Shown(lists, hit, truth.lengths, split.takers, split.population))


def _tuned(
    lists: Callable[[Settings, Split, int], Array],
    suggest: Callable[[optuna.Trial], None],
    validation: Split,
    metric: str,
    k: int,
    trials: int,
) -> Settings:
    """The best of the defaults and `trials` − 1 suggestions."""

    def objective(trial: optuna.Trial) -> float:
        if trial.number:
            suggest(trial)
        return float(_values(lists(trial.params, validation, k), validation, metric).mean())

    sampler = optuna.samplers.TPESampler(seed=0, n_startup_trials=max(2, trials // 3))
    study = optuna.create_study(direction="maximize", sampler=sampler)
    study.optimize(objective, trials)
    return study.best_params


def _compare(title: str, dataset: Dataset, recipes: list[Recipe]) -> None:
    studies = [Study(recipe, lambda: dataset, {}) for recipe in recipes]
    scored: list[scoring.Scored] = [study.score() for study in studies]
    _report(title, scored[0].values("ndcg"), scored[1].values("ndcg"), studies[0].tune())


def _report(title: str, ours: Array, theirs: Array, settings: object) -> None:
    gain = statistics.difference(ours, theirs)
    print(
        f"{title}: {ours.mean():.4f} against {theirs.mean():.4f} ({gain['gain'] / theirs.mean():+.0%}), difference"
        f" {gain['low']:+.4f} to {gain['high']:+.4f}, {len(ours):,} customers\n    {settings}",
        flush=True,
    )


def _seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


if __name__ == "__main__":
    experiments = {
        "peers": against_implicit,
        "published": published,
        "trendiness": trendiness,
        "context": context,
        "cold-start": cold_start,
        "speed": speed,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("experiment", choices=experiments)
    parser.add_argument("--sets", nargs="+", choices=[*data.TIMED, "gowalla"], default=[*data.TIMED, "gowalla"])
    parser.add_argument("--models", nargs="+", choices=["als", "bpr", "knn"], default=["als", "bpr", "knn"])
    parser.add_argument("--trials", type=int, default=defaults.TRIALS)
    arguments = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    experiments[arguments.experiment](arguments)
