import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from endcap.compute import sparse
from endcap.compute.kernels import balanced_blocks, thread_count


@pytest.mark.parametrize(("quota", "threads"), [("100000 100000", 1), ("250000 100000", 3), ("max 100000", 64)])
def test_threads_stay_within_the_containers_quota(tmp_path, monkeypatch, quota, threads):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    (tmp_path / "cpu.max").write_text(quota)
    assert thread_count(tmp_path) == threads


@given(st.lists(st.integers(0, 50), max_size=30), st.integers(1, 40))
def test_balanced_blocks_cover_each_row_once(lengths, size):
    parts = balanced_blocks(sparse.offsets(np.array(lengths, np.int64)), size)
    assert [row for part in parts for row in range(part.start, part.stop)] == list(range(len(lengths)))
