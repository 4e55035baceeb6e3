"""What a file in this package provides."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from pydantic import BaseModel, ConfigDict

from endcap.data.dataset import Dataset
from endcap.progress import Progress
from endcap.ranking.model import Shapes, Source
from endcap.ranking.ranker import Ranker
from endcap.ranking.shape import Shape

if TYPE_CHECKING:
    from optuna import Trial


class Parts(NamedTuple):
    sources: Mapping[str, Source]
    shapes: Shapes
    ranker: Ranker | None = None


class Learner(BaseModel, ABC):
    """Typed settings, how to find better ones, and how to fit them."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @abstractmethod
    def parts(self, name: str, dataset: Dataset, progress: Progress) -> Parts: ...

    @classmethod
    def suggest(cls, trial: Trial, dataset: Dataset) -> None:
        """Ask `trial` for a value of each setting that is worth tuning, under the setting's name."""

    def settle(self, dataset: Dataset, progress: Progress) -> dict[str, Any]:
        """The settings that it chooses by validating on `dataset` itself, in place of a search."""
        return {}


class Algorithm(Learner):
    """A learner of one source."""

    @abstractmethod
    def fit(self, dataset: Dataset, progress: Progress) -> tuple[Source, Shape]: ...

    def parts(self, name: str, dataset: Dataset, progress: Progress) -> Parts:
        source, shape = self.fit(dataset, progress)
        return Parts({name: source}, {name: shape})
