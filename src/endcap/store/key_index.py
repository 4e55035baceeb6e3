"""Which events the lake has, for a writer that asks every few seconds and cannot read all the keys each time."""

import tempfile

import numpy as np
import polars as pl

from endcap.compute import Array
from endcap.store.table import DELETE, Table

_RUN_KEYS = 2**24


class KeyIndex:
    """Sorted runs in temporary files, at 8 bytes an event. Small runs are merged, so there are few to search."""

    def __init__(self, table: Table) -> None:
        self._table, self._commit = table, 0
        self._runs: list[Array] = []

    def has(self, keys: Array) -> Array:
        self._follow()
        found = np.zeros(len(keys), bool)
        for run in self._runs:
            found |= run.take(np.searchsorted(run, keys), mode="clip") == keys
        return found

    def _follow(self) -> None:
        newest = self._table.commit()
        if self._commit and self._table.deleted_since(self._commit, [DELETE]):
            self._commit, self._runs = 0, []
        keys = self._table.rows(newest).filter(pl.col("commit") > self._commit).select("key")
        for batch in keys.collect_batches(chunk_size=_RUN_KEYS):
            run = batch.to_series().to_numpy()
            while self._runs and len(self._runs[-1]) <= min(2 * len(run), _RUN_KEYS - len(run)):
                run = np.concatenate([self._runs.pop(), run])
            if len(run):
                self._runs.append(_spilled(np.sort(run)))
        self._commit = newest


def _spilled(keys: Array) -> Array:
    with tempfile.TemporaryFile() as file:
        keys.tofile(file)
        return np.asarray(np.memmap(file, keys.dtype, "r"))
