"""A Delta table in which each row knows the commit that added it."""

import threading
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import polars as pl
from deltalake import CommitProperties, DeltaTable
from deltalake.exceptions import CommitFailedError, DeltaError, TableNotFoundError
from deltalake.transaction import AddAction, RemoveAction

from endcap.errors import Corrupt
from endcap.store.location import Location, sync
from endcap.store.parts import Parts, Sizes, count, listed
from endcap.store.turns import holder, turns

SMALL_FILES = 16
"""How many small files may gather before they are compacted."""
DELETE, PURGE = "delete", "purge"
_FILE_BYTES = (0, 2**16, 2**20, 2**24)  # files grow in stages, so that a few new rows do not rewrite a large one
_VACUUM_SECONDS = 600
_CONFIGURATION = {
    # Readers find old snapshots by the commit column, so replaced files need only outlast a running read.
    "delta.deletedFileRetentionDuration": "interval 1 hour",
    "delta.logRetentionDuration": "interval 1 day",
}


class Edit(NamedTuple):
    touches: pl.Expr
    """Which rows change. Files that have none stay as they are."""
    apply: Callable[[pl.LazyFrame], pl.LazyFrame]

    @classmethod
    def dropping(cls, unwanted: pl.Expr) -> "Edit":
        return cls(unwanted, lambda rows: rows.remove(unwanted))


class _Change(NamedTuple):
    added: Sequence[AddAction] = ()
    removed: Collection[str] = ()
    kind: str = ""
    """Why rows are gone, if any are."""


