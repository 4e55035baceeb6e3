import numpy as np
import polars as pl
import pytest

from endcap.ranking import path
from endcap.ranking.customers import Customers
from endcap.ranking.placements import KINDS
from tests.freshness.conftest import DESK, MODELS, PHONE
from tests.freshness.test_feed import KETTLE
from tests.support import publish


def crowd(product, size=30, name="someone"):
    return [(f"{name}{number}", product) for number in range(size)]


def everyones_lists(shop, alias):
    return pl.concat(shop.published(alias).recommendations(None, 10))


@pytest.mark.parametrize("alias", MODELS)
def test_what_a_crowd_takes_trends_under_every_model(shop, alias):
    assert "p399" not in shop.page(alias, "trending")
    shop.take(*crowd("p399"))
    assert shop.page(alias, "trending")[0] == "p399"


def test_one_customer_or_returned_purchases_make_no_trend(shop):
    shop.take(*[("fan", "p399")] * 50, *crowd("p398"))
    shop.take(*crowd("p398"), type="return")
    assert not {"p398", "p399"} & set(shop.page("hybrid", "trending"))


def test_a_later_trend_replaces_an_earlier_one(shop):
    shop.take(*crowd("p399", 200))
    shop.take(*crowd("p398", 150))
    assert shop.page("trending")[:2] == ["p398", "p399"]


def test_each_cluster_of_contexts_has_its_own_trend(shop):
    shop.take(*crowd("p399", name="phone"), context=PHONE)
    shop.take(*crowd("p398", name="desk"), context=DESK)
    model = shop.published("context").model
    strangers = Customers.from_rows(model.head, [None, None], [{"device": "phone"}, {"device": "desk"}])
    firsts = path.recommend(model, strangers, 3).products[:, 0]
    assert model.head.encoding.products.names.gather(firsts).to_list() == ["p399", "p398"]


def test_live_neighbours_equal_those_of_a_retraining(shop):
    """With plain cosines and customers of few products, nothing is approximate."""
    shop.take(*crowd("p399", 5), *crowd("p398", 8), ("c1", "p399"), ("c2", "p398"), ("c2", "p7"))
    live = shop.published("knn").model.shapes["knn"].similarities.to_scipy(400).toarray()
    publish(shop.store, alias="again", model="knn", **MODELS["knn"])
    retrained = shop.published("again").trained.shapes["knn"].similarities.to_scipy(400).toarray()
    before = shop.published("knn").trained.shapes["knn"].similarities.to_scipy(400).toarray()
    assert np.abs(before - retrained).max() > 0.1
    assert np.abs(live - retrained).max() < 1e-4


def test_products_that_are_now_ordered_together_become_bought_together(shop):
    assert "p398" not in shop.page("hybrid", "bought-together", products=["p399"], n=3)
    baskets = (shop.events((f"s{n}", "p399"), (f"s{n}", "p398"), order_id=f"order{n}") for n in range(10))
    shop.store.lake.add_live_events(pl.concat(baskets))
    assert shop.page("hybrid", "bought-together", products=["p399"])[0] == "p398"


def test_the_rankers_traits_come_close_to_those_of_a_retraining(shop):
    shop.take(*((f"c{number}", f"p{399 - number % 5}") for number in range(100)))
    live, frozen = (each.head.ranker for each in (shop.published("hybrid").model, shop.published("hybrid").trained))
    publish(shop.store, alias="again", model="hybrid", **MODELS["hybrid"])
    retrained = shop.published("again").trained.head.ranker.traits.table
    errors = [np.abs(each.traits.table - retrained).mean() for each in (live, frozen)]
    assert errors[0] < errors[1] / 10


@pytest.mark.parametrize("alias", ["hybrid", "als", "popular"])
def test_a_hidden_product_appears_nowhere(shop, alias):
    shop.take(("c1", "p0"), type="view")
    shop.take(("c1", "p0"))
    pages = {kind: {"customer": "c1", "products": ["p10"], "n": 400, "exclude_owned": False} for kind in KINDS}
    assert all("p0" in shop.page(alias, kind, **ask) for kind, ask in pages.items())
    shop.set("p0", hidden=True)
    assert not any("p0" in shop.page(alias, kind, filter={"availability": "any"}, **ask) for kind, ask in pages.items())


