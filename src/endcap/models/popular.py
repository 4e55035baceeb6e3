"""Best sellers: the baseline, and what someone unknown is shown."""

import numpy as np

from endcap.compute import Array
from endcap.compute.sparse import Sparse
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
    count = len(dataset.products)
    return Priors.of(dataset.total(lambda histories: customer_counts(histories.strengths(), count)))


def customer_counts(strengths: Sparse, products: int) -> Array:
    """Nobody counts as more than one, so a single heavy buyer makes no best seller."""
    return strengths.having(np.minimum(strengths.values, 1)).column_sums(products)
