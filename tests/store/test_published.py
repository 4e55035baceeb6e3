import numpy as np
import polars as pl

from endcap.ranking.customers import Customers
from endcap.store import buckets
from endcap.store.published import Published
from tests.support import events, publish


def lists(store, customers=None, n=10):
    tables = Published(store, store.promoted("main")).recommendations(customers and pl.Series(customers), n)
    return pl.concat(tables).sort("customer_id", "rank")


def test_lists_match_an_exact_float_search(shop_store, dataset):
    publish(shop_store)
    model = Published(shop_store, shop_store.promoted("main")).model
    queries = Customers.of(model.head, dataset.histories, model.shapes).queries["als"]
    scores = queries.astype(float) @ model.shapes["als"].vectors.T
    scores[dataset.histories.owners, dataset.histories.events["product"]] = -np.inf
    exact = dataset.products.names.gather(np.argsort(-scores)[:, :10].ravel())
    assert (lists(shop_store)["product_id"] == exact).mean() >= 0.999


def test_the_number_of_buckets_changes_no_list(shop_store, monkeypatch):
    publish(shop_store)
    whole = lists(shop_store)
    monkeypatch.setattr(buckets, "_EVENTS_PER_BUCKET", 2_000)
    publish(shop_store)
    assert shop_store.promoted("main").buckets == 8
    assert lists(shop_store).equals(whole)
    assert lists(shop_store, ["c9", "c3", "c9"]).equals(whole.filter(pl.col("customer_id").is_in(["c3", "c9"])))


def test_events_after_the_training_count(shop_store):
    publish(shop_store)
    before = lists(shop_store)
    top = before.filter(customer_id="c1")["product_id"][0]
    shop_store.lake.import_events(events(*({"customer_id": c, "product_id": top} for c in ("c1", "newcomer"))))
    after, changed = lists(shop_store), pl.col("customer_id").is_in(["c1", "newcomer"])
    assert after.filter(~changed).equals(before.filter(~changed))
    assert len(after.filter(changed, pl.col("product_id") != top, pl.col("reason") != "best seller")) == 20
