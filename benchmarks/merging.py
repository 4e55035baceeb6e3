"""BPR over many blocks: Endcap's merge against adding the moves up, and against reweighting and averaging them.

    python -m benchmarks.merging FOLDER

FOLDER is laid out as docs/models.md says. The blocks run in this process, which gives the model that Spark would.
"""

import argparse
from pathlib import Path
from unittest import mock

import numpy as np
import polars as pl

from benchmarks import models_data
from benchmarks.shops import shop
from endcap import defaults, models
from endcap.compute import Array
from endcap.compute.blocks import Here
from endcap.data.dataset import Dataset
from endcap.data.holdout import Holdout, Slices
from endcap.errors import InvalidInput
from endcap.evaluation import scoring
from endcap.models import epochs
from endcap.models.bpr import Bpr


def summed(vectors: Array, asked: list[Array], copies: list[Array]) -> Array:
    result = vectors.copy()
    for rows, copy in zip(asked, copies, strict=True):
        result[rows] += copy - vectors[rows]
    return result


def averaged(vectors: Array, asked: list[Array], copies: list[Array]) -> Array:
    return vectors + (summed(vectors, asked, copies) - vectors) / np.float32(len(copies))


def ndcg(dataset: Dataset, merge=epochs.merged, **settings: float) -> str:
    held = Slices(lambda: dataset, Holdout(split="random", share=0.1, sample=8_000)).validation
    try:
        with mock.patch.object(epochs, "merged", merge), np.errstate(all="ignore"):
            scored = scoring.score(lambda _, past: models.fit("bpr", settings, past), held, 10, whole=False)
    except InvalidInput:
        return "diverged"
    return f"{scored.values('ndcg').mean():.4f}"


def compare(name: str, events: pl.LazyFrame, catalogue: pl.LazyFrame, *_: object) -> None:
    def cut(count: int) -> Dataset:
        return Dataset.of_parts(Here([events, *[events.clear()] * (count - 1)]), catalogue, defaults.WEIGHTS)

    print(f"{name}: one machine, three seeds:", *(ndcg(cut(1), seed=seed) for seed in range(3)), flush=True)
    for count in (4, 64):
        step = min(1, count * Bpr().positive_step)  # Walwyn (2016), 3.8.2
        dataset = cut(count)
        reweighted = ndcg(dataset, averaged, positive_step=step, negative_step=step)
        print(f"  {count:2} blocks: Endcap {ndcg(dataset)}  reweighted {reweighted}  summed {ndcg(dataset, summed)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    sources = {name: models_data.TIMED[name] for name in ("online-retail", "amazon-beauty")}
    sources["generated"] = lambda _: models_data.dataset_of(shop(20_000, 200, 200_000)[0])
    for name, read in sources.items():
        with mock.patch.object(Dataset, "of") as made:  # for the tables that it is made of
            read(folder)
        compare(name, *made.call_args.args)


if __name__ == "__main__":
    main()
