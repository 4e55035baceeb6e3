"""What a deployment holds and serves."""

from __future__ import annotations

import time
from contextlib import suppress
from typing import TYPE_CHECKING

from endcap import defaults
from endcap.errors import Unavailable
from endcap.online.settings import next_time
from endcap.runtime import experimenting, reports
from endcap.runtime.settings import Settings
from endcap.store import live
from endcap.store.store import Store
from endcap.v1.model_pb2 import AliasStatus, HitRate, ModelVersion, Status

if TYPE_CHECKING:
    from redis import Redis

_NOTE = "status"
_POLLS_PER_NOTE = 8
_STALE_NOTES = 4


def completed(report: Status, store: Store, settings: Settings) -> Status:
    """With all that the store knows. It comes after the backlog, so that an event in between counts at least once."""
    counts = store.lake.counts()
    report.events, report.customers, report.products = counts.events, counts.customers, counts.products
    report.estimated = counts.estimated
    report.model_version = report.aliases.get(defaults.ALIAS, "")
    report.models.extend(_alias(store, settings, alias) for alias in store.promotions.aliases())
    report.experiments.extend(map(experimenting.sent, store.experiments.in_effect().values()))
    return report


def with_backlog(report: Status, redis: Redis | None, tenant: str) -> Status:
    if redis:
        from endcap.store.stream import EventStream

        with suppress(Unavailable):
            report.undrained_events, report.undrained_seconds = EventStream(redis, live.Keys(tenant)).backlog()
    return report


def from_store(store: Store, settings: Settings) -> Status:
    """With what is promoted, and what a running parameter server has noted lately."""
    written = store.notes.names().get(_NOTE)
    fresh = written and time.time() - written.timestamp() < _STALE_NOTES * note_seconds(store)
    report = Status.FromString((fresh and store.notes.read(_NOTE)) or b"")
    report.ClearField("aliases")
    report.aliases.update(store.promotions.current())
    redis = live.connect(settings.redis_url) if settings.redis_url else None
    return completed(with_backlog(report, redis, store.tenant), store, settings)


def note(store: Store, report: Status | None) -> None:
    """Leave what only a running parameter server knows for commands that have no address, or take it away."""
    store.notes.delete([_NOTE]) if report is None else store.notes.write(_NOTE, report.SerializeToString())


def note_seconds(store: Store) -> float:
    return _POLLS_PER_NOTE * store.poll_seconds


def _alias(store: Store, settings: Settings, alias: str) -> AliasStatus:
    promotion, manifest, run = store.promotions.of(alias), store.live(alias), store.runs.last(alias)
    status = AliasStatus(
        alias=alias,
        promoted=reports.version(store, manifest) if manifest else ModelVersion(version=promotion.versions[0]),
        held=promotion.held_since is not None,
        last_run=reports.run(run) if run else None,
    )
    if (rate := store.served.hit_rates().get(alias)) and rate.version == promotion.versions[0]:
        status.hit_rate.CopyFrom(HitRate(recent=rate.recent, customers=rate.customers, earlier=rate.earlier))
    if run and (plan := settings.retraining.get(alias)) and plan.schedule and not status.held:
        status.next_run.FromDatetime(next_time(plan.schedule, run.started_at))
    return status
