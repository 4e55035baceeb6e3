import numpy as np
import polars as pl
import pytest

from endcap import models
from endcap.errors import InvalidInput
from tests.models.support import named_list, similarities
from tests.support import dataset_of


def catalogue(**columns):
    """Products p0, p1 and so on, of which only p0 has been bought."""
    table = pl.DataFrame(columns).with_columns(product_id=pl.format("p{}", pl.int_range(pl.len())))
    return dataset_of([{"customer_id": "me", "product_id": "p0"}], table)


def alike(dataset, **settings):
    return similarities("content", dataset, popularity=0, **settings)


def test_similarity_is_the_cosine_of_tf_idf_vectors():
    shop = catalogue(title=["red mug", "red red pan", "blue mug", "lid"], brand=["Acme", None, None, " ACME"])
    twice = 1 + np.log(2)
    #                    red mug pan blue lid acme
    counts = np.array([[1, 1, 0, 0, 0, 3], [twice, 0, 1, 0, 0, 0], [0, 1, 0, 1, 0, 0], [0, 0, 0, 0, 1, 3]])
    vectors = counts * np.log(1 + 4 / (counts > 0).sum(axis=0))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    np.testing.assert_allclose(alike(shop, brand=3), vectors @ vectors.T - np.eye(4), atol=1e-6)


@pytest.mark.parametrize(
    "titles",
    [
        ["Running shoes", "Garden hose", "SHOE for a run"],
        ["红色跑步鞋", "不锈钢水壶", "蓝色跑步袜"],
        ["赤いコーヒーカップ", "木製の机", "青いコーヒーポット"],
        ["รองเท้าวิ่งสีแดง", "หม้อหุงข้าว", "รองเท้าหนัง"],
        ["Красная чашка", "Синий стол", "ЧАШКА большая"],
        ["حذاء أحمر", "طاولة خشب", "حذاء أزرق"],
        ["लाल किताब", "नीला कपड़ा", "पुरानी किताब"],
        ["ＵＳＢ cable", "Garden hose", "usb hub"],
    ],
)
def test_titles_in_any_script_find_a_product_that_nobody_has_bought(titles):
    shop = catalogue(title=titles)
    assert named_list(models.fit("content", {}, shop), shop, "me", 1) == ["p2"]


@pytest.mark.parametrize(
    ("field", "values"),
    [
        ("tags", ["Sale, tea", "coffee", "TEA"]),
        ("category", ["Home > Tea", "Garden > Tea", "Home>Coffee"]),
        ("price", [9.0, 40.0, 15.0]),
        ("title", ["<b>Caf&eacute;</b>", "<b>Rake</b>", "Café"]),
        ("description", ["<p>Holds tea</p>", "<p>Cuts grass</p>", "Brews tea"]),
    ],
)
def test_each_field_links_products_by_itself(field, values):
    assert (alike(catalogue(**{field: values}))[0] > 0).tolist() == [False, False, True]


def test_a_name_counts_beyond_its_words():
    shop = catalogue(description=["a talk by Ada Byron", "a talk by Byron Ada", "a talk by Ada Byron"])
    assert alike(shop, entity=0)[0, 1] == pytest.approx(1)
    assert alike(shop)[0, 1] < 0.9 < alike(shop)[0, 2]


def test_products_that_agree_about_a_name_are_closer():
    shop = catalogue(description=[f"We find Acme {word}." for word in ("wonderful", "terrible", "excellent")])
    neutral, rated = alike(shop, sentiment=0)[0], alike(shop)[0]
    assert neutral[1] == pytest.approx(neutral[2])
    assert rated[2] > 1.2 * rated[1]


def test_a_very_common_term_leads_only_to_its_strongest_products():
    shop = catalogue(title=["mug with blue lid", "mug in red", "mug", "mug tall"])
    assert (alike(shop, products_per_term=2)[0] > 0).tolist() == [False, False, True, True]


def test_an_unknown_language_is_refused_with_the_choices():
    with pytest.raises(InvalidInput, match="german"):
        models.configured("content", {"language": "klingon"})
