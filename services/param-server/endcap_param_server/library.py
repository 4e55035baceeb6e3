"""The stored versions, opened for handing out."""

import time
from collections.abc import Collection, Iterator
from functools import lru_cache

import polars as pl

from endcap import limits
from endcap.errors import Corrupt, NotFound
from endcap.runtime.logs import log
from endcap.store import buckets, layout
from endcap.store.feed import Feed
from endcap.store.published import Published
from endcap.store.store import Store
from endcap.store.versions import MANIFEST

Files = Iterator[tuple[str, bytes]]
_RECHECK_SECONDS = 30  # someone may restore the file


class Library:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._open: dict[str, Published] = {}
        self._verified: set[str] = set()
        self._refused_until: dict[str, float] = {}
        self._bucket = lru_cache(maxsize=32)(self._read_bucket)
        self._tombstones = 0

    def targets(self) -> dict[str, str]:
        """What each alias should serve: its promoted version or, if that is damaged, the one before."""
        if self._tombstones != (commit := self._store.lake.forgotten.tombstones().commit):
            self._bucket, self._tombstones = lru_cache(maxsize=32)(self._read_bucket), commit
        aliases = self._store.promotions.aliases()
        found = {alias: next(filter(self._sound, versions), None) for alias, versions in aliases.items()}
        return {alias: version for alias, version in found.items() if version}

    def keep_only(self, versions: Collection[str]) -> None:
        self._open = {version: each for version, each in self._open.copy().items() if version in versions}
        self._verified.intersection_update(versions)

    def whole(self, version: str) -> Files:
        manifest = self._store.versions.manifest(version)
        for name in (MANIFEST, *manifest.checksums, *map(buckets.name, range(manifest.buckets))):
            yield name, self._store.versions.read(manifest, name)

    def head(self, version: str) -> Files:
        manifest = self._store.versions.manifest(version)
        for name in manifest.checksums:
            if name.startswith(layout.HEAD):
                yield name, self._store.versions.read(manifest, name)

    def slice(self, version: str, index: int, count: int) -> Files:
        limits.check_slice(index, count)
        model = self._opened(version).trained
        yield from self.head(version)
        yield from layout.shape_files(model.slice(model.head.encoding.products.shard(index, count))).items()

    def feed(self, version: str) -> Feed:
        return self._opened(version).feed(recording=True)

    def buckets(self, version: str) -> Iterator[dict[str, bytes]]:
        """Up to date, since a rollback may return to a version older than any customer's recent events."""
        return self._opened(version).current_buckets()

    def customer(self, version: str, customer_id: str) -> bytes:
        number = buckets.of(pl.Series([customer_id]), self._opened(version).manifest.buckets)[0]
        row: bytes = self._bucket(version, number).get(customer_id, b"")
        return row

    def _read_bucket(self, version: str, number: int) -> dict[str, bytes]:
        return self._opened(version).bucket(number)

    def _opened(self, version: str) -> Published:
        published = self._open.get(version) or Published(self._store, self._store.versions.manifest(version))
        return self._open.setdefault(version, published)

    def _sound(self, version: str) -> bool:
        if version not in self._verified and time.monotonic() > self._refused_until.get(version, 0):
            try:
                published = self._opened(version)
                published.trained  # noqa: B018 (opening checks its files, and slices are then cut from it)
                self._store.versions.verify_buckets(published.manifest)
                self._verified.add(version)
            except (Corrupt, NotFound) as error:
                log.error("refused a version", version=version, cause=str(error))
                self._refused_until[version] = time.monotonic() + _RECHECK_SECONDS
        return time.monotonic() > self._refused_until.get(version, 0)
