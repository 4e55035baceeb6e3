"""A training job: a recipe on a snapshot of the lake, carried through to a published version."""

import secrets
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property, partial, wraps
from typing import Any, Self, TypeVar

from pydantic import BaseModel

from endcap import limits, models
from endcap.errors import EndcapError, InvalidInput, NotReady
from endcap.evaluation.results import Evaluation, Rival
from endcap.freshness.basis import Basis
from endcap.progress import Progress, silent
from endcap.store import buckets, layout
from endcap.store.manifest import Manifest, Snapshot, Tuning, Verdict
from endcap.store.promotions import Promotion
from endcap.store.published import Published
from endcap.store.runs import Cause, Outcome, Report
from endcap.store.store import Store
from endcap.training import gate
from endcap.training.engine import HERE, Engine
from endcap.training.memory import Memory
from endcap.training.recipe import Recipe
from endcap.training.sizing import Sizing
from endcap.training.study import Study

Result = TypeVar("Result")


class Job(BaseModel, frozen=True):
    id: str
    """Also the name of the version that it makes."""
    recipe: Recipe
    asked: Recipe
    """The recipe before any settings were reused."""
    alias: str
    cause: Cause
    started_at: datetime
    snapshot: Snapshot
    replaces: str | None
    """The alias's version when it began."""
    reused: Tuning | None = None
    """The earlier search whose settings the recipe fixes."""
    spark: Sizing | None = None
    """Set if the trainer is to start a Spark driver for it."""

    @classmethod
    def new(cls, store: Store, recipe: Recipe, alias: str, cause: Cause = "request") -> Self:
        """Check the request and freeze the data. Nothing is written yet."""
        limits.check_name("alias", alias)
        models.configured(recipe.model, recipe.settings)
        now, snapshot, live = datetime.now(UTC), _snapshot(store), store.live(alias)
        reused = live if live and _reusable(store, snapshot, recipe, live) else None
        return cls(
            id=f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(3)}",
            recipe=recipe.model_copy(update={"settings": reused.settings}) if reused else recipe,
            asked=recipe,
            alias=alias,
            cause=cause,
            started_at=now,
            snapshot=snapshot,
            replaces=store.promotions.of(alias).current,
            reused=reused.tuning if reused else None,
        )

    @property
    def pod(self) -> str:
        """The name of its Spark driver."""
        return f"endcap-{self.id}"

    def report(self, outcome: Outcome, **details: Any) -> Report:
        shared = {name: getattr(self, name) for name in ("alias", "cause", "started_at", "snapshot")}
        return Report(job_id=self.id, outcome=outcome, **shared, **details)

    def promoting(self, before: Promotion) -> Promotion:
        """A request yields only to a later rollback. Retraining yields to any, and to a version chosen meanwhile."""
        if self.cause == "request":
            held = before.held_since is not None and before.held_since > self.started_at
        else:
            held = before.held_since is not None or before.current != self.replaces
        return before if held else before.to(self.id)


def study_of(
    store: Store, recipe: Recipe, progress: Progress = silent, snapshot: Snapshot | None = None, engine: Engine = HERE
) -> Study:
    """A study of the lake as it was at `snapshot`, by default now."""
    frozen = snapshot or _snapshot(store)
    load = partial(engine.dataset, store, frozen, recipe.weights)
    return Study(recipe, load, Memory(store, recipe, frozen, engine.name), progress)


def _despite_erasure(step: Callable[["Run"], Result]) -> Callable[["Run"], Result]:
    """An erasure or a compaction deletes files of the lake that a study may yet read. A new study finds the new."""

    @wraps(step)
    def attempt(run: "Run") -> Result:
        while True:
            try:
                return step(run)
            except Exception as error:
                if isinstance(error, EndcapError) or not run.outdated(error):
                    raise

    return attempt


