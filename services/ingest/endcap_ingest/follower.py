"""Keep Redis's recent events in step with the lake, for what did not come through Redis or was lost from it."""

from typing import Any

import polars as pl
from redis import Redis

from endcap.store import live, recents
from endcap.store.store import Store


class Follower:
    def __init__(self, store: Store, client: Redis) -> None:
        self._store, self._client, self._keys = store, client, live.Keys(store.tenant)
        self._covered = self._keys.named("followed")

    def follow(self) -> None:
        """Redis records the commits that it has. If it is wiped, that goes too, and it is filled again."""
        promoted = (self._store.versions.find(versions[0]) for versions in self._store.promotions.aliases().values())
        needed = min((manifest.snapshot.events for manifest in promoted if manifest), default=None)
        if needed is None:
            return
        newest = self._store.lake.snapshot().events
        with live.reachable():
            covered: Any = self._client.get(self._covered)
            if not covered:
                self._client.set(self._covered, covered := f"{newest + 1} {newest}", nx=True)
        after, until = map(int, covered.split())
        if needed < after:
            rows = self._store.lake.arrivals(needed, newest)
        elif until < newest:  # live events are already there
            rows = self._store.lake.arrivals(max(needed, until), newest).filter(pl.col("import_id").is_not_null())
        else:
            return
        recents.add(self._client, self._keys, rows)
        with live.reachable():
            self._client.set(self._covered, f"{needed} {newest}", xx=True)  # unless it was wiped meanwhile
