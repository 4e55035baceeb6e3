"""A training job: a recipe on a snapshot of the lake, carried through to a published version."""

import secrets
from datetime import UTC, datetime
from functools import cached_property
from typing import Self

from pydantic import BaseModel

from endcap import limits, models
from endcap.data.dataset import Dataset
from endcap.errors import NotReady
from endcap.evaluation.results import Evaluation
from endcap.progress import Progress, silent
from endcap.store import buckets, layout
from endcap.store.manifest import Manifest, Snapshot, Verdict
from endcap.store.published import Published
from endcap.store.store import Store
from endcap.training import gate
from endcap.training.memory import Memory
from endcap.training.recipe import Recipe
from endcap.training.study import Study


class Job(BaseModel, frozen=True):
    id: str
    """Also the name of the version that it makes."""
    recipe: Recipe
    alias: str
    snapshot: Snapshot

    @classmethod
    def new(cls, store: Store, recipe: Recipe, alias: str) -> Self:
        """Check the request and freeze the data. Nothing is written yet."""
        limits.check_name("alias", alias)
        models.configured(recipe.model, recipe.settings)
        name = f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"
        return cls(id=name, recipe=recipe, alias=alias, snapshot=_snapshot(store))


def study_of(store: Store, recipe: Recipe, progress: Progress = silent, snapshot: Snapshot | None = None) -> Study:
    """A study of the lake as it was at `snapshot`, by default now."""
    frozen = snapshot or _snapshot(store)

    def load() -> Dataset:
        return Dataset.of(store.lake.events(frozen), store.lake.products(frozen), recipe.weights)

    return Study(recipe, load, Memory(store, recipe, frozen), progress)


class Run:
    """The steps of a job. Each may run twice, and in any process; the last alone does all that is left."""

    def __init__(self, store: Store, job: Job, progress: Progress = silent) -> None:
        self._store, self._job, self._progress = store, job, progress

    def tune(self) -> None:
        self._study.tune()

    def evaluate(self) -> Evaluation | None:
        return self._study.evaluate() if self._job.recipe.tune else None

    def fit(self) -> Manifest:
        if finished := self._store.versions.find(self._job.id):
            return finished
        settings, evaluation = self._study.tune(), self.evaluate()
        model, dataset = self._study.fit(), self._study.dataset
        self._progress("saving", 0)
        manifest = Manifest(
            version=self._job.id,
            created_at=datetime.now(UTC),
            model=self._job.recipe.model,
            settings=settings,
            snapshot=self._job.snapshot,
            events=len(dataset.histories.events),
            customers=len(dataset.customers),
            products=len(dataset.products),
            evaluation=evaluation,
            buckets=buckets.count_for(dataset),
        )
        files = layout.head_files(model.head) | layout.shape_files(model.shapes)
        return self._store.versions.write(manifest, files, buckets.files(model, dataset))

    def judge(self) -> Verdict:
        if verdict := self._store.versions.verdict(self._job.id):
            return verdict
        manifest = self.fit()
        verdict = gate.judge(Published(self._store, manifest).model, manifest.evaluation)
        self._store.versions.record(self._job.id, verdict)
        return verdict

    def publish(self) -> None:
        if self.judge().passed:
            self._progress("publishing", 0)
            self._store.promote(self._job.id, self._job.alias)

    @cached_property
    def _study(self) -> Study:
        return study_of(self._store, self._job.recipe, self._progress, self._job.snapshot)


def _snapshot(store: Store) -> Snapshot:
    snapshot = store.lake.snapshot()
    if not snapshot.events:
        raise NotReady(f"there are no events in {store.url}: run `endcap import events FILE` first")
    return snapshot
