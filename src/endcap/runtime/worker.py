"""A Celery worker beside a gRPC server, in a thread. The kernels release the GIL, so the server stays responsive."""

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

from celery.exceptions import Reject
from celery.worker import state as celery_state
from kombu.asynchronous import set_event_loop
from prometheus_client import Counter, Histogram

from endcap.errors import Cancelled, EndcapError, NotFound, NotReady, Unavailable
from endcap.runtime import logs
from endcap.runtime.jobs import DRIVE, STEPS, TASK, Jobs, steps_of
from endcap.runtime.logs import log
from endcap.runtime.server import Service
from endcap.runtime.settings import NO_REDIS, Settings
from endcap.store.runs import Outcome
from endcap.store.store import Store
from endcap.training.job import Job, Run
from endcap.v1 import trainer_pb2 as pb

_ATTEMPTS = 4  # steps that begin and never end, as when a worker runs out of memory
_OUTAGES = 60  # a second apart
_WAIT_SECONDS = 0.2
_SECONDS = Histogram(
    "endcap_job_step_seconds", "Time spent on steps of jobs.", ["tenant", "step"], buckets=[4**n for n in range(8)]
)
_JOBS = Counter("endcap_jobs", "Jobs that have ended.", ["tenant", "cause", "outcome"])


class Worker(Service):
    """A service that also takes the steps of one queue, if there is a broker."""

    def __init__(self, settings: Settings, queue: str) -> None:
        self.settings, self.store = settings, Store(settings.data, settings.tenant)
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None
        if settings.broker:
            for name, task in self.tasks().items():
                self.jobs.celery.task(name=name, shared=False, typing=False)(task)
            set_event_loop(None)  # or this worker would share the loop of another tenant's
            controller = self.jobs.celery.WorkController(
                pool="solo", queues=[queue], without_heartbeat=True, without_mingle=True, without_gossip=True
            )
            self._thread = threading.Thread(target=self._work, args=[controller], name="celery", daemon=True)
            self._thread.start()

    @cached_property
    def jobs(self) -> Jobs:
        if not self.settings.broker:
            raise NotReady(f"jobs are off: train with --data, or {NO_REDIS}")
        return Jobs(self.settings)

    def tasks(self) -> dict[str, Callable[..., None]]:
        return {TASK: self._take}

    def drive(self, job: Job) -> None:
        """Have a Spark driver carry the job as far as its verdict."""

    def published(self, job: Job) -> None:
        """Called when a job has promoted its version, before it counts as done."""

    def alive(self) -> bool:
        return not self._thread or self._thread.is_alive()

    async def leave(self) -> None:
        """Hand the current step back to the queue. Whoever takes it next reuses what it has finished."""
        self._stopping.set()
        celery_state.should_stop = 0
        if self._thread:
            await asyncio.to_thread(self._thread.join, 10)

    def _work(self, controller: Any) -> None:
        logs.tenant.set(self.settings.tenant)
        self.jobs.celery.set_current()  # for this thread, which looks its tasks up there
        controller.start()

    def _take(self, description: str, step: str) -> None:
        job, turns = Job.model_validate_json(description), self.jobs.turns
        try:
            if turns.done(job.id, step):
                return
            if not self.jobs.unfinished(job.id):
                self._cancelled(job)
            elif turns.claim(job.id, step):
                with turns.working(job.id, step):
                    self._attempt(job, step)
            else:  # to the back of the queue, since the step that it waits for may be behind it
                time.sleep(_WAIT_SECONDS)
                self.jobs.enqueue(job, step)
        except Unavailable as error:
            log.warning("will retry", job=job.id, step=step, cause=str(error))
            time.sleep(1)
            raise Reject(requeue=True) from None

    def _attempt(self, job: Job, step: str) -> None:
        try:
            if not self.jobs.update(job.id, pb.JOB_STATE_RUNNING):
                raise Cancelled
            if self.jobs.count(job.id, "unfinished", +1) > _ATTEMPTS:
                raise EndcapError(f"{step} was cut short {_ATTEMPTS} times: check the {STEPS[step]}'s log and memory")
            self._run(job, step)
        except Cancelled:
            self._cancelled(job)
        except Unavailable as error:
            self.jobs.count(job.id, "unfinished", -1)
            if self.jobs.count(job.id, "outages", +1) <= _OUTAGES:
                raise
            self._failed(job, str(error))
        except Reject:
            self.jobs.count(job.id, "unfinished", -1)
            raise
        except Exception as error:
            expected = isinstance(error, EndcapError)
            log.error("a job failed", job=job.id, step=step, cause=logs.cause(error), exc_info=not expected)
            cause = str(error) if expected else f"an internal error: see the {STEPS[step]}'s log"
            self._failed(job, cause)
        else:
            self.jobs.count(job.id, "unfinished", -1)

    def _run(self, job: Job, step: str) -> None:
        def progress(activity: str, done: float) -> None:
            if self._stopping.is_set():
                raise Reject(requeue=True)
            if not self.jobs.update(job.id, pb.JOB_STATE_RUNNING, {"activity": activity, "done": done}):
                raise Cancelled

        run = Run(self.store, job, progress)
        with _SECONDS.labels(self.settings.tenant, step).time():
            outcome = (partial(self.drive, job) if step == DRIVE else getattr(run, step))()
        log.info("finished a step", job=job.id, step=step)
        if later := steps_of(job)[steps_of(job).index(step) + 1 :]:
            self.jobs.enqueue(job, later[0])
            return
        if outcome == "published":
            self.published(job)
        self.jobs.update(job.id, pb.JOB_STATE_SUCCEEDED, {"activity": "", "done": 1})
        _JOBS.labels(self.settings.tenant, job.cause, outcome).inc()

    def _failed(self, job: Job, error: str) -> None:
        self._report(job, "failed", error)
        self.jobs.update(job.id, pb.JOB_STATE_FAILED, {"error": error})

    def _cancelled(self, job: Job) -> None:
        """Unless it has ended in another way."""
        with suppress(NotFound):
            if self.jobs.get(job.id).state == pb.JOB_STATE_CANCELLED:
                log.info("cancelled", job=job.id)
                self._report(job, "cancelled")

    def _report(self, job: Job, outcome: Outcome, error: str = "") -> None:
        _JOBS.labels(self.settings.tenant, job.cause, outcome).inc()
        with suppress(Unavailable):  # it may be the store that failed the job
            self.store.runs.record(job.report(outcome, error=error))
