"""A small shop with a varied catalogue, answered as the router answers, with no server."""

from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl

from benchmarks.shops import shop
from endcap import models
from endcap.data.products import as_products
from endcap.ranking import path
from endcap.ranking.customers import Customers
from endcap.ranking.local import Local
from endcap.ranking.placing import Level
from endcap.ranking.shelf import Shelf
from endcap.runtime.answers import Answers
from endcap.runtime.offline import Offline
from endcap.runtime.settings import Settings
from endcap.runtime.splitter import Splitter
from tests.support import dataset_of

LOG, _PLAIN = shop(customers=300, products=200, events=6_000)
_NUMBER = pl.int_range(pl.len())
CATALOGUE = as_products(
    _PLAIN.with_columns(
        tags=pl.concat_list(pl.format("t{}", _NUMBER % 3), pl.format("u{}", _NUMBER % 5)),
        available=pl.when(_NUMBER % 4 > 0).then(_NUMBER % 9 > 0),
        hidden=_NUMBER % 17 == 3,
        brand=pl.when(_NUMBER % 11 > 0).then("brand"),
        category=pl.when(_NUMBER % 13 > 0).then("category"),
        price=pl.when(_NUMBER % 19 > 0).then("price"),
    )
)
ROWS = {row["product_id"]: row for row in CATALOGUE.to_dicts()}
ON_SALE = {name for name, row in ROWS.items() if not row["hidden"] and row["available"] is not False}


class Sliced(Local):
    """Searches as three shards do, of which only `up` answer."""

    def __init__(self, model, look_up, up):
        super().__init__("v", model, look_up)
        self._slices = [Shelf(model.slice(model.head.encoding.products.shard(index, 3))) for index in up]

    async def search(self, search):
        return [path.search(shelf, *search) for shelf in self._slices]


@cache
def version(name, up=None):
    dataset = dataset_of(LOG, CATALOGUE)
    settings = {"blend": "fixed"} if name == "hybrid" else {}
    model = models.with_placements(models.fit(name, settings, dataset), dataset)
    catalogue = model.head.catalogue.updated(np.arange(len(ROWS)), dataset.details.catalogue)
    model = replace(model, head=replace(model.head, catalogue=catalogue))

    def look_up(customer_id, visitor_id):
        return Customers.of(model.head, dataset.histories.take(dataset.customers.indexes([customer_id])), model.shapes)

    return Local("v", model, look_up) if up is None else Sliced(model, look_up, up)


class Router(Offline):
    def __init__(self, model="hybrid", up=None, level=Level.FULL, **placements):
        self._splitter = Splitter(Settings(placements=placements).placements)
        self._version, self._level = version(model, up), level

    def _answers(self):
        return Answers(self._splitter, lambda alias: self._version, self._level)


def bought(customer):
    return set(LOG.filter(customer_id=customer)["product_id"])


def ids(response):
    return [product.product_id for product in response.products]