@dataclass
class Table:
    location: Location
    schema: pl.Schema
    _delta: DeltaTable | None = None
    _next_vacuum: float = 0
    _lock: threading.RLock = field(default_factory=threading.RLock)

    def __post_init__(self) -> None:
        self._parts = Parts(self.location, pl.DataFrame(schema={**self.schema, "commit": pl.Int64}))

    def commit(self) -> int:
        """The newest commit. Rows are added from commit 1 on."""
        with self._lock:
            delta = self._refreshed()
            return delta.version() if delta else 0

    def rows(self, until: int | None = None) -> pl.LazyFrame:
        """The rows as they stood at commit `until`, by default the newest."""
        with self._lock:
            try:
                rows = self._parts.scan(listed(self._refreshed()))
            except Corrupt:  # unless a purge has just replaced the file
                rows = self._parts.scan(listed(self._refreshed()))
        return rows if until is None else rows.filter(pl.col("commit") <= until)

    def append(self, choose: Callable[[pl.LazyFrame], pl.LazyFrame]) -> int:
        """Add the rows that `choose` picks in view of those already there, atomically, and count them.

        If another writer commits first, `choose` is asked again, so no lock is needed to keep out repeats.
        """

        def plan(files: Sizes, commit: int) -> _Change | None:
            rows = choose(self._parts.scan(files)).select(*self.schema, commit=pl.lit(commit, pl.Int64))
            return _Change(added) if (added := self._parts.write(rows)) else None

        change = self._change(plan)
        return sum(map(count, change.added)) if change else 0

    def delete(self, column: str, value: str) -> int:
        """Remove the rows that hold `value`, atomically and from every snapshot, and count them."""
        return self.rewrite(lambda _: Edit.dropping(pl.col(column) == value), DELETE)

    def rewrite(self, choose: Callable[[pl.LazyFrame], Edit], kind: str = "") -> int:
        """Apply the edit that `choose` makes in view of the rows, and count those that it touches."""
        touched = 0

        def plan(files: Sizes, commit: int) -> _Change | None:
            nonlocal touched
            edit, each = choose(self._parts.scan(files)), {n: self._parts.scan({n: size}) for n, size in files.items()}
            counts = {name: rows.filter(edit.touches).select(pl.len()).collect().item() for name, rows in each.items()}
            removed, touched = [name for name in files if counts[name]], sum(counts.values())
            added = [part for name in removed for part in self._parts.write(edit.apply(each[name]))]
            return _Change(added, removed, kind) if removed or kind == PURGE else None

        self._change(plan)
        return touched

    def purge(self, choose: Callable[[pl.LazyFrame], Edit]) -> None:
        """Rewrite, and leave no file of an earlier snapshot.

        It commits even if no row changes. That makes every writer under way choose again, so its file can go too.
        """
        before: set[str] = set()

        def noting(rows: pl.LazyFrame) -> Edit:
            before.update(self._parts.stored())
            return choose(rows)

        self.rewrite(noting, PURGE)
        with self._lock:
            self.location.delete(before.difference(listed(self._refreshed())))

    def deleted_since(self, commit: int, kinds: Collection[str] = (DELETE, PURGE)) -> bool:
        """Whether a later commit has removed rows, or may have, since the log no longer reaches back that far."""
        with self._lock, self.location.reachable(DeltaError):
            delta = self._refreshed()
            if delta is None or (commits := delta.version() - commit) <= 0:
                return False
            later = list(delta.history(commits))
        return len(later) < commits or any(entry.get("endcap") in kinds for entry in later)

    def lists(self, name: str) -> bool:
        """Whether that file is a part of the table now."""
        with self._lock:
            return name in listed(self._refreshed())

    def compact(self) -> None:
        """Merge small files once there are enough of them, and delete those that were replaced long ago."""

        def plan(files: Sizes, commit: int) -> _Change | None:
            for least, most in pairwise(_FILE_BYTES):
                if len(small := {name: size for name, size in files.items() if least < size <= most}) >= SMALL_FILES:
                    return _Change(self._parts.write(self._parts.scan(small)), small)
            return None

        with self._lock, self.location.reachable(DeltaError), suppress(CommitFailedError):
            if (delta := self._refreshed()) is None or holder(self.location):
                return
            while self._change(plan):
                pass
            if time.monotonic() > self._next_vacuum:
                delta.vacuum(dry_run=False, full=True)
                self._next_vacuum = time.monotonic() + _VACUUM_SECONDS

    def _change(self, plan: Callable[[Sizes, int], _Change | None]) -> _Change | None:
        """Commit what `plan` makes of the files, for the commit of that number. If overtaken, it is asked again."""
        with self._lock, self.location.reachable(DeltaError), turns(self.location) as attempts:
            for _ in attempts:
                delta = self._refreshed()
                seen = delta.version() if delta else 0
                try:
                    change = plan(listed(delta), seen + 1)
                except Exception:
                    if self.commit() == seen:
                        raise
                    continue  # a purge may have deleted a file that it was reading or writing
                if change is None or self._commit(change, seen):
                    break
            return change

    def _commit(self, change: _Change, seen: int) -> bool:
        names, now = {part.path for part in change.added}, int(time.time() * 1000)
        actions: list[AddAction | RemoveAction] = [RemoveAction(name, True, now) for name in change.removed]
        actions += change.added
        properties = CommitProperties(max_commit_retries=0, custom_metadata={"endcap": change.kind})
        try:
            if (delta := self._delta or self._create()).version() != seen:
                raise CommitFailedError
            delta.create_write_transaction(actions, "append", delta.schema(), commit_properties=properties)
        except CommitFailedError:
            if names.isdisjoint(listed(self._refreshed())):  # or else S3 has lost only the answer
                self.location.delete(names)
                return False
        if folder := self.location.folder:
            log = folder / "_delta_log"
            sync([folder, folder.parent, log / f"{0:020}.json", log / f"{seen + 1:020}.json", log])
        return True

    def _refreshed(self) -> DeltaTable | None:
        folder = self.location.folder
        with self.location.reachable(DeltaError), suppress(TableNotFoundError):
            if self._delta:
                self._delta.update_incremental()
            elif folder is None or folder.exists():
                self._delta = DeltaTable(folder or self.location.url)
        return self._delta

    def _create(self) -> DeltaTable:
        if self.location.folder:
            self.location.folder.mkdir(parents=True, exist_ok=True)
        address, schema = self.location.folder or self.location.url, self._parts.empty.to_arrow().schema
        return DeltaTable.create(address, schema, mode="ignore", configuration=_CONFIGURATION)
