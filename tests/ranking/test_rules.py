from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from endcap.errors import InvalidInput
from endcap.ranking.placements import KINDS
from endcap.ranking.placing import Level
from endcap.runtime.settings import load
from tests.ranking.shop import ON_SALE, ROWS, Router, bought, ids

CATEGORIES = ["Floor 0", "floor 1", "Floor 0>Aisle 2", " Floor 1 > aisle 5 ", "Floor", "Aisle 2"]
some = lambda values: st.lists(st.sampled_from(values), min_size=1, max_size=4)  # noqa: E731
products = st.sampled_from([*ROWS, "unknown"])
LABELS = {
    "categories": some(CATEGORIES),
    "brands": some([f"Brand {n}" for n in range(8)]),
    "tags": some(["t0", "T1", "u2"]),
}
FIELDS = {
    **LABELS,
    **{f"excluded_{name}": values for name, values in LABELS.items()},
    "min_price": st.integers(0, 25),
    "max_price": st.integers(25, 50),
    "availability": st.sampled_from(["available", "unavailable", "any"]),
    "product_ids": st.lists(products, min_size=1, max_size=60),
    "excluded_product_ids": st.lists(products, min_size=1, max_size=60),
}
filters = st.lists(st.sampled_from(list(FIELDS)), max_size=2).flatmap(
    lambda names: st.fixed_dictionaries({name: FIELDS[name] for name in names})
)
rules = st.fixed_dictionaries(
    {"kind": st.sampled_from(KINDS), "filter": filters},
    optional={
        "exclude_owned": st.booleans(),
        "boost": st.lists(st.builds(lambda match, by: {**match, "by": by}, filters, st.floats(0.1, 50)), max_size=2),
        "bury": st.lists(filters, max_size=2),
        "pin": st.dictionaries(st.integers(1, 30), products, max_size=4),
        "max_per_category": st.integers(1, 4),
        "max_per_brand": st.integers(1, 4),
    },
)


def matches(row, wanted):
    """Worked out from the catalogue's rows alone."""
    path = lambda text: [level.strip().lower() for level in text.split(">")]  # noqa: E731
    having = {
        "categories": lambda value: row["category"] and path(row["category"])[: len(path(value))] == path(value),
        "brands": lambda value: row["brand"] == value,
        "tags": lambda value: value.lower() in row["tags"],
        "product_ids": lambda value: row["product_id"] == value,
    }
    checks = [any(map(having[name], wanted[name])) for name in having if name in wanted]
    checks += [not any(map(having[name], wanted.get(f"excluded_{name}", ()))) for name in having]
    if "min_price" in wanted or "max_price" in wanted:
        checks.append(row["price"] and wanted.get("min_price", 0) <= row["price"] <= wanted.get("max_price", 99))
    in_stock = row["available"] is not False
    checks.append({"available": in_stock, "unavailable": not in_stock, "any": True}[wanted.get("availability", "any")])
    return all(checks)


def eligible(placement, narrowing, customer, current):
    both = [placement["filter"], narrowing]
    if not any("availability" in each for each in both):
        both.append({"availability": "available"})
    found = {name for name, row in ROWS.items() if not row["hidden"] and all(matches(row, each) for each in both)}
    if placement.get("exclude_owned", placement["kind"] == "for-you"):
        found -= bought(customer)
    named = {"buy-again": bought(customer), "recently-viewed": set()}
    return found.intersection(named.get(placement["kind"], found)).difference(current)


