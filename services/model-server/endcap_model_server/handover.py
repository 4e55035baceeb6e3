"""A shard that is told to stop goes on serving until another has taken its place."""

import asyncio
import time

from endcap.runtime.logs import log
from endcap.v1.parameters_pb2 import HeartbeatRequest, HeartbeatResponse

ABANDONED_SECONDS = 120
"""A parameter server that is silent for this long has been removed, so no successor is coming."""
_NOTICE_SECONDS = 5  # a router that has not heard the new plan by then counts as gone


class Handover:
    def __init__(self) -> None:
        self._retiring, self._relieved, self._heard = False, False, -float("inf")

    def marked(self, report: HeartbeatRequest) -> HeartbeatRequest:
        report.retiring, report.leaving = self._retiring, self._relieved
        return report

    def follow(self, plan: HeartbeatResponse) -> None:
        self._relieved |= plan.relieved
        self._heard = time.monotonic()

    async def wait(self, seconds: float) -> None:
        self._retiring, deadline = True, time.monotonic() + seconds
        log.info("waiting for a successor")
        while not self._relieved:
            if time.monotonic() > min(deadline, self._heard + ABANDONED_SECONDS):
                log.warning("stopping without a successor")
                return
            await asyncio.sleep(0.1)
        await asyncio.sleep(_NOTICE_SECONDS)
