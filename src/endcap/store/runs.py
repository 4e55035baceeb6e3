"""A report on each training run. It outlives the version that the run made."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from endcap import limits
from endcap.store.location import Location
from endcap.store.manifest import Manifest, Snapshot, Verdict

Cause = Literal["request", "schedule", "events", "drift"]
Outcome = Literal["running", "published", "refused", "held", "failed", "cancelled"]
KEPT = 1_000
"""For each alias."""


class Report(BaseModel, frozen=True):
    job_id: str
    alias: str
    cause: Cause
    started_at: datetime
    snapshot: Snapshot
    outcome: Outcome
    error: str = ""
    manifest: Manifest | None = None
    verdict: Verdict | None = None


class Runs:
    def __init__(self, location: Location) -> None:
        self._location = location

    def record(self, report: Report) -> None:
        folder, name = self._location / report.alias, f"{report.started_at:%Y%m%d-%H%M%S-%f}.json"
        folder.write(name, report.model_dump_json().encode(), replace=report.outcome != "running")
        folder.delete(sorted(folder.names())[:-KEPT])

    def newest(self, alias: str, count: int) -> list[Report]:
        limits.check_name("alias", alias)
        folder = self._location / alias
        contents = map(folder.read, sorted(folder.names(), reverse=True)[:count])
        return [Report.model_validate_json(content) for content in contents if content]

    def last(self, alias: str) -> Report | None:
        return next(iter(self.newest(alias, 1)), None)