@pytest.mark.parametrize("alias", ["hybrid", "als", "knn"])
def test_a_new_product_is_placed_by_its_text(shop, alias):
    shop.set("kettle", **KETTLE)
    assert sum(product.endswith("3") for product in shop.page(alias, "similar", products=["kettle"])) >= 8
    assert "kettle" in shop.page(alias, "similar", products=["p3"], n=100)
    assert "kettle" not in shop.page(alias, "similar", products=["p8"])


def test_a_new_product_joins_its_category(shop):
    shop.set("kettle", **KETTLE)
    model = shop.published("trending").model
    asking = Customers.from_rows(model.head, [None], [{"category": "Floor 0 > Aisle 3"}])
    assert (model.shapes["trending"].scores(asking.queries["trending"])[0] >= 2).sum() == 41


@pytest.mark.parametrize("alias", MODELS)
def test_new_products_get_one_place_in_a_list_at_most(shop, alias):
    before = everyones_lists(shop, alias)
    shop.set(*(f"kettle{number}" for number in range(20)), **KETTLE)
    shop.set("kettle0", available=False)
    after = everyones_lists(shop, alias)
    launched = after.filter(reason="new")
    assert set(launched["rank"]) == {10}
    assert len(launched) < 0.06 * len(after)
    assert set(launched["product_id"]) == {f"kettle{number}" for number in range(1, 20)}
    assert len(after) == len(before) == len(after.unique(["customer_id", "product_id"]))


def test_exposure_obeys_the_placement(shop):
    shop.set("kettle", **KETTLE)
    customer = everyones_lists(shop, "popular").filter(reason="new")["customer_id"][0]
    assert shop.page("popular", customer=customer)[9] == "kettle"
    long = shop.page("popular", customer=customer, n=1000)
    assert (long[9], long.count("kettle")) == ("kettle", 1)
    for placement in (
        {"explore": False},
        {"n": 3},
        {"filter": {"min_price": 5}},
        {"bury": [{"product_ids": ["kettle"]}]},
    ):
        assert "kettle" not in shop.page("popular", customer=customer, **placement)


def test_exposure_outlasts_a_retraining_and_ends_with_enough_takers(shop):
    shop.set("kettle", **KETTLE)
    shop.take(*crowd("kettle", 4))
    publish(shop.store, alias="popular", model="popular")
    assert set(everyones_lists(shop, "popular").filter(reason="new")["product_id"]) == {"kettle"}
    shop.take(*crowd("kettle", 6, "later"))
    assert everyones_lists(shop, "popular").filter(reason="new").is_empty()


def test_a_new_products_factors_follow_its_takers(shop, small_shop):
    """It is described as of aisle 3, but those who shop in aisle 8 take it."""
    shop.set("kettle", **KETTLE)
    fans = small_shop[0].filter(pl.col("product_id").str.ends_with("8")).group_by("customer_id").len()
    fans = fans.sort("len", "customer_id", descending=True)["customer_id"][:60].to_list()
    shop.take(*((customer, "kettle") for customer in fans[::2]))
    assert sum(product.endswith("8") for product in shop.page("als", "similar", products=["kettle"])) >= 7
    shown = everyones_lists(shop, "als").filter(product_id="kettle")["customer_id"]
    assert len(set(shown) & set(fans[1::2])) >= 15
    assert not set(shown) & set(fans[::2])


@pytest.mark.parametrize("alias", ["hybrid", "als"])
def test_an_event_on_a_new_product_counts_for_its_customer(shop, alias):
    shop.set("kettle", **KETTLE)
    shop.take(("stranger", "kettle"))
    listed = shop.page(alias, customer="stranger")
    assert "kettle" not in listed
    assert sum(product.endswith("3") for product in listed) >= 5
