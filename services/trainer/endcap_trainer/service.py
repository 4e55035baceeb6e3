"""TrainerService."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from importlib.util import find_spec
from typing import TYPE_CHECKING

import grpc
from celery.exceptions import Reject

from endcap import defaults
from endcap.errors import EndcapError, NotFound, NotReady, Unavailable
from endcap.online import retraining
from endcap.runtime import channels, reports
from endcap.runtime.jobs import ENDED
from endcap.runtime.logs import log
from endcap.runtime.recipes import recipe_of
from endcap.runtime.server import Loop, every
from endcap.runtime.settings import Settings
from endcap.runtime.worker import Worker
from endcap.training.job import Job
from endcap.v1 import trainer_pb2 as pb
from endcap.v1.model_pb2 import Recipe
from endcap.v1.parameters_pb2 import DescribeRequest
from endcap.v1.parameters_pb2_grpc import ParameterServiceStub
from endcap_trainer.beat import TICK, Beat

if TYPE_CHECKING:
    from endcap_trainer.drivers import Drivers

_FLIP_SECONDS = 60
_SWEEP_SECONDS = 3


class Trainer(Worker):
    descriptor = pb.DESCRIPTOR.services_by_name["TrainerService"]

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, "trainer")

    def SubmitJob(self, request: pb.SubmitJobRequest) -> pb.SubmitJobResponse:
        job = Job.new(self.store, recipe_of(request.recipe, self.settings), request.alias or defaults.ALIAS)
        self.submit(job, request.spark if request.HasField("spark") else None)
        return pb.SubmitJobResponse(job=self._describe(job.id))

    async def WatchJob(self, request: pb.WatchJobRequest) -> AsyncIterator[pb.WatchJobResponse]:
        sent = None
        while sent is None or sent.state not in ENDED:
            job = await asyncio.to_thread(self._describe, request.job_id)
            if job == sent:
                await asyncio.sleep(0.1)
            else:
                yield pb.WatchJobResponse(job=(sent := job))

    def CancelJob(self, request: pb.CancelJobRequest) -> pb.CancelJobResponse:
        self.jobs.update(request.job_id, pb.JOB_STATE_CANCELLED)
        return pb.CancelJobResponse(job=self._describe(request.job_id))

    def submit(self, job: Job, spark: pb.SparkSize | None = None) -> None:
        if spark is not None or self.settings.spark.by_default:
            asked = {field.name: value for field, value in (spark or pb.SparkSize()).ListFields()}
            job = job.model_copy(update={"spark": self.settings.spark.sized(**asked).sizing})
            _ = self._drivers  # which refuses at once if none can be started
        self.jobs.submit(job)
        self.store.runs.record(job.report("running"))

    def loops(self, port: int) -> list[Loop]:
        beat = [every(min(1, self.settings.check_seconds), self._beat)] if self.settings.retraining else []
        sweep = [every(_SWEEP_SECONDS, self._sweep)] if self.settings.spark.driver_template else []
        lost = [every(self.settings.check_seconds, self._report_lost)] if self.settings.broker else []
        return beat + sweep + lost

    def drive(self, job: Job) -> None:
        if not self.store.versions.verdict(job.id) and not self._drivers.follow(job, self._stopping):
            raise Reject(requeue=True)

    def tasks(self) -> dict[str, Callable[..., None]]:
        return super().tasks() | {TICK: self._tick}

    @cached_property
    def _clock(self) -> Beat:
        return Beat(self.jobs, self.settings.check_seconds)

    @cached_property
    def _drivers(self) -> "Drivers":
        if not self.settings.spark.driver_template:
            raise NotReady("this trainer starts no Spark drivers: set spark.driver_template, or train with --data")
        if not find_spec("kubernetes"):
            raise NotReady('Spark drivers need the k8s extra: run `pip install ".[k8s]"` in your clone of Endcap')
        from endcap_trainer.drivers import Drivers

        return Drivers(self.settings, self.jobs)

    def _sweep(self) -> None:
        self._drivers.sweep()

    def _report_lost(self) -> None:
        for alias in {*self.store.promotions.aliases(), *self.settings.retraining}:
            if (run := self.store.runs.last(alias)) and run.outcome == "running":
                try:
                    self.jobs.get(run.job_id)
                except NotFound:
                    self.store.runs.record(run.model_copy(update={"outcome": "failed", "error": "Redis lost the job"}))

    def _beat(self) -> None:
        self._clock.beat()

    def _tick(self) -> None:
        with suppress(Unavailable):  # the beat logs that Redis is down
            self._clock.alone(self._retrain)

    def _retrain(self) -> None:
        store, usual = self.store, recipe_of(Recipe(), self.settings)
        for alias, plan in self.settings.retraining.items():
            try:
                if cause := retraining.due(store, alias, plan, self.settings.online, datetime.now(UTC)):
                    self.submit(job := Job.new(store, retraining.recipe(store, alias, plan, usual), alias, cause))
                    log.info("retraining", alias=alias, cause=cause, job=job.id)
            except EndcapError as error:
                log.error("cannot retrain", alias=alias, cause=str(error))

    def _describe(self, job_id: str) -> pb.Job:
        job = self.jobs.get(job_id)
        if job.state == pb.JOB_STATE_SUCCEEDED and (manifest := self.store.versions.find(job_id)):
            job.result.CopyFrom(reports.version(self.store, manifest))
        return job

    def published(self, job: Job) -> None:
        """Wait for the flip, so that the caller's next request gets the new version, unless serving is down."""
        deadline, request = time.monotonic() + _FLIP_SECONDS, DescribeRequest(serving_only=True)
        with channels.channel(self.settings.param_server, self.settings) as channel, suppress(grpc.RpcError):
            while time.monotonic() < deadline and self.store.promotions.versions(job.alias)[0] == job.id:
                status = ParameterServiceStub(channel).Describe(request, timeout=_FLIP_SECONDS).status
                if not status.shards or status.aliases.get(job.alias) == job.id:
                    return
                time.sleep(0.2)
