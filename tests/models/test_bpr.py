import numpy as np
import polars as pl
import pytest
from scipy.special import expit

from endcap import models
from endcap.compute import simd
from endcap.compute.sparse import Sparse
from endcap.models import epochs, pairwise
from endcap.models.pairwise import Plan, Rate, Vectors
from tests.models.support import furnished_shop, lists_of, same_model
from tests.support import dataset_of


@pytest.mark.parametrize("paths", [[[], [], [], []], [[0, 1], [2], [3], [4]]])
def test_a_step_is_the_textbook_one_against_the_highest_scoring_draw(paths):
    random = np.random.default_rng(0)
    members = np.array([[node in path for node in range(5 if paths[0] else 0)] for path in paths], float)
    x, own, shared = (random.normal(0, 0.3, (rows, 20)) for rows in (1, 4, members.shape[1]))
    plan = Plan(20, 1, 3, 0, Rate(0.1, 0.2), Rate(0.3, 0.4), Rate(0.5, 0.6), Rate(0.7, 0.8))
    vectors = Vectors(*map(simd.padded, (x, own, shared)))
    nodes = Sparse.of(*np.nonzero(members), members[members > 0], (4, 5))
    pairwise._step(np.array([[0, 0, 1, 2, 3]], np.uint32), np.zeros(1, np.uint32), nodes, vectors, plan, 1.0)

    summed = own + members @ shared
    j = 1 + (summed[1:] @ x[0]).argmax()
    error = expit(-x[0] @ (summed[0] - summed[j]))
    own[0] += 0.3 * (error * x[0] - 0.4 * own[0])
    own[j] += 0.5 * (-error * x[0] - 0.6 * own[j])
    shared[paths[0]] += 0.7 * (error * x[0] - 0.8 * shared[paths[0]])
    shared[paths[j]] += 0.7 * (-error * x[0] - 0.8 * shared[paths[j]])
    x += 0.1 * (error * (summed[0] - summed[j]) - 0.2 * x)
    for found, expected in zip(vectors, (x, own, shared), strict=True):
        np.testing.assert_allclose(found[:, :20], expected, atol=1e-5)


@pytest.mark.parametrize("name", ["bpr", "taxonomy"])
def test_many_teams_give_the_same_model_at_any_thread_count_and_still_learn(name, dataset, monkeypatch):
    monkeypatch.setattr("endcap.models.epochs._PAIRS_PER_TEAM", 1_000)
    fits = []
    for threads in ("1", "4"):
        monkeypatch.setenv("ENDCAP_THREADS", threads)
        fits.append(models.fit(name, {}, dataset))
    assert same_model(*fits)
    aisles = dataset.products.names.str.slice(1).cast(int).to_numpy() % 10
    rows = np.flatnonzero(np.diff(dataset.histories.indptr) > 20)
    favourites = [
        np.bincount(aisles[dataset.histories.take(row[None]).events["product"]]).argsort()[-2:] for row in rows
    ]
    listed = aisles[lists_of(fits[0], dataset, rows, 5)]
    assert np.mean([np.isin(*pair) for pair in zip(listed, favourites, strict=True)]) > 0.6  # chance is 0.2


@pytest.mark.parametrize("name", ["bpr", "random"])
def test_another_seed_gives_another_model(name, dataset):
    assert not same_model(*(models.fit(name, {"seed": seed}, dataset) for seed in (0, 1)))


def test_a_product_that_nobody_took_has_exactly_the_vectors_of_its_groups():
    log, catalogue = furnished_shop()
    new = pl.DataFrame(
        {
            "product_id": ["x1", "x2", "x3", "x4"],
            "category": ["Floor 0 > Aisle 1", None, "Floor 0 > Aisle 1", None],
            "brand": [None, "Brand 2", "Brand 2", None],
        }
    )
    shop = dataset_of(log, pl.concat([catalogue, new], how="diagonal"))
    vectors = models.fit("taxonomy", {}, shop).shapes["taxonomy"].vectors
    category, brand, both, neither = vectors[-4:]
    np.testing.assert_allclose(both, category + brand, atol=1e-5)
    assert not neither.any()
    nearest = shop.products.names.gather(np.argsort(-vectors[:-4] @ category)[:10])
    assert (nearest.str.slice(1).cast(int) % 10 == 1).all()
    assert not models.fit("bpr", {}, shop).shapes["bpr"].vectors[-4:].any()


def test_merging_adds_unrelated_moves_and_shortens_those_that_agree():
    start = np.ones((3, 2), np.float32)
    copies = [start + np.float32([[1, 0], [1, 0], [1, 0]]), start[:2] + np.float32([[0, 1], [1, 0]])]
    copies += [start[1:2] + np.float32([1, 0])] * 6
    moved = epochs.merged(start, [np.arange(3), np.arange(2), *[np.array([1])] * 6], copies) - start
    np.testing.assert_allclose(moved, [[1, 1], [2, 0], [1, 0]], atol=1e-6)
