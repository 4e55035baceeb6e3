import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from endcap import limits
from endcap.errors import InvalidInput, NotFound
from endcap.models import repurchase
from endcap.ranking import paging
from endcap.ranking.placing import Level
from endcap.v1.recommender_pb2 import LEVEL_FULL, LEVEL_SIMPLE, LEVEL_TRENDING
from tests.ranking.shop import ON_SALE, ROWS, Router, bought, ids
from tests.support import dataset_of

DAY = 86_400
MODELS = pytest.mark.parametrize("model", ["hybrid", "als", "knn"])


def aisle(product):
    return int(product[1:]) % 7


@MODELS
@pytest.mark.parametrize("placement", ["similar", "bought-together", "for-you"])
def test_current_products_lead_to_their_own_aisle_with_no_customer(model, placement):
    response = Router(model).recommend(n=6, placement=placement, product_ids=["p12", "nothing", "p19"])
    assert sum(aisle(product) == aisle("p12") for product in ids(response)) >= 5
    assert not {"p12", "p19"} & set(ids(response))
    assert (response.missing_ids, response.fallback, response.placement) == (["nothing"], False, placement)


@MODELS
def test_similar_products_are_the_same_for_every_customer(model):
    one, other = (Router(model).recommend(who, placement="similar", product_ids="p12") for who in ("c1", "c2"))
    assert one.products == other.products


@MODELS
def test_only_unknown_current_products_give_a_labelled_fallback(model):
    response = Router(model).recommend(placement="similar", product_ids="nothing")
    assert (len(response.products), response.fallback) == (10, True)


def test_buy_again_follows_each_customers_own_rhythm():
    """Everyone buys three products, each at a steady period of their own."""
    random, rows, due = np.random.default_rng(0), [], {}
    for customer in range(200):
        nexts = {}
        for product, period in zip(random.choice(30, 3, replace=False), random.integers(25, 70, 3), strict=True):
            days = np.arange(random.integers(period), 500, period)
            rows += [(f"c{customer}", f"p{product}", 1_600_000_000 + int(day) * DAY) for day in days[days < 400]]
            nexts[f"p{product}"] = days[days >= 400][0]
        due[f"c{customer}"] = min(nexts, key=nexts.get)
    dataset = dataset_of(pl.DataFrame(rows, ["customer_id", "product_id", "timestamp"], orient="row"))
    scores, right = repurchase.fit(dataset).scores(dataset.histories), 0
    for row, customer in enumerate(dataset.customers.names):
        own = scores.take(np.array([row]))
        right += dataset.products.names[int(own.columns[own.values.argmax()])] == due[customer]
    assert right > 0.7 * len(due)  # chance is a third


def test_each_level_names_itself():
    lists = {level: Router(level=level).recommend("c1") for level in Level}
    assert [each.level for each in lists.values()] == [LEVEL_FULL, LEVEL_SIMPLE, LEVEL_TRENDING]
    assert [each.fallback for each in lists.values()] == [False, False, True]
    assert len(set(ids(lists[Level.FULL])) & set(ids(lists[Level.SIMPLE]))) >= 4
    trending = ids(Router().recommend(n=200, placement="trending"))
    assert ids(lists[Level.TRENDING]) == [product for product in trending if product not in bought("c1")][:10]
    assert Router(level=Level.TRENDING).recommend("c1", placement="buy-again").level == LEVEL_FULL


def test_the_lists_of_a_page_are_labelled_and_share_no_product():
    lists = Router().page(
        "similar", "bought-together", {"placement": "trending", "n": 3}, "for-you", product_ids="p12", customer_id="c1"
    )
    assert [(each.placement, len(each.products)) for each in lists] == [
        ("similar", 10),
        ("bought-together", 10),
        ("trending", 3),
        ("for-you", 10),
    ]
    assert len({product for each in lists for product in ids(each)}) == 33
    assert len({each.attribution_token for each in lists}) == 4
    assert lists[0].products == Router().recommend(placement="similar", product_ids="p12").products


def test_pages_go_on_where_the_one_before_ended():
    router, token, paged = Router("als"), "", []
    while token or not paged:
        response = router.recommend("c1", 40, page_token=token)
        paged, token = paged + ids(response), response.next_page_token
    assert paged == ids(router.recommend("c1", 1000))


@given(st.text(max_size=40), st.integers(0, 40))
def test_a_damaged_page_token_is_refused(noise, at):
    token = paging.token(np.arange(3))
    if (damaged := token[:at] + noise + token[at + 1 :]) and damaged[:37] != token[:37]:
        with pytest.raises(InvalidInput, match="page_token"):
            paging.shown(damaged)


def test_paging_ends_at_its_limit():
    deepest = np.arange(limits.PAGED_PRODUCTS - 1)
    assert np.array_equal(paging.shown(paging.token(deepest)), deepest)
    assert paging.token(np.arange(limits.PAGED_PRODUCTS)) == ""


@MODELS
@pytest.mark.parametrize("up", [None, (0, 1, 2)])
def test_scores_and_reranking_agree_with_the_list(model, up):
    router = Router(model, up)
    listed = router.recommend("c1").products
    scored = router.score([("c1", each.product_id) for each in listed] + [("c2", "nothing")])
    assert [pair.score for pair in scored.pairs[:10]] == pytest.approx([each.score for each in listed], abs=1e-5)
    assert (scored.pairs[10].HasField("score"), scored.missing_ids) == (False, ["nothing"])
    order = [each.product_id for each in listed]
    assert ids(router.rerank(order[::-1], customer_id="c1")) == order


