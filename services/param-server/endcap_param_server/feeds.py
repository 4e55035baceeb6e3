"""Keep a feed for each version that is being served, and pace their work so that it cannot crowd out the rest."""

import asyncio
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection
from contextlib import suppress

import polars as pl
from prometheus_client import Gauge

from endcap.freshness.changes import Changes
from endcap.runtime import logs
from endcap.runtime.logs import log
from endcap.runtime.server import Loop, every
from endcap.runtime.settings import Settings
from endcap.store.feed import Feed
from endcap.store.store import Store

_LAG = Gauge("endcap_feed_lag_seconds", "Since every served version last had all that is in the lake.", ["tenant"])
_BREATH, _LONGEST_REST = 0.05, 0.15
_LEARNING_REST = (1.0, 30.0)
_UNHEARD_BATCHES = 100


class Feeds:
    def __init__(self, settings: Settings, store: Store, start: Callable[[str], Feed]) -> None:
        self._settings, self._store, self._start = settings, store, start
        self._feeds: dict[str, Feed] = {}
        self._starting: dict[str, threading.Lock] = defaultdict(threading.Lock)
        self._resting: dict[str, list[float]] = defaultdict(lambda: [0.0, 0.0])
        """Until when each feed waits to learn from products again, and from events."""
        self._heard: list[pl.DataFrame] = []
        self._news, self._next_read, self._read_at = asyncio.Event(), 0.0, time.monotonic()

    def loops(self) -> list[Loop]:
        _LAG.labels(self._settings.tenant).set_function(lambda: time.monotonic() - self._read_at)
        return [every(_BREATH, self._follow_lake), every(0.2, self._learn)]

    def revisions(self) -> dict[str, str]:
        return {version: feed.revision for version, feed in self._feeds.copy().items()}

    def changes(self, version: str, since: str, pairs: bool) -> Changes:
        with self._starting[version]:
            feed = self._feeds[version] = self._feeds.get(version) or self._started(version)
        return feed.changes(since, pairs=pairs)

    def notify(self, events: pl.DataFrame | None, products: bool) -> None:
        if events is not None and len(self._heard) < _UNHEARD_BATCHES:
            self._heard.append(events)
        if products:
            self._next_read = 0
        self._news.set()

    def keep_only(self, versions: Collection[str]) -> None:
        for version in {*self._starting, *self._feeds}.difference(versions):
            for each in (self._feeds, self._starting, self._resting):
                each.pop(version, None)

    def _started(self, version: str) -> Feed:
        feed = self._start(version)
        try:
            self._teach(version, feed, pairs=True)
        except Exception as error:  # it can be served without, and `_learn` tries again
            log.warning("could not learn from the newest events", version=version, cause=logs.cause(error))
        feed.read(self._store.lake.snapshot())  # it has heard of nothing meanwhile
        return feed

    async def _follow_lake(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._news.wait(), max(0.0, self._next_read - time.monotonic()))
        self._news.clear()
        start, heard, self._heard = time.monotonic(), self._heard, []
        if due := start >= self._next_read:
            self._next_read = start + self._store.poll_seconds
        await asyncio.to_thread(self._take_in, heard, due)
        self._read_at = start if due else self._read_at
        await asyncio.sleep(min(2 * (time.monotonic() - start), _LONGEST_REST))

    def _take_in(self, heard: list[pl.DataFrame], due: bool) -> None:
        feeds, failure = list(self._feeds.copy().values()), None
        snapshot = self._store.lake.snapshot() if due and feeds else None
        for feed in feeds:
            try:
                if snapshot:
                    feed.read(snapshot)
                if heard:
                    feed.hear(pl.concat(heard), seconds=30 + 2 * self._settings.drain_seconds)
                feed.count()
            except Exception as error:  # one bad version must not hold up the others
                failure = error
        if failure:
            raise failure

    async def _learn(self) -> None:
        for version, feed in self._feeds.copy().items():
            waits = zip(feed.unlearned, self._resting[version], strict=True)
            products, events = (changed and time.monotonic() > until for changed, until in waits)
            if products or events:
                await asyncio.to_thread(self._teach, version, feed, pairs=events)

    def _teach(self, version: str, feed: Feed, *, pairs: bool) -> None:
        start = time.monotonic()
        try:
            feed.learn(pairs=pairs)
        finally:
            took, (least, most) = time.monotonic() - start, _LEARNING_REST
            self._resting[version][pairs] = start + took + (min(max(30 * took, least), most) if pairs else 2 * took)