@settings(max_examples=400)
@given(
    placement=rules,
    narrowing=filters,
    customer=st.sampled_from(["c1", "c2", "c7", "stranger"]),
    current=st.lists(products, min_size=1, max_size=2),
    n=st.sampled_from([1, 5, 12, 40, 300]),
    model=st.sampled_from(["hybrid", "als", "knn"]),
    up=st.sampled_from([None, (0, 1, 2), (1,), ()]),
    level=st.sampled_from(Level),
)
def test_every_page_has_n_products_whenever_n_are_eligible(
    placement, narrowing, customer, current, n, model, up, level
):
    router, left = Router(model, up, level, tried=placement), eligible(placement, narrowing, customer, current)
    token, offset = "", 0
    for _ in range(2):
        response = router.recommend(
            customer, n, placement="tried", product_ids=current, filter=narrowing, page_token=token
        )
        page = ids(response)
        assert len(page) == len(set(page)) == min(n, len(left))
        assert set(page) <= left
        pins = placement.get("pin", {})
        for position, product in pins.items():
            first = position == min(at for at in pins if pins[at] == product)
            if first and product in left and offset < position <= offset + len(page):
                assert page[position - offset - 1] == product
        assert_caps_hold_unless_nothing_else_is_left(placement, page, left)
        left, token, offset = left.difference(page), response.next_page_token, offset + n
        assert bool(token) == (len(page) == n)
        if not token:
            break


def assert_caps_hold_unless_nothing_else_is_left(placement, page, eligible):
    caps = {field: placement[f"max_per_{field}"] for field in ("category", "brand") if f"max_per_{field}" in placement}
    pinned = set(placement.get("pin", {}).values())

    def fits(product, others):
        row = ROWS[product]
        return all(not row[f] or sum(ROWS[other][f] == row[f] for other in others) < cap for f, cap in caps.items())

    if not all(fits(product, set(page) - {product}) for product in page if product not in pinned):
        assert not any(fits(product, page) for product in eligible.difference(page, pinned))


@settings(max_examples=60)
@given(rules, filters, st.sampled_from(["hybrid", "als"]))
def test_a_list_does_not_depend_on_the_number_of_shards(placement, narrowing, model):
    lists = [
        Router(model, up, tried=placement)
        .recommend("c1", placement="tried", product_ids="p5", filter=narrowing)
        .products
        for up in (None, (0, 1, 2))
    ]
    assert lists[0] == lists[1]


def test_a_boost_divides_a_position():
    plain = ids(Router().recommend("c1", 30))
    boosted = ids(Router(up5={"boost": [{"product_ids": [plain[19]], "by": 5}]}).recommend("c1", placement="up5"))
    assert boosted == [*plain[:3], plain[19], *plain[3:9]]


def test_the_buried_come_after_all_others_in_their_own_order():
    plain = ids(Router().recommend("c1", 1000))
    last = [product for product in plain if "t0" in ROWS[product]["tags"]]
    buried = ids(Router(low={"bury": [{"tags": ["t0"]}]}).recommend("c1", 1000, placement="low"))
    assert buried == [product for product in plain if product not in last] + last != plain


def test_a_cap_keeps_the_best_of_each_category():
    plain, seen = ids(Router().recommend("c1", 100)), Counter()
    expected = []
    for product in plain:
        seen[category := ROWS[product]["category"]] += 1
        expected += [product] * (not category or seen[category] <= 2)
    assert (
        ids(Router(varied={"max_per_category": 2}).recommend("c1", placement="varied")) == expected[:10] != plain[:10]
    )


def test_a_pin_says_so_and_gives_way_when_it_is_not_eligible():
    free = sorted(ON_SALE - bought("c1"))[-1]
    router = Router(**{"for-you": {"pin": {1: "p3", 2: free}}})  # p3 is hidden
    products = router.recommend("c1").products
    assert (products[1].product_id, products[1].reason) == (free, "featured")
    assert products[0] == Router().recommend("c1").products[0]


@pytest.mark.parametrize(
    ("written", "naming"),
    [
        ('[placements.home]\nkind = "best"', "placements.home.kind"),
        ("[placements.similar]\nboost = [{ brands = ['A'] }]", "placements.similar.boost.0.by"),
        ("[placements.similar]\nfilter = { brand = ['A'] }", "placements.similar.filter.brand is unknown"),
        ("[placements.similar]\nfilter = { min_price = 2, max_price = 1 }", "min_price is above max_price"),
        ("[placements.Home]", "placements.Home"),
    ],
)
def test_a_mistake_in_a_placement_is_named(tmp_path, written, naming):
    (tmp_path / "endcap.toml").write_text(written)
    with pytest.raises(InvalidInput, match=naming):
        load()
