from endcap.cli import output
from endcap.v1.model_pb2 import Evaluation


def test_scores_are_shown_without_an_auc_that_the_model_lacks(capsys):
    scores = {"ndcg": 0.3, "precision": 0.2, "recall": 0.1}
    output.scores({"mix": Evaluation(k=5, customers=40, scores=scores, best_sellers=scores | {"auc": 0.7})})
    assert [line.split()[-1] for line in capsys.readouterr().out.splitlines()] == ["AUC", "0.1000", "0.7000"]


def test_users_text_cannot_steer_the_terminal(capsys):
    output.table(["product"], [["\x1b[2J[bold]:smile:"]])
    assert capsys.readouterr().out.split() == ["product", r"\x1b[2J[bold]:smile:"]
