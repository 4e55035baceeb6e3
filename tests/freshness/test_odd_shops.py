import numpy as np
import polars as pl
import pytest

from endcap.data.events import as_events
from endcap.ranking import path
from endcap.ranking.customers import Customers
from endcap.ranking.eligible import Eligible
from endcap.ranking.version import Search
from endcap.training import gate
from endcap.v1.shard_pb2 import GetVectorsRequest
from endcap_model_server import wire
from tests.freshness.conftest import MODELS, Shop
from tests.freshness.test_feed import KETTLE
from tests.support import publish

LOGS = {
    "no times": lambda log: log.drop("timestamp"),
    "only guests": lambda log: log.drop("customer_id"),
    "one event": lambda log: log.head(1),
    "only views": lambda log: log.drop("order_id").with_columns(type=pl.lit("view")),
}


@pytest.mark.parametrize("log", LOGS)
@pytest.mark.parametrize("model", ["hybrid", "bpr"])
def test_a_shop_with_no_catalogue_takes_in_whatever_comes(store, small_shop, log, model):
    store.lake.import_events(as_events(LOGS[log](small_shop[0].head(1_500))))
    publish(store, model=model, **MODELS.get(model, {"iterations": 2}))
    follower = (shop := Shop(store)).follower("main")
    changes = [
        lambda: shop.take(("c1", "p1"), type="return"),
        lambda: shop.set("bare", price=0),
        lambda: shop.set("odd", title="<b>", description="", category=" > ", brand="", tags=[""], price=-1),
        lambda: shop.take(("c1", "bare"), ("c2", "bare"), ("c2", "odd"), context='{"a": [1]}', quantity=0),
        lambda: shop.take(*((None, product) for product in ("bare", "p1")), order_id="guest"),
    ]
    for change in changes:
        change()
        live = follower.step()
        assert gate.finite(live)
        assert np.isfinite(live.head.trending.overall).all()
    assert "bare" in shop.page("main", "trending", n=400)
    assert "odd" in shop.page("main", customer="c1", n=400)


@pytest.mark.parametrize("router_is_ahead", [True, False])
def test_a_router_and_a_shard_may_be_a_revision_apart(shop, router_is_ahead):
    before = shop.published("hybrid").model
    shop.set(*(f"kettle{number}" for number in range(50)), **KETTLE)
    shop.take(*((f"c{number}", f"kettle{number % 3}") for number in range(100)))
    after = shop.published("hybrid").model
    router, shard = (after, before) if router_is_ahead else (before, after)
    head = router.head
    known = next(shop.published("hybrid").customers(pl.Series(["c1"])))[1].histories
    histories = known.where(known.events["product"] < len(head.encoding.products))
    taken = np.unique(histories.events["product"])
    vectors = wire.vectors_response(GetVectorsRequest(products=taken.tobytes()), shard.shapes)
    customer = Customers.of(head, histories, wire.factors([vectors], head.sources, taken))
    trained_only = Customers.of(head, known.where(known.events["product"] < 400), before.shapes)
    assert customer.vectors["als"] == pytest.approx(trained_only.vectors["als"], abs=1e-4)
    eligible = Eligible(head.catalogue, histories.owned)
    request = wire.search_request("", Search(customer.stack, eligible, 100, head.depth))
    found = path.search(shard.shelf, *wire.search_of(request, shard.shelf, shard.head.catalogue))
    listed = path.rank(head, customer, [found], 100, eligible).products
    assert 0 <= listed.min() <= listed.max() < 400
