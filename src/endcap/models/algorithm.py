"""What a file in this package provides."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from pydantic import BaseModel, ConfigDict

from endcap.data.dataset import Dataset
from endcap.progress import Progress
from endcap.ranking.model import Source
from endcap.ranking.shape import Shape

if TYPE_CHECKING:
    from optuna import Trial


class Algorithm(BaseModel, ABC):
    """Typed settings, where to search for better ones, and how to fit them."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @abstractmethod
    def fit(self, dataset: Dataset, progress: Progress) -> tuple[Source, Shape]: ...

    @classmethod
    def suggest(cls, trial: Trial, dataset: Dataset) -> None:
        """Ask `trial` for a value of each setting that is worth tuning, under the setting's name."""
