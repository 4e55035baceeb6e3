from itertools import islice

import numpy as np
import pytest

from endcap import models
from endcap.compute.blocks import Here
from endcap.models.als import Als
from endcap.ranking import least_squares, path
from endcap.ranking.customers import Customers
from endcap.ranking.fold_in import Ridge
from tests.support import dataset_of


def dense(matrix, width):
    result = np.zeros((matrix.rows, width))
    result[np.repeat(np.arange(matrix.rows), matrix.lengths), matrix.columns] = matrix.values
    return result


def sweeps_of(als, ridge, extra, products):
    return ([side.collect()[0] for side in sides] for sides in als.sweeps(ridge, Here([extra]), products))


def textbook_step(extra, fixed, regularization, count_scaled):
    """Equation 4 of Hu, Koren and Volinsky: x = (YᵀCY + λI)⁻¹ YᵀCp, for each row."""
    rows = []
    for row in extra:
        ridge = regularization * (max(1, np.count_nonzero(row)) if count_scaled else 1)
        weighted = fixed.T * (1 + row)
        rows.append(np.linalg.solve(weighted @ fixed + ridge * np.eye(fixed.shape[1]), weighted @ (row > 0)))
    return np.array(rows)


def loss(extra, customers, products, regularization):
    errors = (1 + extra) * ((extra > 0) - customers @ products.T) ** 2
    return errors.sum() + regularization * ((customers**2).sum() + (products**2).sum())


@pytest.mark.parametrize(
    ("factors", "regularization", "count_scaled"), [(5, 3, False), (40, 20, False), (16, 0.5, True)]
)
def test_folding_in_solves_the_textbook_equations(dataset, factors, regularization, count_scaled):
    settings = {"factors": factors, "regularization": regularization, "count_scaled": count_scaled, "alpha": 7}
    model = models.fit("als", settings, dataset)
    extra = 7 * dense(dataset.histories.strengths(), len(dataset.products))
    expected = textbook_step(extra, model.shapes["als"].vectors.astype(float), regularization, count_scaled)
    folded = Customers.of(model.head, dataset.histories, model.shapes).queries["als"]
    assert np.abs(folded - expected).max() < 2e-3 * np.abs(expected).max()


@pytest.mark.parametrize("count_scaled", [False, True])
def test_with_enough_steps_each_sweep_is_the_textbook_sweep(dataset, monkeypatch, count_scaled):
    monkeypatch.setattr("endcap.models.als._STEPS", 50)
    weights = dataset.histories.strengths()
    sweeps = sweeps_of(Als(factors=12), Ridge(strength=0.3, count_scaled=count_scaled), weights, len(dataset.products))
    extra, products = dense(weights, len(dataset.products)), next(sweeps)[1].astype(float)
    for ours in islice(sweeps, 3):
        customers = textbook_step(extra, products, 0.3, count_scaled)
        products = textbook_step(extra.T, customers, 0.3, count_scaled)
        np.testing.assert_allclose(ours[0] @ ours[1].T, customers @ products.T, atol=2e-3)


def test_the_loss_falls_with_each_sweep_to_that_of_the_textbook(dataset):
    weights = dataset.histories.strengths()
    weights = weights._replace(values=10 * weights.values)
    extra, products = dense(weights, len(dataset.products)), np.random.default_rng(0).normal(0, 0.1, (400, 16))
    sweeps = sweeps_of(Als(factors=16), Ridge(strength=20, count_scaled=False), weights, len(dataset.products))
    losses = [loss(extra, *sides, 20) for sides in islice(sweeps, 15)]
    for _ in range(15):
        customers = textbook_step(extra, products, 20, False)
        products = textbook_step(extra.T, customers, 20, False)
    assert losses == sorted(losses, reverse=True)
    assert losses[-1] < 1.02 * loss(extra, customers, products, 20)


def test_blocks_and_threads_do_not_change_the_result(dataset, monkeypatch):
    whole = models.fit("als", {}, dataset).shapes["als"].vectors
    monkeypatch.setattr(least_squares.balanced_blocks, "__defaults__", (500,))
    for threads in ("1", "3"):
        monkeypatch.setenv("ENDCAP_THREADS", threads)
        assert np.array_equal(models.fit("als", {}, dataset).shapes["als"].vectors, whole)


def test_the_defaults_suit_a_shop_of_a_few_orders():
    baskets = {"ann": "ab", "bob": "abc", "cy": "abc", "di": "xy", "ed": "xyz", "flo": "xyz", "gus": "xyz"}
    dataset = dataset_of([{"customer_id": c, "product_id": p} for c, basket in baskets.items() for p in basket])
    model = models.fit("als", {}, dataset)
    lists = path.recommend(model, Customers.of(model.head, dataset.histories.take(np.array([0, 3])), model.shapes), 1)
    assert dataset.products.names.gather(lists.products[:, 0]).to_list() == ["c", "z"]


def test_factors_that_shrink_to_nothing_still_give_finite_full_lists(dataset):
    model = models.fit("als", {"regularization": 1e6, "iterations": 30}, dataset)
    lists = path.recommend(model, Customers.of(model.head, dataset.histories, model.shapes), 10)
    assert (lists.products >= 0).all()
    assert np.isfinite(lists.scores).all()