class Run:
    """The steps of a job. Each may run twice, and in any process; the last alone does all that is left."""

    def __init__(self, store: Store, job: Job, progress: Progress = silent, engine: Engine = HERE) -> None:
        self._store, self._job, self._progress, self._engine = store, job, progress, engine
        self._began = job.snapshot.events

    @_despite_erasure
    def tune(self) -> None:
        self._study.tune()

    @_despite_erasure
    def evaluate(self) -> tuple[Evaluation | None, Rival | None]:
        return (self._study.evaluate(), self._rival()) if self._job.recipe.tune else (None, None)

    @_despite_erasure
    def fit(self) -> Manifest:
        if finished := self._store.versions.find(self._job.id):
            return finished
        settings, (evaluation, rival) = self._study.tune(), self.evaluate()
        model, dataset = self._study.fit(), self._study.dataset
        self._progress("saving", 0)
        tuning = self._job.reused
        if not tuning and evaluation and (self._study.trials or self._study.settled):
            size = self._store.lake.size(self._job.snapshot)
            tuning = Tuning(version=self._job.id, events=size, question=self._job.recipe.question)
        manifest = Manifest(
            version=self._job.id,
            created_at=datetime.now(UTC),
            model=self._job.recipe.model,
            settings=settings,
            snapshot=self._job.snapshot,
            launched=min([self._job.snapshot.products, *(each.launched for each in self._store.versions.all())]),
            events=dataset.event_count,
            customers=dataset.customer_count,
            products=len(dataset.products),
            evaluation=evaluation,
            rival=rival,
            tuning=tuning,
            recipe=self._job.asked.model_dump(mode="json"),
            buckets=buckets.write(model, dataset, self._store.versions.location / self._job.id),
        )
        forgotten = self._store.lake.forgotten
        if forgotten.pending() or forgotten.erased().events > self._job.snapshot.events:
            buckets.scrub(self._store.versions.location / self._job.id, forgotten)  # they were read before the erasure
        files = layout.head_files(model.head) | layout.shape_files(model.shapes)
        files |= layout.basis_files(Basis.of(model.head, dataset))
        return self._store.versions.write(manifest, files)

    def judge(self) -> Verdict:
        if verdict := self._store.versions.verdict(self._job.id):
            return verdict
        manifest, live = self.fit(), self._store.live(self._job.alias)
        verdict = gate.judge(Published(self._store, manifest), Published(self._store, live) if live else None)
        self._store.versions.record(self._job.id, verdict)
        return verdict

    def publish(self) -> Outcome:
        job, verdict = self._job, self.judge()
        outcome: Outcome = "refused"
        if verdict.passed:
            self._progress("publishing", 0)
            outcome = (
                "published" if job.id in self._store.promotions.change(job.alias, job.promoting).versions else "held"
            )
        manifest = self.fit().model_copy(update={"checksums": {}})
        self._store.runs.record(job.report(outcome, manifest=manifest, verdict=verdict))
        return outcome

    def outdated(self, error: Exception) -> bool:
        """Whether the lake's files have gone from under the study, which is then dropped."""
        began, self._began = self._began, self._store.lake.snapshot().events
        if gone := self._store.lake.erased_since(began) or self._store.lake.replaced(str(error)):
            vars(self).pop("_study", None)
        return gone

    def _rival(self) -> Rival | None:
        """The live version's recipe on the same hold-out, unless it is this one's or can no longer be fitted."""
        job, live = self._job, self._store.live(self._job.alias)
        if not live or (asked := Recipe.model_validate(live.recipe)).question == job.asked.question:
            return None
        theirs = Recipe(model=live.model, settings=live.settings, tune=False, prefilter=asked.prefilter, k=job.recipe.k)
        with suppress(InvalidInput, NotReady):
            return self._study.against(
                study_of(self._store, theirs, self._progress, job.snapshot, self._engine), live.version
            )
        return None

    @cached_property
    def _study(self) -> Study:
        return study_of(self._store, self._job.recipe, self._progress, self._job.snapshot, self._engine)


def _reusable(store: Store, snapshot: Snapshot, recipe: Recipe, live: Manifest) -> bool:
    """Whether it was tuned for this recipe, on between half and twice as many events as there are."""
    if recipe.retune or recipe.grid or not live.tuning or live.tuning.question != recipe.question:
        return False
    try:
        models.configured(live.model, live.settings)
    except InvalidInput:  # training anew is the cure for an outdated version
        return False
    return 0.5 <= store.lake.size(snapshot) / live.tuning.events <= 2


def _snapshot(store: Store) -> Snapshot:
    snapshot = store.lake.snapshot()
    if not snapshot.events:
        raise NotReady(f"there are no events in {store.url}: run `endcap import events FILE` first")
    return snapshot
