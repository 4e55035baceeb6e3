"""Every metric, through the ranking path, against trec_eval, scikit-learn and SciPy. Most scores are tied."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
import pytrec_eval
from scipy.stats import entropy
from sklearn.metrics import roc_auc_score

from endcap import models
from endcap.errors import InvalidInput
from endcap.evaluation import metrics, scoring
from endcap.ranking.priors import Priors
from tests.evaluation.cases import START, log_of
from tests.support import dataset_of, split_of


@pytest.fixture(scope="module", params=[(0, 1), (1, 3), (2, 5), (3, 10), (4, 40)], ids=str)
def case(request):
    """Repeats, customers with more and with fewer than k products to foresee, and a k beyond the catalogue."""
    seed, k = request.param
    random = np.random.default_rng(seed)
    names = [f"p{n:02}" for n in range(30)]
    past, future = (
        [(f"c{c}", names[p], day) for c in range(40) for p in random.integers(30, size=random.integers(1, 12))]
        for day in (0, 1)
    )
    dataset = dataset_of(log_of(*past, *future), pl.DataFrame({"product_id": names}))
    later = dataset.histories.events["time"] > START.timestamp()
    values = random.integers(-2, 4, size=30).astype(float)
    model = replace(models.fit("popular", {}, dataset), shapes={"popular": Priors.of(values)})
    scored = scoring.score(lambda *_: model, [split_of(dataset, later)], k)
    had = {c: {p for customer, p, _ in past if customer == c} for c, *_ in past}
    sold = set.union(*had.values())
    truth = {c: new for c in had if (new := {p for customer, p, _ in future if customer == c} & sold - had[c])}
    ranking = {c: {p: value for p, value in zip(names, values, strict=True) if p not in had[c]} for c in truth}
    ours = {row["customer_id"]: row for row in scored.customers.to_dicts()}
    assert ours.keys() == truth.keys()
    return SimpleNamespace(k=k, scored=scored, ours=ours, had=had, truth=truth, ranking=ranking)


def trec(case, measure):
    """trec_eval breaks a tie for the larger id and Endcap for the smaller, so the ids are turned round."""
    relevant = {c: {f"d{99 - int(p[1:])}": 1 for p in products} for c, products in case.truth.items()}
    run = {c: {f"d{99 - int(p[1:])}": value for p, value in scores.items()} for c, scores in case.ranking.items()}
    found = pytrec_eval.RelevanceEvaluator(relevant, {measure}).evaluate(run)
    return {customer: values[measure.replace(".", "_")] for customer, values in found.items()}


def assert_agrees(case, metric, expected):
    assert {customer: row[metric] for customer, row in case.ours.items()} == pytest.approx(expected)


@pytest.mark.parametrize(("metric", "measure"), [("ndcg", "ndcg_cut"), ("precision", "P"), ("recall", "recall")])
def test_list_metrics_agree_with_trec_eval(case, metric, measure):
    assert_agrees(case, metric, trec(case, f"{measure}.{case.k}"))


def test_map_is_trec_evals_over_the_hits_that_fit_in_a_list(case):
    share = {c: min(case.k, len(products)) / len(products) for c, products in case.truth.items()}
    assert_agrees(case, "map", {c: value / share[c] for c, value in trec(case, f"map_cut.{case.k}").items()})


def test_reciprocal_ranks_agree_with_trec_eval(case):
    whole, found = trec(case, "recip_rank"), trec(case, f"success.{case.k}")
    assert_agrees(case, "mrr_all", whole)
    assert_agrees(case, "mrr", {customer: whole[customer] * found[customer] for customer in whole})


def test_auc_agrees_with_scikit_learn(case):
    expected = {c: roc_auc_score([p in case.truth[c] for p in s], list(s.values())) for c, s in case.ranking.items()}
    assert_agrees(case, "auc", expected)


def test_each_pairs_auc_agrees_with_scikit_learn(case):
    assert len(case.scored.pairs) == sum(map(len, case.truth.values()))
    for customer, product, auc in case.scored.pairs["customer_id", "product_id", "auc"].rows()[:40]:
        others = [value for p, value in case.ranking[customer].items() if p not in case.truth[customer]]
        assert auc == pytest.approx(roc_auc_score([1] + [0] * len(others), [case.ranking[customer][product], *others]))


def test_novelty_agrees_with_scipys_relative_entropy(case):
    def surprise(product):
        takers = max(1, sum(product in products for products in case.had.values()))
        return entropy([1, 0], [takers, len(case.had) - takers], base=len(case.had))

    lists = {c: sorted(scores, key=lambda p: -scores[p])[: case.k] for c, scores in case.ranking.items()}
    assert_agrees(case, "novelty", {c: np.mean([surprise(p) for p in listed]) for c, listed in lists.items()})


def test_every_metric_stays_within_zero_and_one(case):
    values = case.scored.customers[[*metrics.AT_K, *metrics.WHOLE]].to_numpy()
    assert ((values >= 0) & (values <= 1)).all()


def test_a_model_of_several_sources_has_list_metrics_only(dataset):
    later = dataset.histories.events["time"] > dataset.now - 30 * 86_400
    one = models.fit("popular", {}, split_of(dataset, later).past)
    head = replace(one.head, sources=dict.fromkeys("ab", one.head.sources["popular"]))
    two = replace(one, head=head, shapes=dict.fromkeys("ab", one.shapes["popular"]))
    ours, theirs = (scoring.score(lambda *_, m=m: m, [split_of(dataset, later)], 10) for m in (two, one))
    result = scoring.evaluation(ours, theirs, 10)
    assert (result.scores.auc, result.scores.ndcg) == (None, result.best_sellers.ndcg)
    assert result.best_sellers.auc > 0.5
    with pytest.raises(InvalidInput, match="every product"):
        ours.values("auc")
