import numpy as np
import polars as pl
import pytest
from scipy.special import softmax

from endcap import models
from endcap.data.holdout import Holdout, Slice
from endcap.evaluation import scoring
from endcap.models import clusters, listnet
from tests.models.support import named_list
from tests.support import dataset_of


@pytest.fixture(scope="module")
def visitors():
    """Phones mostly take p0 to p4, and desks, which are more, p5 to p9."""
    random = np.random.default_rng(0)
    customer = random.integers(2_000, size=4_000)
    phone = customer % 3 == 0
    product = random.integers(5, size=4_000) + 5 * (phone == (random.random(4_000) < 0.1))
    context = np.where(phone, '{"device": "phone", "member": true}', '{"device": "desk", "member": null}')
    times = 1_700_000_000 + 600 * np.arange(4_000)
    return dataset_of(
        pl.DataFrame({"customer_id": customer, "product_id": product, "timestamp": times, "context": context})
    )


@pytest.mark.parametrize(
    ("context", "expected"),
    [({"device": "phone"}, "01234"), ({"member": "true"}, "01234"), ({"device": "desk"}, "56789")],
)
def test_a_visitor_with_no_history_gets_what_similar_visitors_take(visitors, context, expected):
    assert sorted(named_list(models.fit("context", {}, visitors), visitors, n=5, context=context)) == list(expected)


@pytest.mark.parametrize("context", [{}, {"device": "fridge"}])
def test_an_unknown_context_gets_plain_trending(visitors, context):
    ours, plain = (models.fit(name, {}, visitors) for name in ("context", "trending"))
    assert named_list(ours, visitors, n=10, context=context) == named_list(plain, visitors, n=10)


def test_evaluation_asks_with_each_customers_context(visitors):
    def ndcg(name):
        held = Slice.of(visitors, Holdout(), 0.1)
        return scoring.score(lambda _, past: models.fit(name, {}, past), held, 3).values("ndcg").mean()

    assert ndcg("context") > 1.2 * ndcg("trending")


def test_the_latest_context_is_that_of_the_newest_event_that_has_one():
    rows = [("x", "b", 1, '{"v": 1}'), ("x", "a", 2, '{"v": 2}'), ("x", "c", 3, None), ("y", "a", 9, None)]
    shop = dataset_of(
        [{"customer_id": c, "product_id": p, "timestamp": 1_700_000_000 + t, "context": v} for c, p, t, v in rows]
    )
    assert shop.notes.collect()[0].latest_contexts(shop.histories.take(np.array([1, 0, -1]))) == [{}, {"v": "2"}, {}]


def test_streaming_k_means_finds_the_means_of_separate_groups():
    random, means = np.random.default_rng(0), np.array([[0, 0], [0, 30], [30, 0]])
    points = means[random.choice(3, 6_000, p=[0.8, 0.15, 0.05])] + random.normal(size=(6_000, 2))
    found = clusters.centres(points, np.arange(6_000), 3, seed=0)
    np.testing.assert_allclose(sorted(found.tolist(), key=lambda centre: np.round(centre).tolist()), means, atol=0.2)


def test_listnet_recovers_the_weights_behind_the_choices_unless_it_is_held_to_its_prior():
    features, weights = np.random.default_rng(0).normal(size=(30, 20, 3)), np.array([1.5, -1, 0])
    chosen, prior = 50 * softmax(features @ weights, axis=1), np.array([1.0, 0, 0])
    lists = (np.arange(31) * 20, features.reshape(-1, 3), chosen.ravel())
    np.testing.assert_allclose(listnet.fit(*lists, prior, 1e-6), weights, atol=1e-3)
    np.testing.assert_allclose(listnet.fit(*lists, prior, 1e8), prior, atol=1e-3)
