"""What an evaluation found."""

from pydantic import BaseModel


class Scores(BaseModel, frozen=True):
    """Means over customers."""

    ndcg: float
    precision: float
    recall: float
    auc: float | None = None
    """Absent for a model that does not score every product."""


class Evaluation(BaseModel, frozen=True):
    k: int
    customers: int
    scores: Scores
    best_sellers: Scores
    margin: float
    """Half the width of the paired 95% interval around the difference in NDCG."""

    @property
    def gain(self) -> float:
        return self.scores.ndcg - self.best_sellers.ndcg


class Rival(BaseModel, frozen=True):
    """Another version's recipe, fitted and scored on the same hold-out."""

    version: str
    ndcg: float
    margin: float
    """Half the width of the paired 95% interval around the difference in NDCG."""
