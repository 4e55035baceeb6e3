"""Where a job's work is done: on this machine, unless `endcap.spark` gives another engine."""

from collections.abc import Iterator, Mapping

import polars as pl

from endcap.data.dataset import Dataset
from endcap.ranking.placements import Placement
from endcap.store.manifest import Manifest, Snapshot
from endcap.store.published import Published
from endcap.store.store import Store


class Engine:
    name = "one machine"
    """Engines of the same name give exactly the same results."""

    def dataset(self, store: Store, snapshot: Snapshot, weights: Mapping[str, float]) -> Dataset:
        return Dataset.of(store.lake.events(snapshot), store.lake.products(snapshot), weights)

    def lists(
        self, store: Store, manifest: Manifest, ids: pl.Series | None, n: int, placement: Placement
    ) -> Iterator[pl.DataFrame]:
        """A version's recommendations for these customers, or for all."""
        return Published(store, manifest).recommendations(ids, n, placement)


HERE = Engine()
