"""A Delta table in which each row knows the commit that added it."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl
from deltalake import CommitProperties, DeltaTable, WriterProperties, write_deltalake
from deltalake.exceptions import CommitFailedError, DeltaError, TableNotFoundError

from endcap.store.location import Location, sync

SMALL_FILES = 16
"""How many small files may gather before they are compacted."""
_FILE_BYTES = 32 * 2**20
_CONFIGURATION = {
    # Readers find old snapshots by the commit column, so replaced files need only outlast a running read.
    "delta.deletedFileRetentionDuration": "interval 1 hour",
    "delta.logRetentionDuration": "interval 1 day",
}
_WRITER = WriterProperties(compression="SNAPPY")
_UNLESS_OVERTAKEN = CommitProperties(max_commit_retries=0)


@dataclass
class Table:
    location: Location
    schema: pl.Schema
    _delta: DeltaTable | None = None
    _lock: threading.RLock = field(default_factory=threading.RLock)

    def commit(self) -> int:
        """The newest commit. Rows are added from commit 1 on."""
        with self._lock:
            delta = self._refreshed()
            return delta.version() if delta else 0

    def rows(self, until: int | None = None) -> pl.LazyFrame:
        """The rows as they stood at commit `until`, by default the newest."""
        with self._lock:
            rows = self._scan(self._refreshed())
        return rows if until is None else rows.filter(pl.col("commit") <= until)

    def append(self, choose: Callable[[pl.LazyFrame], pl.DataFrame]) -> int:
        """Add the rows that `choose` picks in view of those already there, atomically, and count them.

        If another writer commits first, `choose` is asked again, so no lock is needed to keep out repeats.
        """
        with self._lock, self.location.reachable(DeltaError):
            while True:
                delta = self._refreshed()
                rows = choose(self._scan(delta))
                if rows.is_empty():
                    return 0
                with suppress(CommitFailedError):
                    if delta is None:
                        self._create()
                        continue
                    rows = rows.with_columns(commit=pl.lit(delta.version() + 1, pl.Int64))
                    write_deltalake(
                        delta, rows, mode="append", writer_properties=_WRITER, commit_properties=_UNLESS_OVERTAKEN
                    )
                    self._sync(delta)
                    return len(rows)

    def compact(self) -> None:
        """Merge small files once there are enough of them, and delete those that were replaced long ago."""
        with self._lock, self.location.reachable(DeltaError), suppress(CommitFailedError):
            delta = self._refreshed()
            if delta is None:
                return
            sizes = pl.DataFrame(delta.get_add_actions(flatten=True))["size_bytes"]
            if (sizes < _FILE_BYTES // 2).sum() >= SMALL_FILES:
                delta.optimize.compact(target_size=_FILE_BYTES, writer_properties=_WRITER)
                self._sync(delta)
                delta.vacuum(dry_run=False, full=True)

    def _refreshed(self) -> DeltaTable | None:
        folder = self.location.folder
        with self.location.reachable(DeltaError), suppress(TableNotFoundError):
            if self._delta:
                self._delta.update_incremental()
            elif folder is None or folder.exists():
                self._delta = DeltaTable(folder or self.location.url)
        return self._delta

    def _scan(self, delta: DeltaTable | None) -> pl.LazyFrame:
        if delta is None or not (files := delta.file_uris()):
            return self._empty.lazy()
        return pl.scan_parquet(files, glob=False, hive_partitioning=False)

    def _create(self) -> None:
        if self.location.folder:
            self.location.folder.mkdir(parents=True, exist_ok=True)
        schema = self._empty.to_arrow().schema
        address = self.location.folder or self.location.url
        DeltaTable.create(address, schema, mode="ignore", configuration=_CONFIGURATION)

    def _sync(self, delta: DeltaTable) -> None:
        if folder := self.location.folder:
            log = folder / "_delta_log"
            newest = log / f"{delta.version():020}.json"
            sync([*map(Path, delta.file_uris()), folder, folder.parent, log / f"{0:020}.json", newest, log])

    @property
    def _empty(self) -> pl.DataFrame:
        return pl.DataFrame(schema={**self.schema, "commit": pl.Int64})
