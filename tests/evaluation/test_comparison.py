import pandas as pd
import polars as pl
import pytest
from scipy import stats

from endcap import notebook
from endcap.errors import InvalidInput
from endcap.evaluation import groups, metrics

EDGES = [0, 10, 30, 100, 300, 1000, float("inf")]


def by_model(comparison, metric):
    return comparison.customers.to_pandas().pivot(index="customer_id", columns="model", values=metric)


def test_groups_end_where_the_dissertations_do():
    names = groups.of(pl.Series([1, 10, 11, 30, 31, 100, 101, 300, 301, 1000, 1001])).to_list()
    assert names == [name for name in ["1–10", "11–30", "31–100", "101–300", "301–1000"] for _ in "ab"] + ["1001+"]


def test_a_customers_history_counts_distinct_products_before_the_test(comparison, small_shop):
    log = small_shop[0].to_pandas()
    past = log[log.timestamp < log.timestamp.sort_values().iloc[14_250]]
    histories = by_model(comparison, "history")["als"]
    assert histories.to_dict() == past.groupby("customer_id").product_id.nunique()[histories.index].to_dict()


def test_group_summaries_match_pandas(comparison):
    customers = comparison.customers.filter(model="als").to_pandas().set_index("customer_id")
    group = pd.cut(customers.history, EDGES, labels=groups.NAMES)
    pairs = comparison.pairs.filter(model="als").to_pandas()
    rows = comparison.by_group("auc").filter(pl.col("group") != "all", model="als").to_dicts()
    assert len(rows) == group.nunique() > 2
    for row in rows:
        values = customers.auc[group == row["group"]]
        theirs = pairs.auc[pairs.customer_id.isin(values.index)]
        expected = (len(values), len(theirs), values.mean(), values.quantile(0.98), theirs.mean())
        assert tuple(row[name] for name in ("customers", "pairs", "mean", "p98", "pair_mean")) == pytest.approx(
            expected
        )


def test_tests_pair_each_customer_with_themselves_overall_and_in_groups(comparison):
    auc, history = by_model(comparison, "auc"), by_model(comparison, "history")["als"]
    tests = (
        comparison.tests("auc").filter(model="als", other="best sellers").rows_by_key("group", named=True, unique=True)
    )
    for group, part in {"all": auc, "11–30": auc[history.between(11, 30)]}.items():
        gains = (part["als"] - part["best sellers"]).round(12)
        assert (tests[group]["gain"], tests[group]["p"]) == pytest.approx((gains.mean(), stats.wilcoxon(gains).pvalue))
        assert tests[group]["p_adjusted"] > tests[group]["p"]


def test_only_a_model_that_beats_every_other_leads(comparison, small_shop):
    twins = notebook.evaluate(*small_shop, models=["als", "twin=als"], settings={"factors": 12}, tune=False)
    assert comparison.leaders("auc")["all"] == "als"
    assert twins.leaders("auc") == {}


def test_the_verdict_is_about_the_best_model_whatever_their_order(comparison):
    assert [found.claim for found in comparison.verdict()] == [
        "als clearly beats best sellers",
        "als clearly beats poor",
    ]


def test_coverage_is_the_share_of_the_catalogue_in_any_list(comparison, small_shop):
    expected = comparison.lists.to_pandas().groupby("model").product_id.nunique() / len(small_shop[1])
    assert dict(comparison.summary.filter(metric="coverage")["model", "mean"].rows()) == expected.to_dict()


@pytest.mark.parametrize("replay", [1, 3])
def test_a_curve_passes_through_the_scores_at_each_length(small_shop, replay):
    short, long = (notebook.evaluate(*small_shop, models="popular", k=k, holdout={"replay": replay}) for k in (3, 40))
    for other in (short, long):
        scores = other.evaluation("popular").scores
        point = short.curves.filter(model="popular", n=other.k)["precision", "recall"].row(0)
        assert point == pytest.approx((scores.precision, scores.recall))


def test_a_replay_counts_each_customer_once(small_shop):
    replayed = notebook.evaluate(*small_shop, models="popular", holdout={"replay": 3, "share": 0.2})
    turns = replayed.entries["popular"].scored.turns.to_pandas()
    assert turns.customer_id.duplicated().any()
    assert by_model(replayed, "ndcg")["popular"].to_dict() == pytest.approx(
        turns.groupby("customer_id").ndcg.mean().to_dict()
    )
    assert replayed.steps.filter(model="popular")["ndcg"].to_list() == pytest.approx(
        turns.groupby("step").ndcg.mean().to_list()
    )


def test_a_new_metric_is_one_function_and_one_line(small_shop, monkeypatch):
    monkeypatch.setitem(metrics.AT_K, "hit_rate", lambda shown: shown.hit.any(axis=1).astype(float))
    found = notebook.evaluate(*small_shop, models=["als"], grid={"factors": [4]}, metric="hit_rate")
    mean = found.summary.filter(model="als", metric="hit_rate")["mean"].item()
    assert mean == pytest.approx((by_model(found, "recall")["als"] > 0).mean())
    assert "hit rate@10" in repr(found)


def test_an_unknown_metric_names_the_known_ones(comparison):
    with pytest.raises(InvalidInput, match="choose from ndcg"):
        comparison.by_group("accuracy")
