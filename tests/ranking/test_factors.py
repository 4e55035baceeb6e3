import numpy as np
import pytest

from endcap.compute import simd, sparse, top
from endcap.compute.sparse import Sparse
from endcap.ranking.factors import Factors


def excluding(rows):
    columns = np.concatenate([np.unique(row) for row in rows]).astype(np.int32)
    return Sparse(sparse.offsets(np.array([len(set(row)) for row in rows])), columns, np.ones(len(columns), np.float32))


@pytest.mark.parametrize(("count", "factors", "scale"), [(5_000, 64, 1), (3_001, 20, 1e-9), (70, 3, 1e4), (12, 16, 1)])
@pytest.mark.parametrize("n", [1, 10])
def test_the_quantised_scan_finds_what_an_exact_search_finds(count, factors, scale, n):
    random = np.random.default_rng(0)
    # Near-duplicates of uneven length, which int8 alone cannot tell apart.
    centres = random.normal(size=(count // 10 + 1, factors)) * random.lognormal(0, 1, (count // 10 + 1, 1))
    vectors = simd.padded(scale * (centres[np.arange(count) // 10] + random.normal(0, 0.003, (count, factors))))
    queries = simd.padded(random.normal(size=(150, factors)))
    exact = queries.astype(float) @ vectors.T.astype(float)
    excluded = np.argsort(-exact)[:, :4:2]
    np.put_along_axis(exact, excluded, -np.inf, axis=1)
    picks = top.best(Factors.of(vectors).search(queries, excluding(excluded), n), n)
    assert (top.products(picks) == np.argsort(-exact)[:, :n]).mean() > 0.99
    np.testing.assert_allclose(top.scores(picks), -np.sort(-exact)[:, :n], rtol=1e-5, atol=1e-6 * scale)


def test_equal_scores_go_to_the_lower_index_in_every_slice():
    whole, query = Factors.of(simd.padded(np.ones((200, 4)))), simd.padded(np.ones((1, 4)))
    parts = [whole.take(whole.products[start::3]) for start in range(3)] + [whole.take(whole.products[:0])]
    picks = np.hstack([part.search(query, excluding([[1]]), 4) for part in parts])
    assert top.products(top.best(picks, 4)).tolist() == [[0, 2, 3, 4]]


def test_a_query_of_zeros_asks_for_nothing():
    picks = Factors.of(simd.padded(np.ones((5, 4)))).search(np.zeros((1, 16), np.float32), excluding([[1]]), 3)
    assert (picks == top.NOTHING).all()
