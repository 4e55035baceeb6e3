"""A Delta table in which each row knows the commit that added it."""

import io
import json
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import polars as pl
from deltalake import CommitProperties, DeltaTable, WriterProperties
from deltalake.exceptions import CommitFailedError, DeltaError, TableNotFoundError
from deltalake.transaction import AddAction

from endcap.errors import Corrupt
from endcap.store.location import Location, sync
from endcap.store.turns import holder, turns

SMALL_FILES = 16
"""How many small files may gather before they are compacted."""
_FILE_BYTES = (0, 2**17, 2**21, 2**25)  # files grow in stages, so that a few new rows do not rewrite a large one
_VACUUM_SECONDS = 600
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
    _next_vacuum: float = 0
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

    def append(self, choose: Callable[[pl.LazyFrame], pl.LazyFrame]) -> int:
        """Add the rows that `choose` picks in view of those already there, atomically, and count them.

        If another writer commits first, `choose` is asked again, so no lock is needed to keep out repeats.
        """
        with self._lock, self.location.reachable(DeltaError), turns(self.location) as attempts:
            for _ in attempts:
                delta = self._refreshed()
                seen = delta.version() if delta else 0
                rows = choose(self._scan(delta)).select(*self.schema, commit=pl.lit(seen + 1, pl.Int64))
                if not (count := int(rows.select(pl.len()).collect().item())):
                    break
                with suppress(CommitFailedError):
                    delta = delta or self._create()
                    if delta.version() == seen:
                        self._add_file(delta, rows, count)
                        break
            return count

    def delete(self, column: str, value: str) -> int:
        """Remove the rows that hold `value`, atomically and from every snapshot, and count them."""
        predicate = "{} = '{}'".format(column, value.replace("'", "''"))
        with self._lock, self.location.reachable(DeltaError), turns(self.location) as attempts:
            for _ in attempts:
                delta = self._refreshed()
                count = int(self._scan(delta).select((pl.col(column) == value).sum()).collect().item())
                if not (delta and count):
                    break
                with suppress(CommitFailedError):
                    delta.delete(predicate, _WRITER, commit_properties=_UNLESS_OVERTAKEN)
                    self._sync(delta)
                    break
            return count

    def deleted_since(self, commit: int) -> bool:
        """Whether a later commit has removed rows."""
        with self._lock, self.location.reachable(DeltaError):
            delta = self._refreshed()
            later = delta.history(delta.version() - commit) if delta and delta.version() > commit else []
        return any(entry.get("operation") == "DELETE" for entry in later)

    def compact(self) -> None:
        """Merge small files once there are enough of them, and delete those that were replaced long ago."""
        with self._lock, self.location.reachable(DeltaError), suppress(CommitFailedError):
            delta = self._refreshed()
            if delta is None or holder(self.location):
                return
            sizes = pl.DataFrame(delta.get_add_actions(flatten=True))["size_bytes"]
            for smaller, target in pairwise(_FILE_BYTES):
                if sizes.is_between(smaller // 2, target // 2).sum() < SMALL_FILES:
                    continue
                delta.optimize.compact(target_size=target, writer_properties=_WRITER)
                self._sync(delta)
            if time.monotonic() > self._next_vacuum:
                delta.vacuum(dry_run=False, full=True)
                self._next_vacuum = time.monotonic() + _VACUUM_SECONDS

    def _refreshed(self) -> DeltaTable | None:
        folder = self.location.folder
        with self.location.reachable(DeltaError), suppress(TableNotFoundError):
            if self._delta:
                self._delta.update_incremental()
            elif folder is None or folder.exists():
                self._delta = DeltaTable(folder or self.location.url)
        return self._delta

    def _scan(self, delta: DeltaTable | None) -> pl.LazyFrame:
        if delta is None or not (files := self._files(delta)):
            return self._empty.lazy()
        if folder := self.location.folder:
            for name, size in pl.DataFrame(delta.get_add_actions(flatten=True)).select("path", "size_bytes").rows():
                if not (folder / name).is_file() or (folder / name).stat().st_size != size:
                    raise Corrupt(f"{folder / name} is missing or damaged: restore it from a backup")
        return pl.scan_parquet(files, glob=False, hive_partitioning=False)

    def _files(self, delta: DeltaTable) -> list[str]:
        """deltalake percent-encodes the folder in its addresses, and Polars would take that literally."""
        return [f"{self.location.folder or self.location.url}/{uri.rpartition('/')[2]}" for uri in delta.file_uris()]

    def _create(self) -> DeltaTable:
        if self.location.folder:
            self.location.folder.mkdir(parents=True, exist_ok=True)
        schema = self._empty.to_arrow().schema
        address = self.location.folder or self.location.url
        return DeltaTable.create(address, schema, mode="ignore", configuration=_CONFIGURATION)

    def _add_file(self, delta: DeltaTable, rows: pl.LazyFrame, count: int) -> None:
        """The file is durable before the log names it. If the log never does, a later compaction deletes it."""
        name = f"part-{uuid.uuid4()}.parquet"
        size = self._write(name, rows)
        added = AddAction(name, size, {}, int(time.time() * 1000), True, json.dumps({"numRecords": count}))
        try:
            delta.create_write_transaction([added], "append", delta.schema(), commit_properties=_UNLESS_OVERTAKEN)
        except CommitFailedError:
            delta.update_incremental()
            if not any(file.endswith(name) for file in self._files(delta)):  # S3 may have lost only the answer
                self.location.delete([name])
                raise
        delta.update_incremental()
        self._sync(delta)

    def _write(self, name: str, rows: pl.LazyFrame) -> int:
        """Returns the file's size. Polars streams rows into it several times faster than deltalake's writer does."""
        if folder := self.location.folder:
            rows.sink_parquet(folder / name, compression="lz4")
            sync([folder / name, folder])
            return (folder / name).stat().st_size
        rows.sink_parquet(file := io.BytesIO(), compression="lz4")
        self.location.write(name, file.getvalue())
        return file.tell()

    def _sync(self, delta: DeltaTable) -> None:
        if folder := self.location.folder:
            log = folder / "_delta_log"
            newest = log / f"{delta.version():020}.json"
            sync([*map(Path, self._files(delta)), folder, folder.parent, log / f"{0:020}.json", newest, log])

    @property
    def _empty(self) -> pl.DataFrame:
        return pl.DataFrame(schema={**self.schema, "commit": pl.Int64})
