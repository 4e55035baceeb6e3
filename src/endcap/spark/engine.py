"""Read the lake, and write an export, on executors."""

import io
from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl

from endcap import limits
from endcap.data.dataset import Dataset
from endcap.errors import NotReady
from endcap.ranking.placements import Placement
from endcap.spark.blocks import Cluster
from endcap.store import counting
from endcap.store.location import Location
from endcap.store.manifest import Manifest, Snapshot
from endcap.store.published import Published
from endcap.store.store import Store
from endcap.training.engine import Engine

_FEWEST_BLOCKS, _MOST_BLOCKS = 2, 512  # an exchange has a message for every pair of blocks


class Spark(Engine):
    def __init__(self, cluster: Cluster, block_events: int) -> None:
        self.name = f"Spark, in blocks of {block_events} events"
        self._cluster, self._block_events = cluster, block_events

    def dataset(self, store: Store, snapshot: Snapshot, weights: Mapping[str, float]) -> Dataset:
        """The data alone decides the number of blocks, so the model does not depend on the executors."""
        count = int(np.clip(np.ceil(store.lake.size(snapshot) / self._block_events), _FEWEST_BLOCKS, _MOST_BLOCKS))
        events = counting.counted(self._cluster.spread(store.lake.slices(snapshot, count)))
        return Dataset.of_parts(events, store.lake.products(snapshot), weights)

    def lists(
        self, store: Store, manifest: Manifest, ids: pl.Series | None, n: int, placement: Placement
    ) -> Iterator[pl.DataFrame]:
        """Executors write a file for each bucket, and those pass through here one at a time."""
        limits.check_list_length(n)
        url, tenant, folder = store.url, store.tenant, self._cluster.scratch / "lists"

        def write(numbers: range, scratch: str = folder.url) -> list[str]:
            names: list[str] = []
            for table in Published(Store(url, tenant), manifest).recommendations(ids, n, placement, numbers):
                table.write_parquet(content := io.BytesIO())
                names.append(f"{numbers[0]}-{len(names)}.parquet")
                Location(scratch).write(names[-1], content.getvalue())
            return names

        tasks = min(manifest.buckets, 2 * self._cluster.context.defaultParallelism)
        shares = self._cluster.spread(range(first, manifest.buckets, tasks) for first in range(tasks))
        for names in shares.map(write).collect():
            for name in names:
                if not (content := folder.read(name)):
                    raise NotReady("a customer was forgotten meanwhile: export again")
                yield pl.read_parquet(content)
