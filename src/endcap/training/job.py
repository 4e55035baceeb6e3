"""A training job: a recipe on a snapshot of the lake, carried through to a published version."""

import secrets
from datetime import UTC, datetime
from functools import cached_property
from typing import Self

from pydantic import BaseModel

from endcap import limits, models
from endcap.data.dataset import Dataset
from endcap.errors import Corrupt, InvalidInput, NotFound, NotReady
from endcap.evaluation.results import Evaluation
from endcap.progress import Progress, silent
from endcap.store import buckets, layout
from endcap.store.manifest import Manifest, Snapshot, Tuning, Verdict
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
    reused: Tuning | None = None
    """The earlier search whose settings the recipe fixes."""

    @classmethod
    def new(cls, store: Store, recipe: Recipe, alias: str) -> Self:
        """Check the request and freeze the data. Nothing is written yet."""
        limits.check_name("alias", alias)
        models.configured(recipe.model, recipe.settings)
        name = f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"
        snapshot, reused = _snapshot(store), None
        if live := _reusable(store, recipe, alias):
            recipe, reused = recipe.model_copy(update={"settings": live.settings}), live.tuning
        return cls(id=name, recipe=recipe, alias=alias, snapshot=snapshot, reused=reused)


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
        events, tuning = len(dataset.histories.events), self._job.reused
        if not tuning and evaluation and (self._study.trials or self._study.settled):
            tuning = Tuning(version=self._job.id, events=events, question=self._job.recipe.question)
        manifest = Manifest(
            version=self._job.id,
            created_at=datetime.now(UTC),
            model=self._job.recipe.model,
            settings=settings,
            snapshot=self._job.snapshot,
            events=events,
            customers=len(dataset.customers),
            products=len(dataset.products),
            evaluation=evaluation,
            tuning=tuning,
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


def _reusable(store: Store, recipe: Recipe, alias: str) -> Manifest | None:
    """The live version, if it was tuned for this recipe, on between half and twice as many events as there are."""
    if recipe.retune or recipe.grid or not (versions := store.promotions.versions(alias)):
        return None
    try:
        live = store.versions.manifest(versions[0])
        models.configured(live.model, live.settings)
    except (Corrupt, InvalidInput, NotFound):  # training anew is the cure for a damaged or outdated version
        return None
    if live.tuning and live.tuning.question == recipe.question:
        return live if 0.5 <= store.lake.counts().events / live.tuning.events <= 2 else None
    return None


def _snapshot(store: Store) -> Snapshot:
    snapshot = store.lake.snapshot()
    if not snapshot.events:
        raise NotReady(f"there are no events in {store.url}: run `endcap import events FILE` first")
    return snapshot
