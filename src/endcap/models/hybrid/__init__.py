"""Several sources propose candidates, and a ranker that has learned from past windows orders them."""

from __future__ import annotations

from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, ref

import numpy as np
from pydantic import Field, field_validator

from endcap.data.dataset import Dataset
from endcap.data.details import Details
from endcap.data.splits import Split
from endcap.errors import NotReady
from endcap.models import text
from endcap.models.algorithm import Learner, Parts
from endcap.models.hybrid import blends, clock, sources, traits
from endcap.models.hybrid.lessons import Lessons
from endcap.models.hybrid.plan import Plan
from endcap.progress import Progress, span
from endcap.ranking import features
from endcap.ranking.features import Traits
from endcap.ranking.ranker import Ranker
from endcap.ranking.tallies import Tallies

_WITH_TREES = (blends.TREES, blends.BOTH)


class Moment(NamedTuple):
    """The sources and the traits as of one moment, and the names of the features that they give."""

    parts: Parts
    traits: Traits
    tallies: Tallies
    names: list[str]

    def lessons(self, split: Split, depth: int, window: int) -> Lessons:
        return Lessons.of(split, self.parts, self.traits, depth, window)


_gathered: WeakKeyDictionary[Details, tuple[ref[Dataset], Hybrid, Moment, Lessons]] = WeakKeyDictionary()
"""What `settle` worked out, for the fit on the same events that follows it."""


class Hybrid(Learner):
    blend: str | None = Field(None, description="A blend or one source. By default validation chooses.")
    trees: int | None = Field(None, ge=1, le=5_000, description="By default validation chooses.")
    budget_seconds: float | None = Field(None, gt=0, description="For `train` on two cores. Default: from the size.")
    horizon: float = Field(0.05, ge=0.001, le=0.25, description="How far ahead to foresee, as a share of the events.")
    candidates: int = Field(30, ge=1, le=500, description="How many products each source proposes.")
    without: tuple[str, ...] = Field((), description="Sources to leave out.")
    language: text.Language = Field("english", description="For stemming the catalogue's text, or `none`.")
    seed: int = Field(0, ge=0, lt=2**31, description="For the sources and the trees.")

    @field_validator("blend")
    @classmethod
    def _is_a_blend(cls, blend: str | None) -> str | None:
        if blend not in (None, *blends.NAMES, *sources.NAMES):
            raise ValueError(f"choose from {', '.join((*blends.NAMES, *sources.NAMES))}")
        return blend

    @field_validator("without", mode="before")
    @classmethod
    def _are_sources(cls, names: Any) -> Any:
        names = names.split(",") if isinstance(names, str) else names
        if not isinstance(names, list | tuple) or any(name not in sources.NAMES[2:] for name in names):
            raise ValueError(f"choose from {', '.join(sources.NAMES[2:])}")
        return names

    def settle(self, dataset: Dataset, progress: Progress) -> dict[str, Any]:
        if self.blend and (self.trees or self.blend not in _WITH_TREES):
            return {}
        now, lessons = self.gather(dataset, span(progress, 0, 0.7))
        _gathered[dataset.details] = (ref(dataset), self._gathering, now, lessons)
        overlap = self._plan(dataset).overlap
        blend, trees = blends.choose(lessons, now.names, overlap, self.trees, self.seed, span(progress, 0.7, 1))
        blend = self.blend or blend
        return {"blend": blend, "trees": trees if blend in _WITH_TREES else self.trees}

    def parts(self, name: str, dataset: Dataset, progress: Progress) -> Parts:
        kept = _gathered.pop(dataset.details, None)
        if self.blend in sources.NAMES:
            return self._alone(self.blend, dataset, progress)
        if self.blend == blends.FIXED:
            now = self._moment(dataset, self._plan(dataset), progress)
            return self.ranked(dataset, now, Lessons.none(len(now.names)), progress)
        if kept and kept[0]() is dataset and kept[1] == self._gathering:
            return self.ranked(dataset, *kept[2:], progress)
        return self.ranked(dataset, *self.gather(dataset, span(progress, 0, 0.7)), span(progress, 0.7, 1))

    def gather(self, dataset: Dataset, progress: Progress) -> tuple[Moment, Lessons]:
        """The sources fitted on everything, and the lessons of the windows that had those same sources."""
        plan = self._plan(dataset)
        share = 1 / (plan.windows + 1)
        now = self._moment(dataset, plan, span(progress, 0, share))
        lessons = [Lessons.none(len(now.names))]
        for number, split in plan.splits(dataset, self.horizon):
            then = self._moment(split.past, plan, span(progress, (number + 1) * share, (number + 2) * share), now)
            if then.names == now.names:
                lessons.append(then.lessons(split, self.candidates, number))
        return now, Lessons.joined(lessons)

    def ranked(self, dataset: Dataset, now: Moment, lessons: Lessons, progress: Progress) -> Parts:
        blend = blends.fit(self.blend, lessons, now.names, self.trees, self.seed, progress)
        labels = traits.labels(dataset.details.catalogue)
        return now.parts._replace(
            ranker=Ranker(self.candidates, now.traits, now.tallies, blend, labels, np.array(now.names))
        )

    def _moment(self, dataset: Dataset, plan: Plan, progress: Progress, like: Moment | None = None) -> Moment:
        days = clock.horizon_days(dataset, self.horizon)
        listed = sources.entries(days, plan, self.language, self.seed)
        wanted = like.parts.sources.keys() if like else set(sources.NAMES).difference(self.without)
        parts = sources.fit(listed, wanted, dataset, progress, every=like is not None)
        known, tallies, columns, fields = traits.of(dataset, days, self.language)
        return Moment(
            parts, known, tallies, features.names(list(parts.sources), columns, known.tastes.tolist(), fields)
        )

    def _alone(self, name: str, dataset: Dataset, progress: Progress) -> Parts:
        listed = sources.entries(
            clock.horizon_days(dataset, self.horizon), self._plan(dataset), self.language, self.seed
        )
        parts = sources.fit(listed, {name}, dataset, progress)
        if not parts.sources:
            raise NotReady(f"these events and this catalogue lack what the source {name} needs: choose another blend")
        return parts

    def _plan(self, dataset: Dataset) -> Plan:
        return Plan.of(dataset, self.budget_seconds, self.horizon)

    @property
    def _gathering(self) -> Hybrid:
        """Without the settings that act only after `gather`."""
        return self.model_copy(update={"blend": None, "trees": None})
