"""The queue of training jobs: Celery carries each step to a worker, and Redis keeps each job's state."""

from collections.abc import Mapping
from typing import Any

from celery import Celery
from kombu.exceptions import OperationalError
from redis.lock import Lock

from endcap.errors import NotFound, Unavailable
from endcap.runtime.broker import Broker
from endcap.runtime.settings import Settings
from endcap.runtime.turns import Turns
from endcap.store import live
from endcap.training.job import Job
from endcap.v1 import trainer_pb2 as pb

_HERE = {"tune": "trainer", "evaluate": "evaluator", "fit": "trainer", "judge": "evaluator", "publish": "trainer"}
DRIVE = "drive"
STEPS = _HERE | {DRIVE: "trainer"}
"""The service that runs each step. All but `DRIVE` are methods of `Run`."""
TASK = "endcap.step"
ENDED = (pb.JOB_STATE_SUCCEEDED, pb.JOB_STATE_FAILED, pb.JOB_STATE_CANCELLED)
_LIFETIME = 7 * 86_400

# An ended job never changes, and one that is publishing can no longer be cancelled.
_UPDATE = f"""
local state, activity = unpack(redis.call('HMGET', KEYS[1], 'state', 'activity'))
if not state or tonumber(state) > {pb.JOB_STATE_RUNNING} then return 0 end
if activity == 'publishing' and ARGV[1] == '{pb.JOB_STATE_CANCELLED}' then return 0 end
redis.call('HSET', KEYS[1], 'state', unpack(ARGV))
return 1
"""


def steps_of(job: Job) -> list[str]:
    return [DRIVE, "publish"] if job.spark else list(_HERE)


class Jobs:
    def __init__(self, settings: Settings) -> None:
        broker = Broker.at(settings.broker)
        self._keys, self._client = live.Keys(settings.tenant), live.connect(settings.broker)
        self._update = self._client.register_script(_UPDATE)
        self.celery = Celery("endcap", broker=broker.url, set_as_current=False)
        self.turns = Turns(self._client, self._keys, settings.redelivery_seconds, self.unfinished)
        self.celery.conf.update(
            task_acks_late=True,
            task_reject_on_worker_lost=True,
            task_ignore_result=True,
            worker_prefetch_multiplier=1,
            worker_enable_remote_control=False,
            broker_connection_max_retries=None,
            broker_connection_retry_on_startup=True,
            broker_use_ssl=broker.certificates,
            broker_transport_options={
                **broker.options,
                "global_keyprefix": self._keys.named("celery:"),
                "visibility_timeout": settings.redelivery_seconds,
                "unacked_restore_interval": settings.redelivery_seconds / 4,
                "unacked_restore_throttle": 1,
                "unacked_mutex_expire": settings.redelivery_seconds,  # a worker may be killed while it sweeps
            },
        )

    def submit(self, job: Job) -> None:
        with live.reachable(), self._client.pipeline() as pipe:
            pipe.hset(self._key(job.id), mapping={"state": pb.JOB_STATE_QUEUED})
            pipe.expire(self._key(job.id), _LIFETIME)
            pipe.execute()
        self.enqueue(job, steps_of(job)[0])

    def enqueue(self, job: Job, step: str) -> None:
        try:
            self.celery.send_task(TASK, (job.model_dump_json(), step), queue=STEPS[step])
        except OperationalError as error:
            raise Unavailable(f"cannot use the broker: {error}") from error

    def get(self, job_id: str) -> pb.Job:
        with live.reachable():
            fields: Any = self._client.hmget(self._key(job_id), ["state", "activity", "done", "error"])
        state, activity, done, error = fields
        if state is None:
            raise NotFound(f"there is no job {job_id!r:.80}")
        return pb.Job(
            job_id=job_id,
            state=pb.JobState.ValueType(int(state)),
            activity=activity,
            done=float(done or 0),
            error=error,
        )

    def unfinished(self, job_id: str) -> bool:
        try:
            return self.get(job_id).state not in ENDED
        except NotFound:
            return False

    def update(self, job_id: str, state: int, fields: Mapping[str, str | float] = {}) -> bool:
        """False if it is too late for that."""
        with live.reachable():
            return bool(self._update([self._key(job_id)], [state, *(part for pair in fields.items() for part in pair)]))

    def count(self, job_id: str, counter: str, change: int) -> int:
        with live.reachable():
            count: Any = self._client.hincrby(self._key(job_id), counter, change)
        return int(count)

    def once(self, job_id: str, name: str, value: float) -> float:
        """The value that was first given under this name."""
        with live.reachable():
            self._client.hsetnx(self._key(job_id), name, str(value))
            first: Any = self._client.hget(self._key(job_id), name)
        return float(first)

    def lock(self, name: str, seconds: float) -> Lock:
        return Lock(self._client, self._keys.named(name), seconds, blocking=False, thread_local=False)

    def _key(self, job_id: str) -> str:
        return self._keys.named(f"job:{job_id}")
