"""Start a job's Spark driver, and follow it to its end.

All that is known of a driver is in Kubernetes and Redis, so any trainer that is handed the step carries on with it.
"""

import time
from datetime import datetime
from threading import Event

from endcap.errors import Cancelled, EndcapError, Unavailable
from endcap.runtime.jobs import Jobs
from endcap.runtime.settings import Settings
from endcap.training.job import Job
from endcap.v1.trainer_pb2 import JOB_STATE_RUNNING
from endcap_trainer.pods import Pod, Pods, trouble

_LOOK_SECONDS = 1
_MOST_DRIVERS = 3


class Drivers:
    def __init__(self, settings: Settings, jobs: Jobs) -> None:
        self._pods, self._jobs, self._start_seconds = Pods(settings), jobs, settings.spark.start_seconds

    def follow(self, job: Job, leaving: Event) -> bool:
        """True once the driver has succeeded. False if this trainer is `leaving`, which lets the driver run on."""
        assert job.spark
        deadline = self._jobs.once(job.id, "deadline", time.time() + job.spark.deadline_seconds)
        notes: dict[str, str] = {}
        while not leaving.is_set():
            try:
                if self._look(job, deadline, notes):
                    return True
                notes.pop("the trainer", None)
            except Unavailable as error:  # the driver is none the worse for it
                notes["the trainer"] = str(error)
            if time.time() >= deadline:
                activity, seconds = self._jobs.get(job.id).activity or "waiting", job.spark.deadline_seconds
                raise _failure(f"it passed its deadline of {seconds:,} s while {activity}", notes)
            leaving.wait(_LOOK_SECONDS)
        return False

    def sweep(self) -> None:
        """Delete the pods of the jobs that have ended, in whatever way."""
        for job_id in self._pods.jobs():
            if not self._jobs.unfinished(job_id):
                self._pods.remove(job_id)

    def _look(self, job: Job, deadline: float, notes: dict[str, str]) -> bool:
        """Whether it has succeeded. `notes` keeps what was last wrong, since Spark deletes executors that fail."""
        if not self._jobs.unfinished(job.id):
            raise Cancelled
        executors = {pod["metadata"]["name"]: pod for pod in self._pods.of(job.id)}
        driver = executors.pop(job.pod, None)
        if driver and driver["status"]["phase"] == "Succeeded":
            return True
        notes["the driver's pod"] = trouble(driver) if driver else ""
        if staying := [pod for pod in executors.values() if "deletionTimestamp" not in pod["metadata"]]:
            notes["an executor's pod"] = max(map(trouble, staying), key=len)
        if time.time() < deadline:
            self._check(job, driver, notes) if driver else self._start(job, deadline)
        return False

    def _start(self, job: Job, deadline: float) -> None:
        """Another driver, as after a node was drained, reuses the trials that the last one finished."""
        if self._jobs.count(job.id, "drivers", 0) >= _MOST_DRIVERS:
            raise EndcapError(f"its Spark driver was deleted {_MOST_DRIVERS} times")
        self._jobs.update(job.id, JOB_STATE_RUNNING, {"activity": "starting the Spark driver", "done": 0, "error": ""})
        self._pods.start(job, int(deadline - time.time()) + 1)
        self._jobs.count(job.id, "drivers", +1)

    def _check(self, job: Job, driver: Pod, notes: dict[str, str]) -> None:
        phase, metadata = driver["status"]["phase"], driver["metadata"]
        if "deletionTimestamp" in metadata:
            return
        if phase == "Failed":
            if said := self._jobs.get(job.id).error:
                del notes["the driver's pod"]
            raise _failure(said or "its Spark driver has stopped", notes)
        age = time.time() - datetime.fromisoformat(metadata["creationTimestamp"]).timestamp()
        if phase == "Pending" and age > self._start_seconds:
            raise _failure(f"its Spark driver did not start in {self._start_seconds:,} s", notes)


def _failure(cause: str, notes: dict[str, str]) -> EndcapError:
    return EndcapError("; ".join([cause, *(f"{subject}: {note}" for subject, note in notes.items() if note)]))
