import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from endcap.compute import top

scores = st.floats(width=32, allow_nan=False, allow_subnormal=False) | st.sampled_from([0.0, -0.0, 1.0])


@given(st.lists(scores, max_size=40), st.integers(1, 12), st.sets(st.integers(0, 40)), st.randoms())
def test_a_heap_keeps_the_best_with_ties_to_the_lower_index(values, n, excluded, random):
    heap, offers = top.empty(1, n), list(enumerate(values))
    for product, score in random.sample(offers, len(offers)):
        top.offer(heap[0], np.float32(score), np.int32(product), np.array(sorted(excluded), np.int32))
    expected = sorted((pair for pair in offers if pair[0] not in excluded), key=lambda pair: (-pair[1], pair[0]))[:n]
    best = top.best(heap, n)
    assert top.products(best)[0].tolist() == [product for product, _ in expected] + [-1] * (n - len(expected))
    assert top.scores(best)[0, : len(expected)].tolist() == [score for _, score in expected]
