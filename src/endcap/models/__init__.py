"""The algorithms. To add one, write an `Algorithm` in a file here and name it in `ALGORITHMS`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from endcap.data.dataset import Dataset
from endcap.errors import InvalidInput, validating
from endcap.models import repurchase
from endcap.models.algorithm import Learner
from endcap.models.als import Als
from endcap.models.bpr import Bpr
from endcap.models.content import Content
from endcap.models.context import Context
from endcap.models.hybrid import Hybrid
from endcap.models.knn import Knn
from endcap.models.popular import Popular, best_sellers
from endcap.models.random import Random
from endcap.models.taxonomy import Taxonomy
from endcap.models.trending import Trending, scaled
from endcap.progress import Progress, silent
from endcap.ranking.model import Head, Model
from endcap.ranking.priors import Priors

ALGORITHMS: dict[str, type[Learner]] = {
    "hybrid": Hybrid,
    "als": Als,
    "bpr": Bpr,
    "taxonomy": Taxonomy,
    "knn": Knn,
    "content": Content,
    "trending": Trending,
    "context": Context,
    "popular": Popular,
    "random": Random,
}


def configured(name: str, settings: Mapping[str, Any]) -> Learner:
    if name not in ALGORITHMS:
        raise InvalidInput(f"there is no model called {name!r}: choose from {', '.join(ALGORITHMS)}")
    with validating(f"the settings of {name} ({', '.join(ALGORITHMS[name].model_fields) or 'it has none'})"):
        return ALGORITHMS[name].model_validate(settings)


def fit(name: str, settings: Mapping[str, Any], dataset: Dataset, progress: Progress = silent) -> Model:
    sources, shapes, ranker = configured(name, settings).parts(name, dataset, progress)
    return Model(Head.bare(dataset.encoding, sources, best_sellers(dataset), ranker), shapes)


def with_placements(model: Model, dataset: Dataset) -> Model:
    """With what the `trending` and `buy-again` placements need, whatever the algorithm."""
    sellers = model.head.best_sellers.overall
    scores, trend = Trending().scaled(dataset) if dataset.now else scaled(sellers, float(sellers.sum()))
    return replace(
        model, head=replace(model.head, trending=Priors.of(scores), trend=trend, rhythm=repurchase.fit(dataset))
    )
