"""What staying live is worth: `python -m benchmarks.replay DATA_FOLDER`. docs/freshness.md has the figures.

A model is trained once, and the last events are then written to its store in steps. Before each step, every customer
who is about to take something new gets a list from the code that serves.
"""

import argparse
import tempfile
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import models_data as data
from endcap import defaults
from endcap.data.events import as_events
from endcap.data.products import as_products
from endcap.evaluation import statistics
from endcap.ranking import path
from endcap.ranking.customers import Customers
from endcap.store.published import Published
from endcap.store.store import Store
from endcap.training.job import Job, Run
from endcap.training.recipe import Recipe

LOGS = {"deskdrop": data.deskdrop_log, "online-retail": data.online_retail_log}
K, PAIR = 10, ["customer_id", "product_id"]


class OwnEventsOnly(Published):
    """Customers are current, and the model is as it was trained."""

    model = Published.trained  # type: ignore[assignment]


def write(store: Store, log: pl.DataFrame) -> None:
    """A product that has a title enters the catalogue with its first event."""
    store.lake.import_events(as_events(log.drop("title", strict=False)))
    if "title" in log.columns:
        store.lake.update_products(as_products(log.select("product_id", "title")))
    store.lake.compact()


def train(store: Store, model: str, alias: str) -> None:
    Run(store, Job.new(store, Recipe(model=model, tune=False), alias)).publish()


def frozen_lists(published: Published, customers: pl.Series) -> pl.DataFrame:
    rows = {name: row for number in range(published.manifest.buckets) for name, row in published.bucket(number).items()}
    known = Customers.from_rows(published.trained.head, [rows.get(name) for name in customers])
    return path.recommend(published.trained, known, K).table(customers, known.head)


def ndcg(lists: pl.DataFrame, wanted: pl.DataFrame) -> pl.Series:
    """For each customer, in order of id."""
    gains = wanted.join(lists, on=PAIR, how="left").group_by("customer_id")
    ideal = (1 / (pl.int_range(pl.len().clip(upper_bound=K)) + 2).log(2)).sum()
    return gains.agg(ndcg=(1 / (pl.col("rank") + 1).log(2)).sum() / ideal).sort("customer_id")["ndcg"]


def turns(log: pl.DataFrame, options: argparse.Namespace) -> Iterator[pl.DataFrame]:
    """For each step, its customers and each arm's score for them."""
    stop = 1 - options.share * options.validation
    shares = np.linspace(stop - options.share, stop, options.steps + 1)
    cuts = log["timestamp"].gather((shares * (len(log) - 1)).astype(int)).unique().sort()
    with tempfile.TemporaryDirectory() as folder:
        write(store := Store(folder), log.filter(pl.col("timestamp") < cuts[0]))
        train(store, options.model, "main")
        manifest = store.promoted("main")
        for start, end in pairwise(cuts):
            step = log.filter(pl.col("timestamp").is_between(start, end, closed="left"))
            wanted = step.select(PAIR).unique().join(log.filter(pl.col("timestamp") < start), on=PAIR, how="anti")
            if len(customers := wanted["customer_id"].unique().sort()):
                arms = {"own events": OwnEventsOnly(store, manifest), "live": Published(store, manifest)}
                if options.retrain:
                    train(store, options.model, "again")
                    arms["retrained"] = Published(store, store.promoted("again"))
                lists = {"frozen": frozen_lists(arms["live"], customers)}
                lists |= {name: pl.concat(arm.recommendations(customers, K)) for name, arm in arms.items()}
                yield customers.to_frame().with_columns(**{name: ndcg(each, wanted) for name, each in lists.items()})
            write(store, step)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", nargs="+", choices=LOGS, default=list(LOGS))
    parser.add_argument("--model", default=defaults.MODEL)
    parser.add_argument("--steps", type=int, default=25)
    parser.add_argument("--share", type=float, default=defaults.HELD_BACK, help="of the events, to replay")
    parser.add_argument("--validation", action="store_true", help="replay the slice before the last one")
    parser.add_argument("--retrain", action="store_true", help="also train anew before every step")
    arguments = parser.parse_args()
    for name in arguments.sets:
        events = LOGS[name](arguments.folder).sort("timestamp", *PAIR)
        means = pl.concat(turns(events, arguments)).group_by("customer_id").mean().drop("customer_id")
        print(f"{name}: NDCG@{K} of {len(means):,} customers, and what live gains on each arm")
        for arm in means:
            gains = (means["live"] - arm).to_numpy()
            print(
                f"    {arm.name:12}{arm.mean():.4f}  {gains.mean():+.4f} ± {statistics.margin(gains):.4f}", flush=True
            )
