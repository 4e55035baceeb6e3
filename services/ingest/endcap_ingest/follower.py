"""Keep Redis's recent events in step with the lake, for what did not come through Redis or was lost from it."""

from typing import Any

import polars as pl
from redis import Redis

from endcap.store import live, recents, timelines
from endcap.store.counting import IMPORTED
from endcap.store.customer_rows import Loader
from endcap.store.store import Store


class Follower:
    def __init__(self, store: Store, client: Redis) -> None:
        self._store, self._client, self._keys = store, client, live.Keys(store.tenant)
        self._covered = self._keys.named("followed")

    def follow(self) -> None:
        """Redis records the commits that it has. If it is wiped, that goes too, and it is filled again."""
        promoted = map(self._store.versions.find, self._store.promotions.current().values())
        needed = min((manifest.snapshot.events for manifest in promoted if manifest), default=None)
        if needed is None:
            return
        newest = self._store.lake.snapshot().events
        with live.reachable():
            covered: Any = self._client.get(self._covered)
            if not covered:
                self._client.set(self._covered, covered := f"{newest + 1} {newest}", nx=True)
        after, until = map(int, covered.split())
        if needed >= after and until >= newest:
            return
        if undone := self._store.lake.undone_since(until):
            recents.drop_imported(self._client, self._keys)
            timelines.drop_imported(self._client, self._keys)
        rows = self._store.lake.rows(until=newest)
        if needed >= after:  # live events are already there
            rows = rows.filter(IMPORTED, pl.col("commit") > (0 if undone else until))
        recents.add(self._client, self._keys, rows.filter(pl.col("commit") > needed).drop_nulls("product_id"))
        timelines.add(self._client, self._keys, rows)  # no version has a row for a visitor
        if undone:  # routers have folded its events into some rows, so have the parameter server load them afresh
            Loader(self._client, self._keys).keep_only(())
        with live.reachable():
            self._client.set(self._covered, f"{needed} {newest}", xx=True)  # unless it was wiped meanwhile
