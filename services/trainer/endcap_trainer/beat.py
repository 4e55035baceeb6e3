"""Celery beat, in every trainer. Only the one that holds a lease in Redis sends ticks."""

from collections.abc import Callable
from contextlib import suppress

from celery.beat import Scheduler
from redis.exceptions import LockError

from endcap.runtime.jobs import Jobs
from endcap.store import live

TICK = "endcap.tick"


class Beat:
    def __init__(self, jobs: Jobs, seconds: float) -> None:
        lapse = 3 * seconds + 2  # for the locks of a trainer that is killed
        self._jobs, self._lease, self._looking = jobs, jobs.lock("beat", lapse), jobs.lock("look", lapse)
        self._scheduler = Scheduler(jobs.celery, lazy=True)
        # Ticks that pile up behind a long step expire.
        self._scheduler.add(
            name=TICK, task=TICK, schedule=seconds, options={"queue": "trainer", "expires": 2 * seconds}
        )

    def beat(self) -> None:
        with live.reachable():
            if self._lease.reacquire() if self._lease.owned() else self._lease.acquire():
                self._scheduler.tick()

    def alone(self, look: Callable[[], None]) -> None:
        """Act on a tick, unless a job is under way or another tick is being acted on."""
        with live.reachable(), suppress(LockError), self._looking:
            if self._jobs.turns.first() is None:
                look()
