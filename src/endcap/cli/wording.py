"""What a training found, for a reader who knows no statistics."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from endcap.v1.model_pb2 import Evaluation, ModelVersion

_BLENDS = {
    "both": "Boosted trees and a neural network order what the sources propose.",
    "network": "A neural network orders what the sources propose.",
    "trees": "Boosted trees order what the sources propose.",
    "sum": "A learned weighted sum orders what the sources propose.",
    "fixed": "Every source counts alike, as it does when there is too little data to tell which is best.",
}
_TELLING = 0.002  # a ratio to a smaller score says more about luck than about the model


def choices(version: ModelVersion) -> Iterator[str]:
    if "blend" in version.settings and (blend := version.settings["blend"]):
        yield _BLENDS.get(str(blend), f"The source {blend} is used alone, as it is when it beats every blend.")
    if version.tuning.version not in ("", version.version):
        yield f"These settings were tuned for version {version.tuning.version}. To search again, add --retune."


def outcome(evaluation: Evaluation) -> str:
    """The paired 95% interval of the gain in NDCG, as multiples of best sellers' score."""
    ours, theirs, margin = evaluation.scores.ndcg, evaluation.best_sellers.ndcg, evaluation.margin
    test = f"Tested on what {evaluation.customers:,} customers took next, which it had not seen,"
    if theirs < _TELLING:
        size = f"its lists scored {ours:.3f} out of 1, and best sellers {theirs:.3f}"
        bounds = f"the true gain is between {ours - theirs - margin:.3f} and {ours - theirs + margin:.3f}"
    else:
        size = f"its lists were {ours / theirs:.2f} times as good as best sellers"
        bounds = f"the true figure is between {max(0, ours - margin) / theirs:.2f} and {(ours + margin) / theirs:.2f}"
    if abs(ours - theirs) <= margin:
        verdict = "the difference may be luck"
    else:
        verdict = f"it is very likely {'better' if ours > theirs else 'worse'}"
    return f"{test} {size}.\nWith 95% confidence {bounds}, so {verdict}."
