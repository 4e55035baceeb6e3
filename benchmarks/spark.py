"""ALS on Spark against MLlib's: the time from the lake to product vectors of equal NDCG, on the same master.

    python -m benchmarks.spark [--master local[2]] [--scale 1] [--iterations 3 10]

Both fit the same objective (MLlib scales λ by each row's count, which is `count_scaled`) on a generated shop, less its
newest 5% of events, on which both are scored. Endcap is given the fewest sweeps that come within 0.5% of MLlib's
NDCG. Each starts from Parquet files with text ids, in a session of its own whose start is not timed.
"""

import argparse
import multiprocessing
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache
from pathlib import Path
from time import perf_counter

import numpy as np
import polars as pl
import psutil

from benchmarks.shops import LARGE, shop
from endcap import defaults, models
from endcap.compute import Array, simd
from endcap.data.dataset import Dataset
from endcap.data.events import as_events
from endcap.data.holdout import Holdout, Slice
from endcap.data.products import SCHEMA
from endcap.evaluation import scoring
from endcap.models.als import diagonalise
from endcap.ranking.factors import Factors
from endcap.ranking.model import Model
from endcap.spark import properties
from endcap.spark.engine import Spark
from endcap.spark.session import session
from endcap.spark.settings import SparkSettings
from endcap.store.store import Store

SWEEPS = (1, 2, 3, 4, 5, 6, 8, 10, 14, 20)
QUIET = {"spark.ui.enabled": False, "spark.ui.showConsoleProgress": False, "spark.log.level": "ERROR"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--master", default="local[2]")
    parser.add_argument("--scale", type=float, default=1, help="Of the dissertation's size.")
    parser.add_argument("--factors", type=int, default=64)
    parser.add_argument("--iterations", type=int, nargs="+", default=[3, 10], help="MLlib's. Its default is 10.")
    parser.add_argument("--alpha", type=float, default=10)
    parser.add_argument("--regularization", type=float, default=0.1)
    options = parser.parse_args()
    settings = {name: getattr(options, name) for name in ("factors", "alpha", "regularization")} | {
        "count_scaled": True
    }

    log, _ = shop(*(int(size * options.scale) for size in LARGE))
    events = as_events(log).with_columns(import_id=pl.lit("file"))
    held = Slice.of(Dataset.of(events.lazy(), pl.LazyFrame(schema=SCHEMA), defaults.WEIGHTS), Holdout(), 0.05)
    with tempfile.TemporaryDirectory() as folder:
        store = Store(folder)
        store.lake.import_events(events.filter(pl.col("timestamp").dt.epoch("s") <= held.past.now).drop("import_id"))
        print(f"{held.past.event_count:,} events, {options.master}, {settings}", flush=True)

        @cache
        def reached(sweeps: int) -> float:  # one machine gives the same model, sooner
            vectors = models.fit("als", settings | {"iterations": sweeps}, held.past).shapes["als"].vectors
            return ndcg(held, settings, held.past.products.names, vectors)

        for iterations in options.iterations:
            theirs, *vectors = apart(mllib, folder, options, iterations)
            target = ndcg(held, settings, *vectors)
            print(row("MLlib", theirs, iterations, target), flush=True)
            sweeps = next((count for count in SWEEPS if reached(count) >= 0.995 * target), SWEEPS[-1])
            ours, *vectors = apart(endcap, folder, options.master, settings | {"iterations": sweeps})
            print(row("Endcap", ours, sweeps, ndcg(held, settings, *vectors)))
            print("Endcap takes {:.2f} of the time, and {:.2f} of the CPU".format(*ours / theirs), flush=True)


def clock() -> Array:
    """Seconds on the wall, and of the processor in this process and all that it has started."""
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return np.array([perf_counter(), sum(sum(each.cpu_times()[:4]) for each in family)])


def row(name: str, seconds: Array, sweeps: int, score: float) -> str:
    return f"{name:7}{seconds[0]:6.1f} s ({seconds[1]:5.0f} s of CPU)  {sweeps:2} sweeps  NDCG@10 {score:.4f}"


def apart(work, *arguments):
    """In a process of its own, since Java's options are fixed once it has started."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def endcap(folder: str, master: str, settings: dict) -> tuple[Array, pl.Series, Array]:
    store, usual = Store(folder), SparkSettings()
    with session(properties.of(master, usual, properties.Address()), store.work, usual.start_seconds) as cluster:
        start = clock()
        dataset = Spark(cluster, usual.block_events).dataset(store, store.lake.snapshot(), defaults.WEIGHTS)
        vectors = models.fit("als", settings, dataset).shapes["als"].vectors
        return clock() - start, dataset.products.names, vectors


def mllib(folder: str, options: argparse.Namespace, iterations: int) -> tuple[Array, pl.Series, Array]:
    """It takes only whole numbers as ids. The shop's are a letter and a number, so it is spared an index."""
    from pyspark.ml.recommendation import ALS
    from pyspark.sql import SparkSession, functions

    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable, OPENBLAS_NUM_THREADS="1")
    builder = SparkSession.builder.master(options.master).config("spark.driver.memory", "4g")
    with builder.config(map=QUIET).getOrCreate() as spark:
        start, blocks = clock(), 2 * spark.sparkContext.defaultParallelism
        log = spark.read.parquet(*map(str, Path(folder).glob("*/lake/events/*.parquet")))
        numbers = (functions.substring(f"{name}_id", 2, 9).cast("int").alias(name) for name in ("customer", "product"))
        pairs = log.select(*numbers).groupBy("customer", "product").count()
        als = ALS(userCol="customer", itemCol="product", ratingCol="count", implicitPrefs=True, seed=0)
        als.setRank(options.factors).setMaxIter(iterations).setNumBlocks(blocks)
        rows = als.setAlpha(options.alpha).setRegParam(options.regularization).fit(pairs).itemFactors.collect()
        seconds = clock() - start
    return seconds, pl.Series([f"p{row.id}" for row in rows]), np.array([row.features for row in rows], np.float32)


def ndcg(held: Slice, settings: dict, ids: pl.Series, vectors: Array) -> float:
    """With each customer solved exactly against these product vectors."""
    plain, factors = models.fit("als", settings | {"iterations": 1}, held.past), settings["factors"]
    placed = simd.padded(np.zeros((len(held.past.products), factors), np.float32))
    placed[held.past.products.find(ids), :factors] = vectors[:, :factors]
    source = plain.head.sources["als"]
    fold_in = type(source.fold_in)(**dict(source.fold_in) | {"spectrum": diagonalise(placed, factors).tolist()})
    head = replace(plain.head, sources={"als": source.model_copy(update={"fold_in": fold_in})})
    scored = scoring.score(lambda *_: Model(head, {"als": Factors.of(placed)}), held, 10, whole=False)
    return float(scored.values("ndcg").mean())


if __name__ == "__main__":
    main()
