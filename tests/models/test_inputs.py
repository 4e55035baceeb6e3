"""What each model needs, and what it does without."""

import numpy as np
import polars as pl
import pytest

from endcap import models
from endcap.compute.blocks import Here
from endcap.data.dataset import Dataset
from endcap.data.details import Details
from endcap.data.notes import Notes
from endcap.errors import NotReady
from tests.models.support import VARIANTS, furnished_shop, lists_of
from tests.support import dataset_of


@pytest.mark.parametrize(
    ("name", "settings", "missing", "message"),
    [
        ("content", {}, "catalogue", "endcap import products"),
        ("taxonomy", {}, "catalogue", "category, brand or price"),
        ("trending", {}, "timestamp", "timestamp column"),
        ("context", {}, "timestamp", "timestamp column"),
        ("context", {}, "context", "context column"),
        ("knn", {"basket": "order"}, "order_id", "order_id column"),
        ("knn", {"basket": "sequence"}, "timestamp", "timestamp column"),
        ("knn", {"trendiness": 1}, "timestamp", "timestamp column"),
    ],
)
def test_a_model_says_which_input_it_lacks(name, settings, missing, message):
    log, catalogue = furnished_shop()
    dataset = dataset_of(log.head(50).drop(missing, strict=False), None if missing == "catalogue" else catalogue)
    with pytest.raises(NotReady, match=message):
        models.fit(name, settings, dataset)


@pytest.mark.parametrize("name", ["als", "bpr", "knn", "popular", "random"])
def test_pairs_alone_are_enough_and_nothing_else_is_read(name):
    pairs = dataset_of(furnished_shop()[0].head(500).select("customer_id", "product_id"))
    unreadable = Details(pl.LazyFrame(), pairs.products)
    dataset = Dataset(pairs.encoding, unreadable, pairs.blocks, Here([Notes(pl.LazyFrame())]))
    assert (lists_of(models.fit(name, {}, dataset), dataset, np.arange(5), 10) >= 0).all()


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_shop_where_everything_came_back_still_gets_lists(variant):
    log, catalogue = furnished_shop()
    bought = log.drop_nulls("context").head(20).with_columns(type=pl.lit("purchase"))
    looked = bought.head(1).with_columns(type=pl.lit("view"), product_id=pl.lit("p399"))
    dataset = dataset_of(pl.concat([bought, bought.with_columns(type=pl.lit("return")), looked]), catalogue)
    assert (lists_of(models.fit(*VARIANTS[variant], dataset), dataset, np.arange(2), 10) >= 0).all()


def test_random_spreads_its_lists_over_the_whole_catalogue(dataset):
    lists = lists_of(models.fit("random", {}, dataset), dataset, np.arange(len(dataset.customers)), 20)
    shown = np.bincount(lists.ravel(), minlength=len(dataset.products))
    assert 0 < shown.min() <= shown.max() < 2.5 * shown.mean()
