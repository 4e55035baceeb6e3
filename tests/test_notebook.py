import pandas as pd
import polars as pl
import pytest

from endcap import notebook
from endcap.errors import InvalidInput
from tests.evaluation.cases import TABLE_3_4

SALES = pl.DataFrame({"customer_id": [1, 2, 3, 1, 2, 3, 4], "product_id": list("aaabbcc")}).vstack(
    pl.DataFrame({"customer_id": [5, 5, 4], "product_id": list("abd")})
)


@pytest.mark.parametrize("kind", [pl.DataFrame, pd.DataFrame])
def test_lists_come_in_the_kind_of_frame_that_went_in(kind):
    lists = notebook.fit(kind(SALES.to_dict(as_series=False)), model="popular").recommend([3, "nobody"], n=2)
    assert isinstance(lists, kind)
    rows = list(zip(lists["customer_id"], lists["rank"], lists["product_id"], strict=True))
    assert rows == [("3", 1, "b"), ("3", 2, "d"), ("nobody", 1, "a"), ("nobody", 2, "b")]


def test_with_no_customers_named_everyone_gets_a_list():
    assert notebook.fit(SALES, model="popular").recommend(n=1)["product_id"].to_list() == list("ccbac")


def test_weights_are_by_event_type_in_any_case():
    log = SALES.with_columns(type=pl.when(product_id="a").then(pl.lit("Sample")))
    first = (notebook.fit(log, model="popular", weights={"Sample": w}).recommend("x", 1)["product_id"] for w in (1, 0))
    assert [lists.item() for lists in first] == ["a", "b"]


def test_what_a_prefilter_leaves_out_is_still_not_recommended_again(small_shop):
    fitted = notebook.fit(*small_shop, model="popular", tune=False, prefilter={"since": "2023-12-01"})
    assert fitted.recommend().join(small_shop[0], ["customer_id", "product_id"]).is_empty()
    recent = small_shop[0].filter(pl.col("timestamp").dt.month() == 12)
    counts = recent.group_by("product_id").agg(pl.n_unique("customer_id"))["customer_id"]
    assert fitted.recommend("nobody", 3)["score"].to_list() == counts.sort(descending=True).head(3).to_list()


def test_fit_reports_what_evaluate_measures(small_shop):
    fitted = notebook.fit(*small_shop, model="als", trials=2, factors=12)
    compared = notebook.evaluate(*small_shop, models="als", trials=2, settings={"factors": 12})
    assert (fitted.settings, fitted.evaluation) == (compared.entries["als"].settings, compared.evaluation("als"))
    assert fitted.evaluation.gain > fitted.evaluation.margin


def test_each_customers_auc_is_the_mean_of_their_pairs(small_shop):
    compared = notebook.evaluate(small_shop[0].to_pandas(), models="popular")
    means = compared.pairs.to_pandas().groupby(["model", "customer_id"]).auc.mean().to_dict()
    assert {row[:2]: row[2] for row in compared.customers["model", "customer_id", "auc"].rows()} == pytest.approx(means)


def test_augment_adds_columns_to_a_pandas_frame():
    assert notebook.augment(pd.DataFrame(TABLE_3_4)).share_earlier[3] == 0.5


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: notebook.fit("orders.csv"), "DataFrame"),
        (lambda: notebook.fit(SALES, model="als", factor=3), "factor is unknown"),
        (lambda: notebook.fit(SALES, weights={"view": -1}), "weights.view"),
        (lambda: notebook.fit(SALES, prefilter={"after": "2020-01-01"}), "prefilter.after is unknown"),
        (lambda: notebook.fit(SALES, model="popular").recommend(n=0), "n must be"),
        (lambda: notebook.evaluate(SALES, split="random"), "split is unknown"),
        (lambda: notebook.evaluate(SALES, model="als"), "takes `models`"),
        (lambda: notebook.evaluate(SALES, models=[]), "at least one"),
        (lambda: notebook.evaluate(SALES, models="als", grid={"factors": []}), "grid.factors"),
    ],
)
def test_bad_input_is_named(call, words):
    with pytest.raises(InvalidInput, match=words):
        call()


def test_a_frame_without_customers_is_refused_instead_of_read_as_guests():
    with pytest.raises(InvalidInput, match="named customer_id"):
        notebook.fit(SALES.rename({"customer_id": "user_id"}).with_columns(order_id=1))


def test_a_context_reaches_the_model(small_shop):
    recommender = notebook.fit(*small_shop, model="trending", tune=False)
    listed = recommender.recommend("nobody", context={"category": "Floor 0 > Aisle 3"})["product_id"]
    assert {int(product[1:]) % 10 for product in listed} == {3}
