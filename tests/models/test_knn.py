import numpy as np
import pytest
from scipy.stats import chi2_contingency
from sklearn.metrics.pairwise import cosine_similarity

from endcap import models
from tests.models.support import named_list, similarities
from tests.support import dataset_of

DAY, START = 86_400, 1_700_000_000
PLAIN = {"size_discount": 0, "shrinkage": 0}
BOUGHT = (np.random.default_rng(0).random((70, 45)) < np.linspace(0.05, 0.5, 45)).astype(float)
SHARED = BOUGHT.T @ BOUGHT


@pytest.fixture(scope="module")
def baskets():
    return dataset_of([{"customer_id": f"c{c:02}", "product_id": f"p{p:02}"} for c, p in np.argwhere(BOUGHT)])


def log(*rows):
    names = ("customer_id", "product_id", "timestamp", "order_id", "type")
    return dataset_of([dict(zip(names, (c, p, START + day * DAY, *rest), strict=False)) for c, p, day, *rest in rows])


def check(found, expected):
    np.testing.assert_allclose(found, expected.clip(min=0) * (1 - np.eye(len(found))), rtol=1e-3, atol=1e-5)


def test_cosine_is_scikit_learns(baskets):
    check(similarities("knn", baskets, similarity="cosine", **PLAIN), cosine_similarity(BOUGHT.T))


def test_pearson_is_the_correlation_shrunk_by_its_support(baskets):
    found = similarities("knn", baskets, similarity="pearson", size_discount=0, shrinkage=7)
    check(found, np.corrcoef(BOUGHT.T) * SHARED / (SHARED + 7))


def test_log_likelihood_is_the_g_test_of_pairs_that_meet_more_than_by_chance(baskets):
    def g(a, b):
        table = [[(x * y).sum() for y in (b, 1 - b)] for x in (a, 1 - a)]
        return chi2_contingency(table, correction=False, lambda_="log-likelihood").statistic

    expected = np.array([[g(a, b) for b in BOUGHT.T] for a in BOUGHT.T[:6]]) * (np.corrcoef(BOUGHT.T)[:6] > 0)
    found = similarities("knn", baskets, similarity="log-likelihood", **PLAIN)[:6]
    np.testing.assert_allclose(found, expected * (1 - np.eye(6, 45)), rtol=1e-3, atol=1e-4)


def test_bm25_multiplies_saturated_weights(baskets):
    lengths = BOUGHT.sum(axis=0)
    weights = BOUGHT * 2.2 / (1 + 1.2 * (0.25 + 0.75 * lengths / lengths.mean()))
    weights *= np.log(1 + 45 / BOUGHT.sum(axis=1, keepdims=True))
    check(similarities("knn", baskets, **PLAIN), weights.T @ weights / (weights[BOUGHT > 0] ** 2).mean())


def test_full_asymmetry_gives_the_share_of_the_neighbours_customers(baskets):
    check(similarities("knn", baskets, similarity="cosine", asymmetry=1, **PLAIN), SHARED / BOUGHT.sum(axis=0))


def test_large_baskets_count_less(baskets):
    found = similarities("knn", baskets, similarity="cosine", size_discount=1, shrinkage=0)
    check(found, cosine_similarity((BOUGHT / BOUGHT.sum(axis=1, keepdims=True) ** 0.5).T))


@pytest.mark.parametrize("k", [1, 2, 5, 14])
def test_only_the_k_best_are_kept_and_ties_go_to_the_lower_id(baskets, k):
    whole, cut = (similarities("knn", baskets, similarity="cosine", neighbours=n, **PLAIN) for n in (45, k))
    np.put_along_axis(whole, np.argsort(-whole, kind="stable")[:, k:], 0, axis=1)
    np.testing.assert_array_equal(cut, whole)


def test_old_baskets_fade():
    shop = log(("x", "a", 0), ("x", "b", 0), ("y", "a", 20), ("y", "c", 20))
    found = similarities("knn", shop, similarity="cosine", half_life_days=10, **PLAIN)
    np.testing.assert_allclose(found[0], [0, (0.25 / 1.25) ** 0.5, (1 / 1.25) ** 0.5], rtol=1e-5)


def test_by_order_only_what_was_bought_together_and_kept_is_linked():
    shop = log(*(("x", p, 0, "o1") for p in "abd"), ("x", "c", 1, "o2"), ("x", "d", 2, "o3", "return"))
    assert np.argwhere(similarities("knn", shop, basket="order")).tolist() == [[0, 1], [1, 0]]


def test_in_sequence_a_product_leads_only_to_the_same_customers_next_visits():
    shop = log(("x", "d", 0), ("x", "c", 1), ("x", "b", 2), ("x", "a", 3), ("y", "e", 4), ("y", "f", 4))
    found = similarities("knn", shop, basket="sequence", reach=2, similarity="cosine", asymmetry=0, **PLAIN)
    expected = np.zeros((6, 6))
    expected[[3, 2, 1], [2, 1, 0]], expected[[3, 2], [1, 0]] = 1, 0.5
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_trendiness_prefers_the_neighbour_that_sells_now():
    old = [(customer, product, 0) for customer in "uvw" for product in "ab"]
    shop = log(*old, ("x", "a", 0), ("x", "c", 0), ("y", "c", 100), ("z", "c", 100), ("me", "a", 0))
    plain, boosted = (models.fit("knn", {"trendiness": t, "trend_window_days": 1}, shop) for t in (0, 1))
    assert (named_list(plain, shop, "me", 2), named_list(boosted, shop, "me", 2)) == (["b", "c"], ["c", "b"])


def test_a_history_is_read_with_its_half_life():
    shop = log(("me", "a", 0), ("me", "b", 20), ("you", "b", 20))
    reader = models.fit("knn", {"history_half_life_days": 10}, shop).head.sources["knn"].reader
    np.testing.assert_allclose(reader(shop.histories, [{}]).values, [0.25, 1, 1], rtol=1e-5)
