"""A shop that has every input that any model needs, and ways to read a model."""

from functools import cache

import numpy as np
import polars as pl

from benchmarks.shops import shop
from endcap import models
from endcap.ranking import path
from endcap.ranking.customers import Customers
from endcap.ranking.eligible import Eligible
from endcap.store import layout

VARIANTS = {name: (name, {}) for name in models.ALGORITHMS} | {
    "hybrid": ("hybrid", {"budget_seconds": 2, "blend": "both", "trees": 20}),
    "knn-pearson-order": ("knn", {"similarity": "pearson", "basket": "order", "shrinkage": 5}),
    "knn-likelihood-trending": ("knn", {"similarity": "log-likelihood", "trendiness": 0.3, "half_life_days": 300}),
    "knn-cosine-sequence": ("knn", {"similarity": "cosine", "basket": "sequence", "history_half_life_days": 200}),
}
CONTEXTS = [{}, {"device": "d0", "region": "r0"}, {"region": "r1"}, {"category": "Floor 0"}, {"device": "unheard of"}]


@cache
def furnished_shop():
    log, catalogue = shop(customers=900, products=400, events=24_000)
    number = pl.col("customer_id").str.slice(1).cast(pl.Int32)
    context = pl.struct(device=pl.format("d{}", number % 2), region=pl.format("r{}", number % 3))
    return log.with_columns(context=pl.when(number % 10 > 0).then(context.struct.json_encode())), catalogue


def same_model(ours, theirs):
    files = [layout.head_files(model.head) | layout.shape_files(model.shapes) for model in (ours, theirs)]
    return files[0] == files[1]


def lists_of(model, dataset, rows, n):
    return path.recommend(model, Customers.of(model.head, dataset.histories.take(rows), model.shapes), n).products


def named_list(model, dataset, customer="a stranger", n=3, context=None):
    histories = dataset.histories.take(dataset.customers.find(pl.Series([customer])))
    lists = path.recommend(model, Customers.of(model.head, histories, model.shapes, [context or {}]), n)
    return dataset.products.names.gather(lists.products[0]).to_list()


def similarities(name, dataset, **settings):
    """A model of neighbours as a dense matrix."""
    shape = models.fit(name, settings, dataset).shapes[name]
    return shape.similarities.to_scipy(len(dataset.products)).toarray().astype(np.float64)


def unowned(customers):
    return Eligible(customers.head.catalogue, customers.histories.owned)