@MODELS
def test_a_stranger_is_scored_as_they_are_recommended_to(model):
    listed = Router(model).recommend("stranger").products
    scored = Router(model).score(("stranger", each.product_id) for each in listed).pairs
    assert [pair.score for pair in scored] == pytest.approx([each.score for each in listed])


def test_reranking_keeps_the_callers_order_among_equals():
    given = sorted(ON_SALE, reverse=True)
    listed = Router("knn").rerank(given, product_ids="p1").products
    unrelated = [each.product_id for each in listed if each.score == 0]
    assert 1 < len(unrelated) < len(listed)
    assert unrelated == sorted(unrelated, reverse=True)


def test_reranking_for_buy_again_puts_what_is_due_before_what_was_never_bought():
    due, never = ids(Router().recommend("c1", n=200, placement="buy-again")), min(ON_SALE - bought("c1"))
    assert ids(Router().rerank([never, *due[::-1]], customer_id="c1", placement="buy-again")) == [*due, never]


def test_reranking_keeps_what_is_owned_or_unknown_and_drops_what_is_not_on_sale():
    owned, (first, second) = min(bought("c1") & ON_SALE), sorted(ON_SALE - bought("c1"))[:2]
    given = ["new", first, "p3", owned, "p9", second, first]  # p3 is hidden and p9 unavailable
    response = Router().rerank(given, customer_id="c1")
    assert (set(ids(response)[:3]), ids(response)[3:], response.missing_ids) == (
        {owned, first, second},
        ["new"],
        ["new"],
    )
    unchanged = Router().rerank(given, customer_id="stranger")
    assert (ids(unchanged), unchanged.fallback) == ([first, owned, second, "new"], True)
    assert ids(Router().rerank(given, filter={"availability": "unavailable"})) == ["p9"]
    assert ids(Router(up=()).rerank(given, customer_id="c1")) == ids(unchanged)


def test_an_explanation_has_sources_features_and_rules():
    third = Router().recommend("c1").products[2]
    router = Router(home={"boost": [{"product_ids": [third.product_id], "by": 4}], "bury": [{"tags": ["none"]}]})
    explained = router.explain(third.product_id, customer_id="c1", placement="home")
    assert (explained.position, explained.rules) == (1, ["boost[0] divides its position by 4"])
    assert explained.score == pytest.approx(third.score)
    sources = {each.source: each for each in explained.sources}
    assert sources["knn"].because_of in bought("c1")
    assert explained.features["raw: als"] == sources["als"].score
    assert explained.features["product: price"] == pytest.approx(np.log(ROWS[third.product_id]["price"]))


def test_an_explanation_says_why_a_product_is_left_out():
    def rules(product, **fields):
        explained = Router(similar={"exclude_owned": True}).explain(product, customer_id="c1", **fields)
        assert explained.position == 0
        return explained.rules

    assert "left out: it is hidden" in rules("p3")
    assert "left out: it is unavailable" in rules("p9")
    owned, other = sorted(bought("c1") & ON_SALE)[:2]
    assert rules(owned) == rules(owned, placement="similar", product_ids=other) == ["left out: the customer has it"]
    assert rules(min(ON_SALE - bought("c1")), filter={"tags": "none"}) == ["left out: it fails the request's filter"]
    with pytest.raises(NotFound, match="nothing"):
        rules("nothing")


@pytest.mark.parametrize(
    ("call", "naming"),
    [
        (lambda router: router.recommend(n=1001), "n must be"),
        (lambda router: router.recommend(n=2**40), "n is a small"),
        (lambda router: router.recommend(17), "ids are text"),
        (lambda router: router.recommend(product_ids=["p"] * 1001), "product_ids must have"),
        (lambda router: router.recommend(product_ids="p" * 257), "product_ids is longer"),
        (lambda router: router.recommend(filter={"tags": ["t"] * 1001}), "filter: tags"),
        (
            lambda router: router.recommend(filter={"excluded_product_ids": ["p"] * 10_001}),
            "filter: excluded_product_ids",
        ),
        (lambda router: router.recommend(filter={"min_price": float("nan")}), "filter: min_price"),
        (lambda router: router.recommend(filter={"min_price": 5, "max_price": 1}), "^filter: min_price is above"),
        (lambda router: router.recommend(filter={"availability": 9}), "filter: availability"),
        (lambda router: router.recommend(filter={"availability": "yes"}), "availability is"),
        (lambda router: router.recommend(filter={"colour": "red"}), "no 'colour', only: categories"),
        (lambda router: router.page(*["trending"] * 21), "lists must have"),
        (lambda router: router.rerank([]), "candidate_ids must have"),
        (lambda router: router.rerank(["p1"] * 1001), "candidate_ids must have"),
        (lambda router: router.score([("c1", "p1")] * 1001), "pairs must have"),
        (lambda router: list(router.stream(["c1", 2])), "ids are text"),
    ],
)
def test_a_request_past_a_limit_names_its_field(call, naming):
    with pytest.raises(InvalidInput, match=naming):
        call(Router("knn"))
