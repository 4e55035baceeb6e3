"""The figures of docs/hybrid.md: `python -m benchmarks.hybrid DATA_FOLDER EXPERIMENT`."""

import argparse
import os
import sys
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import models_data as data
from benchmarks.shops import LARGE, shop
from endcap import models
from endcap.compute import Array
from endcap.data.events import as_events
from endcap.data.holdout import Holdout, Slices
from endcap.data.products import as_products
from endcap.evaluation import scoring, statistics
from endcap.models.hybrid import Hybrid, blends, weighing
from endcap.models.hybrid.lessons import Lessons
from endcap.progress import silent
from endcap.store.store import Store
from endcap.training.recipe import Recipe
from endcap.training.study import Study

_SHOPPERS = 960_000  # of whom about 497,000 buy something


def replay(options: argparse.Namespace) -> None:
    """The test slice in `--steps` steps, refitting before each. `hybrid` is not tuned, and its rivals are."""
    for name in options.sets:
        slices = Slices(partial(data.TIMED[name], options.folder), Holdout(replay=options.steps))
        ours = _ndcg("hybrid", {"budget_seconds": options.budget}, slices)
        print(f"{name}: {ours.mean():.4f} ± {statistics.margin(ours):.4f}, {len(ours):,} customers", flush=True)
        for model in ("trending", "popular"):
            recipe = Recipe(model=model, holdout=slices.holdout, trials=options.trials)
            theirs = _ndcg(model, Study(recipe, partial(getattr, slices, "dataset"), {}).tune(), slices)
            print(f"    {model} {theirs.mean():.4f}, gain {_gain(ours - theirs)}", flush=True)


def sources(options: argparse.Namespace) -> None:
    """Learn from the windows before the validation slice, and score that: each blend, and each source's part."""
    for name in options.sets:
        slices = Slices(partial(data.TIMED[name], options.folder), Holdout())
        (split,), hybrid = slices.validation, Hybrid(budget_seconds=options.budget)
        now, lessons = hybrid.gather(split.past, silent)
        held, names = now.lessons(split, hybrid.candidates, 0), now.names

        ndcg = partial(_over_everyone, held, len(split.customers))
        print(f"{name}: {len(split.customers):,} customers")
        fitted = {each: blends.fit(each, lessons, names, None, 0, silent) for each in blends.NAMES}
        values = {each: ndcg(blend.scores(held.indptr, held.table)) for each, blend in fitted.items()}
        print("   ", ", ".join(f"{each} {value.mean():.4f}" for each, value in values.items()), flush=True)
        families = {source.partition("-")[0] for source in now.parts.sources}
        groups = {family: (f"source: {family}",) for family in sorted(families)}
        groups |= {"product traits": ("product", "distance"), "catalogue affinity": ("lift", "recent lift", "share")}
        for group, prefixes in groups.items():
            kept = [column for column, each in enumerate(names) if not each.startswith(prefixes)]
            weights = weighing.fit(replace(lessons, table=lessons.table[:, kept]), [names[column] for column in kept])
            raw = f"raw: {group}"
            alone = f"{ndcg(held.table[:, names.index(raw)]).mean():.4f}" if raw in names else "-"
            print(f"    {group}: alone {alone}, adds {_gain(values['sum'] - ndcg(held.table[:, kept] @ weights))}")


def scale(options: argparse.Namespace) -> None:
    """`endcap train` on a generated shop of 497,000 customers, 56,000 products and 3.4 million events."""
    with tempfile.TemporaryDirectory() as folder:
        (log, catalogue), lake = shop(_SHOPPERS, *LARGE[1:]), Store(folder).lake
        lake.import_events(as_events(log))
        lake.update_products(as_products(catalogue))
        start, command = time.perf_counter(), [sys.executable, "-m", "endcap", "train", "--data", folder]
        _, _, usage = os.wait4(os.posix_spawn(sys.executable, command, os.environ), 0)
        seconds, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
        print(f"{seconds:.0f} s, {cpu:.0f} s of CPU, {usage.ru_maxrss / 2**20:.2f} GiB")


def _ndcg(model: str, settings: dict[str, object], slices: Slices) -> Array:
    return scoring.score(lambda _, past: models.fit(model, settings, past), slices.test, 10, whole=False).values("ndcg")


def _over_everyone(held: Lessons, customers: int, scores: Array) -> Array:
    """Those with no lesson took nothing of their pool."""
    return np.pad(held.ndcg(scores), (0, customers - len(held)))


def _gain(gains: Array) -> str:
    return f"{gains.mean():+.4f} ± {statistics.margin(gains):.4f}"


if __name__ == "__main__":
    experiments = {"replay": replay, "sources": sources, "scale": scale}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("experiment", choices=experiments)
    parser.add_argument("--sets", nargs="+", choices=data.TIMED, default=list(data.TIMED))
    parser.add_argument("--steps", type=int, default=4)
    parser.add_argument("--trials", type=int, default=12)
    parser.add_argument("--budget", type=float)
    arguments = parser.parse_args()
    experiments[arguments.experiment](arguments)
