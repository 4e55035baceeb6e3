import numpy as np
import polars as pl
import pytest

from endcap import models
from tests.models.support import named_list
from tests.support import dataset_of

DAY, NOW = 86_400, 1_700_000_000


def sales(catalogue=None, **ages):
    """For each product, the age in days of each of its sales, which are to different customers."""
    rows = [(f"c{n}", product, NOW - int(age * DAY)) for product, each in ages.items() for n, age in enumerate(each)]
    return dataset_of(pl.DataFrame(rows, ["customer_id", "product_id", "timestamp"], orient="row"), catalogue)


def scores(dataset, **settings):
    return models.fit("trending", {"window_days": 1, **settings}, dataset).shapes["trending"].overall


def test_customers_in_the_window_count_in_full_and_earlier_ones_less():
    found = scores(sales(a=[0, 0.9], b=[3, 3, 3], c=[10], d=[100]), freshness=0)
    worth = np.cumsum([1 / 4096, 1 / 64, 1 / 8, 1])
    np.testing.assert_allclose(found, np.array([2 * worth[3], 3 * worth[2], worth[1], worth[0]]) / (2 * worth[3]), 1e-6)


def test_one_customers_repeats_make_no_trend():
    rows = [("fan", "a")] * 9 + [("x", "b"), ("y", "b")]
    shop = dataset_of([{"customer_id": c, "product_id": p, "timestamp": NOW} for c, p in rows])
    assert scores(shop, freshness=0).tolist() == [0.5, 1]


def test_recency_is_flat_for_the_offset_and_then_a_gaussian():
    ages = np.array([0, 2, 5, 8])
    catalogue = pl.DataFrame({"product_id": list("abcd"), "published_at": NOW - ages * DAY})
    found = scores(sales(catalogue, z=[0]), offset_days=2, scale_days=3, decay=0.3)[:4]
    variance = -(3**2) / (2 * np.log(0.3))
    np.testing.assert_allclose(found / found[0], np.exp(-((ages - 2).clip(min=0) ** 2) / (2 * variance)), 1e-5)


def test_an_update_adds_its_share_and_dates_still_to_come_add_nothing():
    old, later = NOW - 99 * DAY, NOW + 3_600
    dates = {"published_at": [NOW, old, NOW, later], "updated_at": [None, NOW, NOW, later]}
    found = scores(sales(pl.DataFrame({"product_id": list("abcd"), **dates}), z=[0]), update_share=0.25)[:4]
    np.testing.assert_allclose(found / found[0], [1, 0.25, 1.25, 0], atol=1e-6)


def test_without_a_date_a_product_is_as_new_as_its_first_event():
    found = scores(sales(a=[0, 0, 50], b=[0, 0]))
    assert found[1] > 2 * found[0]


@pytest.mark.parametrize("scale", [1 / 24, 7])
def test_the_default_window_follows_the_pace_of_the_data(scale):
    shop = sales(a=np.arange(1_000) * scale / 100)
    assert models.configured("trending", {}).window(shop) == pytest.approx(scale, rel=0.01)


@pytest.mark.parametrize(
    ("category", "expected"), [("Home", "bcad"), ("Home>Tea", "cabd"), ("Garden", "adbc"), ("Toys", "abcd")]
)
def test_a_named_category_comes_first_in_the_order_in_which_it_trends(category, expected):
    catalogue = pl.DataFrame({"product_id": list("abcd"), "category": ["Garden", "Home", "Home > Tea", "Garden"]})
    shop = sales(catalogue, a=[0] * 4, b=[0] * 3, c=[0] * 2, d=[0])
    assert named_list(models.fit("trending", {}, shop), shop, n=4, context={"category": category}) == list(expected)
