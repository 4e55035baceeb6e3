from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from endcap.evaluation import statistics
from endcap.evaluation.finding import Finding


def test_a_spread_matches_pandas_and_students_interval():
    values = np.random.default_rng(0).random(17)
    described = pd.Series(values).describe(percentiles=[0.02, 0.25, 0.5, 0.75, 0.98]).drop("count")
    expected = {f"p{name[:-1]}" if "%" in name else name: value for name, value in described.items()}
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    assert statistics.spread(values) == pytest.approx({**expected, "low": low, "high": high})


def test_one_customer_leaves_the_interval_open():
    spread = statistics.spread(np.array([0.3]))
    assert (spread["low"], spread["mean"], spread["high"]) == (0, 0.3, 1)


def test_wilcoxons_p_is_the_share_of_sign_flips_that_are_as_lopsided():
    theirs = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.1, 0.2])
    gains = np.array([0.1, 0.1, -0.1, 0.2, 0.3, 0.25, 0, 0, 0.05])  # the ties are not exact once they are added
    ranks = stats.rankdata(abs(gains[gains != 0]))
    seen = abs(ranks @ np.sign(gains[gains != 0]))
    p = np.mean([abs(ranks @ signs) >= seen for signs in product([-1, 1], repeat=len(ranks))])
    low, high = stats.ttest_rel(theirs + gains, theirs).confidence_interval()
    assert statistics.difference(theirs + gains, theirs) == pytest.approx(
        {"gain": 0.1, "low": low, "high": high, "p": p}
    )


def test_equal_models_do_not_differ():
    assert statistics.difference(np.ones(5), np.ones(5)) == {"gain": 0, "low": 0, "high": 0, "p": 1}


@pytest.mark.parametrize(
    ("shift", "words"),
    [(0.1, "clearly beats"), (0.05, "probably beats"), (0.01, "is within chance of"), (-0.1, "clearly loses to")],
)
def test_a_finding_is_clear_only_well_beyond_its_interval(shift, words):
    theirs = np.full(100, 0.5)
    assert Finding.of("a", "b", theirs + shift + np.tile([-0.2, 0.2], 50), theirs, "AUC").claim == f"a {words} b"
