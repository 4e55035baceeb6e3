"""The Parquet files of a Delta table. Endcap writes them all, so that the log holds nothing of their contents."""

import io
import json
import time
import uuid
from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl
from deltalake import DeltaTable
from deltalake.transaction import AddAction

from endcap.errors import Corrupt
from endcap.store.location import Location, sync

Sizes = Mapping[str, int]
"""Files by name, with their bytes."""


def listed(delta: DeltaTable | None) -> Sizes:
    """Oldest first."""
    if delta is None:
        return {}
    return dict(
        pl.DataFrame(delta.get_add_actions(flatten=True)).sort("modification_time")["path", "size_bytes"].rows()
    )


def count(part: AddAction) -> int:
    return int(json.loads(part.stats)["numRecords"])


@dataclass(frozen=True)
class Parts:
    location: Location
    empty: pl.DataFrame

    def scan(self, sizes: Sizes) -> pl.LazyFrame:
        if not sizes:
            return self.empty.lazy()
        if folder := self.location.folder:
            for name, size in sizes.items():
                if not (folder / name).is_file() or (folder / name).stat().st_size != size:
                    raise Corrupt(f"{folder / name} is missing or damaged: restore it from a backup")
        files = [f"{folder or self.location.url}/{name}" for name in sizes]
        return pl.scan_parquet(files, glob=False, hive_partitioning=False)

    def write(self, rows: pl.LazyFrame) -> list[AddAction]:
        """A file, if there are any rows. It is durable before the log names it; if that never does, it is vacuumed."""
        if not (records := int(rows.select(pl.len()).collect().item())):
            return []
        name = f"part-{uuid.uuid4()}.parquet"
        if folder := self.location.folder:
            folder.mkdir(parents=True, exist_ok=True)
            try:
                rows.sink_parquet(folder / name, compression="lz4")  # several times faster than deltalake's writer
            except BaseException:  # as when a purge deletes what it reads, and then it holds what was erased
                (folder / name).unlink(missing_ok=True)
                raise
            sync([folder / name, folder])
            size = (folder / name).stat().st_size
        else:
            rows.sink_parquet(file := io.BytesIO(), compression="lz4")
            self.location.write(name, file.getvalue())
            size = file.tell()
        return [AddAction(name, size, {}, int(time.time() * 1000), True, json.dumps({"numRecords": records}))]

    def stored(self) -> set[str]:
        """Those of every snapshot, and of writers that have not committed."""
        return {name for name in self.location.names() if name.startswith("part-")}
