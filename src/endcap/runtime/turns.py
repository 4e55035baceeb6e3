"""One job of a tenant at a time, and each of its steps on one worker.

The broker hands a step out again whenever it outlasts the visibility timeout. This saves the repeated work; that a
step takes effect once does not depend on it.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from redis import Redis, RedisError

from endcap.store import live

_DONE = b"done"
_MEMORY_SECONDS = 7 * 86_400


class Turns:
    def __init__(self, client: Redis, keys: live.Keys, seconds: int, unfinished: Callable[[str], bool]) -> None:
        self._client, self._keys, self._seconds, self._unfinished = client, keys, seconds, unfinished
        self._line = keys.named("jobs")

    def first(self) -> str | None:
        """The job whose turn it is."""
        with live.reachable():
            waiting: Any = self._client.lrange(self._line, 0, -1)
            for job_id in map(bytes.decode, waiting):
                if self._unfinished(job_id):
                    return job_id
                self._client.lrem(self._line, 0, job_id)
        return None

    def done(self, job_id: str, step: str) -> bool:
        with live.reachable():
            return bool(self._client.get(self._claim(job_id, step)) == _DONE)

    def claim(self, job_id: str, step: str) -> bool:
        """A job joins the line only once a worker has its step, so one that was never queued cannot block it."""
        with live.reachable():
            if self._client.lpos(self._line, job_id) is None:
                self._client.rpush(self._line, job_id)
            claim = self._claim(job_id, step)
            return self.first() == job_id and bool(self._client.set(claim, "taken", nx=True, ex=self._seconds))

    @contextmanager
    def working(self, job_id: str, step: str) -> Iterator[None]:
        """Keep a claim alive. It lapses if this process is killed."""
        claim, ended, done = self._claim(job_id, step), threading.Event(), False

        def renew() -> None:
            while not ended.wait(self._seconds / 4):
                with suppress(RedisError):
                    self._client.expire(claim, self._seconds)

        (thread := threading.Thread(target=renew, daemon=True)).start()
        try:
            yield
            done = True
        finally:
            ended.set()
            thread.join()
            with suppress(RedisError):
                self._client.set(claim, _DONE, ex=_MEMORY_SECONDS) if done else self._client.delete(claim)

    def _claim(self, job_id: str, step: str) -> str:
        return self._keys.named(f"job:{job_id}:{step}")
