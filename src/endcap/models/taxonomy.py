"""BPR in which a product's vector is its own plus its categories', its brand's and its price band's.

After Kanagal and others (2012). A product that nobody has taken has no vector of its own, but still has the rest.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from pydantic import Field

from endcap.compute import Array
from endcap.compute.sparse import Sparse
from endcap.data.dataset import Dataset
from endcap.errors import NotReady
from endcap.models.attributes import attributes
from endcap.models.bpr import Bpr
from endcap.models.pairwise import Rate
from endcap.progress import Progress

if TYPE_CHECKING:
    from optuna import Trial


class Taxonomy(Bpr):
    node_step: float = Field(0.01, gt=0, le=1, description="η for a category, brand or price band.")
    node_regularization: float = Field(0.01, ge=0, le=1, description="λ for each of those by itself.")

    @classmethod
    def suggest(cls, trial: Trial, dataset: Dataset) -> None:
        super().suggest(trial, dataset)
        trial.suggest_float("node_step", 0.002, 0.05, log=True)
        trial.suggest_float("node_regularization", 0.002, 0.1, log=True)

    def product_vectors(self, dataset: Dataset, progress: Progress) -> Array:
        groups = attributes(dataset.details)
        if groups.is_empty():
            raise NotReady("taxonomy needs products with a category, brand or price: run `endcap import products FILE`")
        numbers = groups.select(pl.concat_str("field", "term", separator=":").rank("dense") - 1).to_series().to_numpy()
        width = numbers.max() + 1
        nodes = Sparse.of(groups["product"].to_numpy(), numbers, np.ones(len(groups)), (len(dataset.products), width))
        vectors = self.descend(dataset, nodes, Rate(self.node_step, self.node_regularization), progress)
        return np.asarray(vectors.products + nodes.to_scipy(width) @ vectors.nodes)
