"""Train LightGBM to correct the weighted sum, under the same softmax loss, and keep its trees as arrays."""

import os
from importlib import import_module
from typing import Any

import numpy as np

from endcap.compute import Array
from endcap.compute.kernels import blocks, in_parallel, kernel, thread_count
from endcap.errors import NotReady
from endcap.models.hybrid.lessons import Lessons
from endcap.progress import Progress
from endcap.ranking.forest import Forest

_DEPTH = 5
_SETTINGS = {
    "objective": "none",
    "max_depth": _DEPTH,
    "num_leaves": 24,
    "learning_rate": 0.07,
    "max_bin": 63,
    "feature_fraction": 0.3,
    "lambda_l2": 20,
    "min_data_in_leaf": 50,
    "min_sum_hessian_in_leaf": 2,
    "feature_pre_filter": False,
    "use_missing": False,
    "enable_bundle": False,
    "deterministic": True,
    "force_col_wise": True,  # a column is summed by one thread, so the trees do not depend on how many there are
    "verbose": -1,
}
_ROWS_PER_THREAD = 50_000


def available() -> bool:
    """LightGBM's wheels count on the system's OpenMP library, which slim images and macOS lack."""
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")  # threads that spin starve each other on a busy machine
    try:
        import_module("lightgbm")
    except OSError:
        return False
    return True


def fit(shortlist: Lessons, trees: int, seed: int, progress: Progress) -> Forest:
    """Up to `trees` trees, from `Lessons.shortlisted`."""
    if not available():
        raise NotReady("trees need OpenMP: install libgomp1, or libomp on macOS, or else set blend=network")
    import lightgbm

    threads = min(thread_count(), 1 + len(shortlist.table) // _ROWS_PER_THREAD)
    settings = _SETTINGS | {"seed": seed, "num_threads": threads}
    data = lightgbm.Dataset(shortlist.table, shortlist.gains, init_score=shortlist.table[:, -1], params=settings)
    booster = lightgbm.Booster(settings, data)

    def derivatives(scores: Array, _: object) -> tuple[Array, Array]:
        slopes, curvatures = np.empty((2, len(scores)), np.float32)

        def work(lists: slice) -> None:
            _softmax(shortlist.indptr[lists.start : lists.stop + 1], scores, shortlist.gains, slopes, curvatures)

        in_parallel(work, blocks(len(shortlist), 1_024))
        return slopes, curvatures

    for done in range(trees):
        progress("training the ranker", done / trees)
        booster.update(fobj=derivatives)
    return as_forest(booster.dump_model())


def as_forest(dumped: dict[str, Any]) -> Forest:
    """From LightGBM's `dump_model`."""
    forest = Forest.blank(len(dumped["tree_info"]), _DEPTH)
    for index, tree in enumerate(dumped["tree_info"]):
        _copy(tree["tree_structure"], 1, *(array[index] for array in forest))
    return forest


def _copy(node: dict[str, Any], at: int, columns: Array, thresholds: Array, leaves: Array) -> None:
    if "leaf_value" in node:
        width = 2 ** (_DEPTH + 1 - at.bit_length())
        leaves[at * width - len(leaves) :][:width] = node["leaf_value"]
        return
    # Rounded down, a threshold parts float32 features exactly as it did in float64.
    nearest = np.float32(node["threshold"])
    columns[at] = node["split_feature"]
    thresholds[at] = nearest if float(nearest) <= node["threshold"] else np.nextafter(nearest, np.float32(-np.inf))
    for child, side in enumerate(("left_child", "right_child")):
        _copy(node[side], 2 * at + child, columns, thresholds, leaves)


@kernel
def _softmax(indptr: Array, scores: Array, gains: Array, slopes: Array, curvatures: Array) -> None:
    """The derivatives of −Σ gain · ln q, where q is the softmax in a list: G q − gain, and G q (1 − q)."""
    for row in range(len(indptr) - 1):
        rows = slice(indptr[row], indptr[row + 1])
        shares = np.exp((scores[rows] - scores[rows].max()).astype(np.float32))
        shares /= shares.sum()
        expected = gains[rows].sum() * shares
        slopes[rows], curvatures[rows] = expected - gains[rows], expected * (1 - shares)
