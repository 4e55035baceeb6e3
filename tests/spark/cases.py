"""A lake with everything that makes reading it hard, and ways to compare what two engines made of it."""

import pickle

import numpy as np
import polars as pl
from pyspark import cloudpickle

from endcap import models
from endcap.compute.blocks import Here
from endcap.data.dataset import Dataset
from endcap.data.events import as_events
from endcap.ranking.customers import Customers
from endcap.store import counting
from endcap.training.engine import Engine
from tests.models.support import furnished_shop
from tests.support import filled

EXACT = ["als", "knn", "content", "trending", "popular", "random"]
EXACT += ["knn-pearson-order", "knn-likelihood-trending", "knn-cosine-sequence"]


class Apart(Here):
    """As on Spark, work that mentions a data set cannot be sent."""

    def __reduce__(self):
        raise pickle.PicklingError("a function that is mapped over blocks refers to blocks")

    def spread(self, values):
        return Apart(values)

    def map(self, work, *others):
        cloudpickle.dumps(work)
        return Apart(super().map(work, *others).collect())

    def exchange(self):
        return Apart(super().exchange().collect())


class InBlocks(Engine):
    name = "in blocks"

    def __init__(self, count):
        self.count = count

    def dataset(self, store, snapshot, weights):
        parts = counting.counted(Apart(store.lake.slices(snapshot, self.count)))
        return Dataset.of_parts(parts, store.lake.products(snapshot), weights)


def awkward(store):
    """With guests, visitors who sign in, orders that two customers share, returns, and live events that are repeats."""
    log, catalogue = furnished_shop()
    row = pl.int_range(pl.len())
    log = log.with_columns(
        customer_id=pl.when(row % 11 > 0).then("customer_id"),
        visitor_id=pl.when(row % 3 == 0).then(pl.format("v{}", "customer_id")),
        order_id=pl.when(row % 13 == 0).then(pl.format("shared{}", row // 52)).otherwise("order_id"),
        type=pl.when(row % 50 == 0).then(pl.lit("return")).otherwise(pl.lit("purchase")),
    )
    filled(store, log.head(20_000), catalogue)
    store.lake.add_live_events(as_events(log.tail(6_000).with_columns(customer_id=pl.col("customer_id").shift(-1))))
    return store


def scores(model, dataset):
    """Every source's score of every product, for some customers of a data set that is in this process."""
    queries = Customers.of(model.head, dataset.histories.take(np.arange(0, 800, 4)), model.shapes).queries
    return {name: shape.scores(queries[name]) for name, shape in model.shapes.items()}


def assert_agree(ours, theirs, dataset):
    """Among products that tie for a last place, rounding may pick another, so one score in a thousand may differ."""
    expected = scores(theirs, dataset)
    assert ours.head.sources.keys() == theirs.head.sources.keys()
    for name, found in scores(ours, dataset).items():
        assert expected[name].any()
        assert np.isclose(found, expected[name], rtol=0, atol=1e-4 * np.abs(expected[name]).max()).mean() > 0.999, name


def fitted(name, settings, dataset):
    return models.with_placements(models.fit(name, settings, dataset), dataset)
