import pytest

from endcap.cli import wording
from endcap.v1.model_pb2 import Evaluation
from tests.support import endcap


@pytest.mark.parametrize(
    ("ours", "theirs", "margin", "phrases"),
    [
        (0.3, 0.1, 0.05, ["3.00 times as good", "between 2.50 and 3.50", "very likely better"]),
        (0.11, 0.1, 0.02, ["1.10 times as good", "between 0.90 and 1.30", "may be luck"]),
        (0.01, 0.1, 0.02, ["0.10 times as good", "between 0.00 and 0.30", "very likely worse"]),
        (0.2, 0, 0.05, ["0.200 out of 1", "between 0.150 and 0.250", "very likely better"]),
    ],
)
def test_the_outcome_says_how_much_better_and_how_sure(ours, theirs, margin, phrases):
    said = wording.outcome(
        Evaluation(customers=99, scores={"ndcg": ours}, best_sellers={"ndcg": theirs}, margin=margin)
    )
    assert [phrase for phrase in phrases if phrase not in said] == []


def test_train_ends_with_the_outcome_and_says_when_it_reuses_settings(shop_store):
    train = ["train", "--set", "budget_seconds=1", "--data", shop_store.url]
    first, second, third = endcap(*train).out, endcap(*train).out, endcap(*train, "--retune").out
    assert first.endswith("so it is very likely better.\n")
    assert ["--retune" in out for out in (first, second, third)] == [False, True, False]
    assert "leave one out" in endcap(*train, "--retune", "--no-tune").err
