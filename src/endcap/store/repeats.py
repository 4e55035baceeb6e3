"""Keep out of the lake the events that it already has."""

import tempfile
from collections.abc import Callable

import numpy as np
import polars as pl

from endcap.compute import Array
from endcap.data import events
from endcap.store.table import DELETE, Table

_FEW_KEYS = 100_000
_RUN_KEYS = 2**24


def unseen(batch: pl.LazyFrame, stored: Callable[[Array], Array]) -> pl.LazyFrame:
    """The first event of each key that is not `stored`. Only keys are held in memory."""
    keys = batch.select("key").collect().to_series()
    unwanted = stored(keys.to_numpy())
    if len(repeats := events.repeated(keys)):
        unwanted[repeats.filter(~keys[repeats].is_first_distinct())] = True
    if not unwanted.any():
        return batch
    marks = pl.LazyFrame({"unwanted": unwanted})
    return batch.clear() if unwanted.all() else pl.concat([batch, marks], how="horizontal").filter(~pl.col("unwanted"))


def among(rows: pl.LazyFrame, keys: Array) -> Array:
    """Which keys the rows have. Both are sorted, since a hash table of millions takes many times the memory."""
    if len(keys) <= _FEW_KEYS:
        rows = rows.filter(pl.col("key").is_in(pl.Series(keys).implode()))
    stored, found = rows.select("key").collect().to_series().to_numpy(writable=True), np.zeros(len(keys), bool)
    if len(stored):
        stored.sort()
        for part in np.array_split(np.argsort(keys), len(keys) // _FEW_KEYS + 1):
            wanted = keys[part]
            found[part] = stored.take(np.searchsorted(stored, wanted), mode="clip") == wanted
    return found


class KeyIndex:
    """For a writer that asks every few seconds, and cannot read all the keys each time.

    It keeps sorted runs in temporary files, at 8 bytes an event. Small runs are merged, so there are few to search.
    """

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
        runs = self._runs.copy()  # so that a failure midway loses none
        for batch in keys.collect_batches(chunk_size=_RUN_KEYS):
            run = batch.to_series().to_numpy()
            while runs and len(runs[-1]) <= min(2 * len(run), _RUN_KEYS - len(run)):
                run = np.concatenate([runs.pop(), run])
            if len(run):
                runs.append(_spilled(np.sort(run)))
        self._commit, self._runs = newest, runs


def _spilled(keys: Array) -> Array:
    with tempfile.TemporaryFile() as file:
        keys.tofile(file)
        return np.asarray(np.memmap(file, keys.dtype, "r"))
