import shutil
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from endcap.data.events import as_events
from endcap.data.products import as_products
from endcap.freshness.changes import Changes
from endcap.freshness.refreshing import Live
from endcap.ranking import local, placing
from endcap.ranking.placements import Placement
from endcap.store.published import Published
from endcap.store.store import Store
from tests.support import filled, publish

MODELS = {
    "hybrid": {"blend": "fixed"},
    "als": {"factors": 16},
    "knn": {"similarity": "cosine", "size_discount": 0, "shrinkage": 0, "neighbours": 400},
    "context": {"clusters": 2, "windows": 2},
    "trending": {},
    "popular": {},
}
PHONE, DESK = '{"device": "phone"}', '{"device": "desk"}'


class Shop:
    """A store with every model published under its name, and events that come a minute apart after the training."""

    def __init__(self, store):
        self.store, self.time = store, datetime(2024, 1, 1, tzinfo=UTC)

    def events(self, *pairs, **fields):
        rows = []
        for customer, product in pairs:
            self.time += timedelta(minutes=1)
            rows.append({"customer_id": customer, "product_id": product, "timestamp": self.time, **fields})
        return as_events(pl.DataFrame(rows))

    def take(self, *pairs, **fields):
        self.store.lake.add_live_events(self.events(*pairs, **fields))

    def set(self, *product_ids, import_id=None, **fields):
        rows = [{"product_id": product_id, **fields} for product_id in product_ids]
        self.store.lake.update_products(as_products(pl.DataFrame(rows)), import_id)

    def published(self, alias):
        return Published(self.store, self.store.promoted(alias))

    def page(self, alias, kind="for-you", customer="", products=(), n=10, **placement):
        version = self.published(alias).version()
        ask = placing.Ask(Placement(kind=kind, **placement), n, current=version.head.encoding.products.known(products))
        plan = local.at_once(placing.plan(version, local.at_once(version.customer(customer, "", fold=True)), ask))
        return version.head.encoding.products.names.gather(
            local.at_once(placing.page(version, plan, ask)).products
        ).to_list()

    def follower(self, alias, **options):
        return Follower(self.store, self.published(alias), **options)


class Follower:
    """What the parameter server and a node do between them."""

    def __init__(self, store, published, recording=False):
        self.store, self.feed, self.live = store, published.feed(recording=recording), Live.of(published.trained)

    def step(self, learn=True):
        self.feed.read(self.store.lake.snapshot())
        self.feed.count()
        if learn:
            self.feed.learn()
        self.changes = Changes.unpacked(self.feed.changes(self.live.revision, pairs=learn).packed())
        self.live = self.live.refreshed(self.changes)
        return self.live.model


@pytest.fixture(scope="session")
def trained_folder(tmp_path_factory, small_shop):
    log, catalogue = small_shop
    device = pl.when(pl.col("customer_id").str.contains("[02468]$")).then(pl.lit(PHONE)).otherwise(pl.lit(DESK))
    store = filled(Store(str(tmp_path_factory.mktemp("trained"))), log.with_columns(context=device), catalogue)
    for name, settings in MODELS.items():
        publish(store, alias=name, model=name, **settings)
    return store.url


@pytest.fixture
def shop(trained_folder, tmp_path):
    return Shop(Store(str(shutil.copytree(trained_folder, tmp_path / "store"))))
