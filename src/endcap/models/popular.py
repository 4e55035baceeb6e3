"""Best sellers: the baseline, and what someone unknown is shown."""

import numpy as np

from endcap.data.dataset import Dataset
from endcap.models.algorithm import Algorithm
from endcap.progress import Progress
from endcap.ranking.model import Source
from endcap.ranking.path import BEST_SELLER
from endcap.ranking.priors import Priors


class Popular(Algorithm):
    def fit(self, dataset: Dataset, progress: Progress) -> tuple[Source, Priors]:
        return Source(reason=BEST_SELLER), best_sellers(dataset)


def best_sellers(dataset: Dataset) -> Priors:
    """Each product's customers. Nobody counts as more than one, so a single heavy buyer makes no best seller."""
    weights = dataset.histories.strengths()
    return Priors.of(np.bincount(weights.columns, np.minimum(weights.values, 1), len(dataset.products)))
