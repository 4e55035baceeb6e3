import numpy as np
import pytest
from scipy.sparse import csr_array

from endcap.compute import top
from endcap.compute.sparse import Sparse
from endcap.ranking.neighbours import Neighbours
from endcap.ranking.priors import Priors
from endcap.ranking.shelf import Shelf, Stack


@pytest.mark.parametrize("kind", [Neighbours, Priors])
@pytest.mark.parametrize("n", [1, 7, 80])
@pytest.mark.parametrize("step", [1, 3])
def test_a_sparse_search_is_a_stable_sort_of_the_dense_scores(kind, n, step):
    random = np.random.default_rng(n)

    def whole_numbers(rows, density):  # so that sums are exact, and often tie
        return random.integers(1, 4, (rows, 60)) * (random.random((rows, 60)) < density)

    dense = whole_numbers(60, 0.1), whole_numbers(300, 0.04), whole_numbers(300, 0.2)
    links, queries, excluded = (Sparse.from_scipy(csr_array(matrix)) for matrix in dense)
    overall = random.integers(-3, 9, 60) * (kind is Priors)
    here = np.arange(0, 60, step, dtype=np.int32)
    shape = (Priors.of(overall, links) if kind is Priors else Neighbours.of(links)).take(here)
    scores = (dense[1] @ dense[0] + overall)[:, here]
    np.testing.assert_array_equal(shape.scores(queries), scores)
    eligible = (dense[2][:, here] == 0) & ((scores > 0) | (kind is Priors))
    picks = Shelf({"it": shape}).search(Stack.of({"it": queries}), excluded, n)[:, 0]
    for row, found in enumerate(top.products(top.best(picks, n))):
        order = np.argsort(-scores[row], kind="stable")
        assert found[found >= 0].tolist() == here[order[eligible[row, order]]][:n].tolist()
