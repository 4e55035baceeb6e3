"""Intervals under daily looks, through the code that reports on experiments."""

import numpy as np
import pytest
from scipy.stats import binomtest, ttest_ind

from endcap.evaluation import sequential
from endcap.online import results

DAYS, CUSTOMERS = 14, 1_200


def looks(random, shares, lift=1.0):
    """Each day's arguments for `results.compare`. Customers return at their own rates, and spend with a long tail."""
    groups = random.choice(len(shares), CUSTOMERS, p=shares)
    visited = random.random((DAYS, CUSTOMERS)) < random.beta(1, 3, CUSTOMERS)
    appetite = random.beta(1, 4, CUSTOMERS) * np.where(groups == 1, lift, 1)
    chance = random.random((DAYS, CUSTOMERS))
    clicked, bought, elsewhere = (visited & part for part in (chance < appetite, chance < appetite / 3, chance > 0.9))
    amounts = random.lognormal(3, 1.5, (DAYS, CUSTOMERS))
    days = (visited, clicked, bought, amounts * bought, amounts * (bought | elsewhere))
    for visits, clicks, purchases, revenue, all_revenue in zip(*np.cumsum(days, axis=1), strict=True):
        values, seen = np.array([clicks / visits.clip(min=1), purchases > 0, revenue, all_revenue]), visits > 0
        yield values[:, seen], groups[seen], len(shares), int(visits.sum())


def alarm(look):
    found = results.compare(*look)
    return (abs(found.gains) > found.margins).any()


def test_false_alarms_in_2000_identical_pairs_with_daily_looks_are_not_above_one_in_twenty():
    random, splits = np.random.default_rng(0), [(0.5, 0.5), (0.85, 0.15), (0.15, 0.85), (0.4, 0.3, 0.3)]
    alarms = sum(any(map(alarm, looks(random, splits[test % 4]))) for test in range(2_000))
    print(f"{alarms} false alarms in 2,000")
    assert binomtest(alarms, 2_000, 0.05, alternative="greater").pvalue > 0.05


def test_a_t_test_at_each_look_would_raise_far_more():
    def naive(values, groups, *_):
        return (ttest_ind(values[:, groups == 0], values[:, groups == 1], axis=1).pvalue < 0.05).any()

    random = np.random.default_rng(0)
    assert sum(any(naive(*look) for look in looks(random, (0.5, 0.5))) for _ in range(60)) > 12


def test_a_real_lift_is_found():
    random = np.random.default_rng(0)
    assert sum(any(map(alarm, looks(random, (0.5, 0.5), lift=1.6))) for _ in range(50)) >= 45


def test_the_boundary_is_crossed_by_a_random_walk_almost_as_often_as_it_may_be():
    steps = 40 * np.arange(1, 2_001)
    walks = np.random.default_rng(0).standard_normal((2_000, len(steps))).cumsum(axis=1) / np.sqrt(steps / 40)
    assert 0.02 < (abs(walks) > [sequential.boundary(step, 0.05) for step in steps]).any(axis=1).mean() < 0.055


def test_one_huge_order_does_not_decide_revenue():
    amounts = np.r_[np.zeros(500), np.full(50, 20.0), 1e6]
    assert sequential.capped(amounts).max() == 20


@pytest.mark.parametrize(("customers", "active"), [(99, 50), (5_000, 9), (0, 0)])
def test_there_is_no_interval_while_it_is_too_early(customers, active):
    values, groups = np.tile(np.arange(customers) < active, 2)[None] * 1.0, np.repeat([0, 1], customers)
    assert np.isinf(sequential.compare(values, groups, 2, 2 * customers).margins).all()


def test_a_skewed_split_is_noticed_and_a_fair_one_is_not_however_often_it_is_looked_at():
    sizes = np.random.default_rng(0).multinomial(500, [0.9, 0.1], (200, 60)).cumsum(axis=1)
    assert sum(any(sequential.skewed(look, [0.9, 0.1]) for look in test) for test in sizes.tolist()) <= 1
    assert sequential.skewed([50_000, 48_000], [0.5, 0.5])
    assert sequential.skewed([200, 0], [0.5, 0.5])
