"""ALS on Spark against MLlib's: the time from the lake to product vectors of equal NDCG, on the same master.

    python -m benchmarks.spark [--master local[2]] [--scale 1]

Both fit the same objective (MLlib scales λ by each row's count, which is `count_scaled`) on a generated shop, less its
newest 5% of events, on which both are scored. Endcap is given the fewest sweeps that reach MLlib's NDCG. Each starts
from Parquet files with text ids, in a session of its own whose start is not timed.
"""

import argparse
import multiprocessing
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from time import perf_counter

import numpy as np
import polars as pl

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

MOST_SWEEPS = 30
QUIET = {"spark.ui.enabled": False, "spark.ui.showConsoleProgress": False, "spark.log.level": "ERROR"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--master", default="local[2]")
    parser.add_argument("--scale", type=float, default=1, help="Of the dissertation's size.")
    parser.add_argument("--factors", type=int, default=64)
    parser.add_argument("--iterations", type=int, default=10, help="MLlib's, which has this default.")
    parser.add_argument("--alpha", type=float, default=10)
    parser.add_argument("--regularization", type=float, default=1)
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
        theirs, *vectors = apart(mllib, folder, options)
        target = ndcg(held, settings, *vectors)
        print(f"MLlib   {theirs:6.1f} s  {options.iterations:2} sweeps  NDCG@10 {target:.4f}", flush=True)
        for sweeps in range(1, MOST_SWEEPS + 1):  # one machine gives the same model, sooner
            model = models.fit("als", settings | {"iterations": sweeps}, held.past)
            if ndcg(held, settings, model.head.encoding.products.names, model.shapes["als"].vectors) >= target:
                break
        ours, *vectors = apart(endcap, folder, options.master, settings | {"iterations": sweeps})
        print(f"Endcap  {ours:6.1f} s  {sweeps:2} sweeps  NDCG@10 {ndcg(held, settings, *vectors):.4f}")
        print(f"Endcap takes {ours / theirs:.2f} of MLlib's time")


def apart(work, *arguments):
    """In a process of its own, since Java's options are fixed once it has started."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def endcap(folder: str, master: str, settings: dict) -> tuple[float, pl.Series, Array]:
    store, usual = Store(folder), SparkSettings()
    with session(properties.of(master, usual, properties.Address()), store.work, usual.start_seconds) as cluster:
        start = perf_counter()
        dataset = Spark(cluster, usual.block_events).dataset(store, store.lake.snapshot(), defaults.WEIGHTS)
        vectors = models.fit("als", settings, dataset).shapes["als"].vectors
        return perf_counter() - start, dataset.products.names, vectors


def mllib(folder: str, options: argparse.Namespace) -> tuple[float, pl.Series, Array]:
    """It takes only whole numbers as ids. The shop's are a letter and a number, so it is spared an index."""
    from pyspark.ml.recommendation import ALS
    from pyspark.sql import SparkSession, functions

    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable, OPENBLAS_NUM_THREADS="1")
    builder = SparkSession.builder.master(options.master).config("spark.driver.memory", "4g")
    with builder.config(map=QUIET).getOrCreate() as spark:
        start, blocks = perf_counter(), 2 * spark.sparkContext.defaultParallelism
        log = spark.read.parquet(*map(str, Path(folder).glob("*/lake/events/*.parquet")))
        numbers = (functions.substring(f"{name}_id", 2, 9).cast("int").alias(name) for name in ("customer", "product"))
        pairs = log.select(*numbers).groupBy("customer", "product").count()
        als = ALS(userCol="customer", itemCol="product", ratingCol="count", implicitPrefs=True, seed=0)
        als.setRank(options.factors).setMaxIter(options.iterations).setNumBlocks(blocks)
        rows = als.setAlpha(options.alpha).setRegParam(options.regularization).fit(pairs).itemFactors.collect()
        seconds = perf_counter() - start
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
