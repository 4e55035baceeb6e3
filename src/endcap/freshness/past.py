"""What customers had taken when a version was trained."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from endcap.compute import Array, sparse
from endcap.data.ids import Ids
from endcap.ranking.customers import Customers

TAKES = pl.Schema({"owner": pl.Int64(), "product": pl.Int32(), "time": pl.Int64(), "weight": pl.Float32()})
_NEWEST = 100  # of each customer's products, so that a crawler does not pair everything with everything


class _Bucket(NamedTuple):
    ids: Ids
    sizes: Array
    pairs: Array
    """Ascending: a customer's row << 32 | a product that they have taken. One more ends it."""
    indptr: Array
    newest: pl.DataFrame


class Past:
    """A bucket of customers is read when one of them first does something, and only a digest of it is kept."""

    def __init__(self, buckets: int, read: Callable[[int], tuple[Ids, Customers]]) -> None:
        self._count, self._read = buckets, read
        self._buckets: dict[int, _Bucket] = {}

    def known(self, owners: Array, products: Array) -> tuple[Array, Array]:
        """Whether each customer, by the hash of their id, had taken each product, and how many products they had."""
        known, sizes = np.zeros(len(owners), bool), np.zeros(len(owners), np.int32)
        for bucket, places, rows in self._found(owners):
            pairs = rows.astype(np.int64) << 32 | products[places]
            known[places], sizes[places] = (
                bucket.pairs[np.searchsorted(bucket.pairs, pairs)] == pairs,
                bucket.sizes[rows],
            )
        return known, sizes

    def takes(self, owners: Array) -> pl.DataFrame:
        """`TAKES`: the last time that these customers took each of their newest products, and its summed weight."""
        found = self._found(np.unique(owners))
        parts = (bucket.newest[sparse.gather(bucket.indptr, rows)[1]] for bucket, _, rows in found)
        return pl.concat([pl.DataFrame(schema=TAKES), *parts])

    def drop(self) -> None:
        """Read the buckets anew, since a customer may have been erased from them."""
        self._buckets = {}
        self.__dict__.pop("grams", None)

    @cached_property
    def grams(self) -> dict[str, Array]:
        """For each source that folds in, XᵀX over all customers' vectors, judging by one bucket."""
        vectors = {name: rows.astype(np.float64) for name, rows in self._read(0)[1].vectors.items()}
        return {name: self._count * np.einsum("ij,ik->jk", rows, rows) for name, rows in vectors.items()}

    def _found(self, owners: Array) -> Iterator[tuple[_Bucket, Array, Array]]:
        """Each bucket that has any of them, with their places in `owners` and their rows in it."""
        numbers, buckets = owners % self._count, self._buckets
        for number in np.unique(numbers).tolist():
            if number not in buckets:
                buckets[number] = _digest(*self._read(number))
            bucket, places = buckets[number], np.flatnonzero(numbers == number)
            if len(bucket.ids):
                rows = bucket.ids.find_hashes(owners[places])
                yield bucket, places[rows >= 0], rows[rows >= 0]


def _digest(ids: Ids, customers: Customers) -> _Bucket:
    histories, taken = customers.histories, customers.histories.strengths()
    rows = sparse.row_of_each(taken.indptr)
    pairs = rows << 32 | taken.columns
    last = np.searchsorted(histories.owners << 32 | histories.events["product"], pairs, side="right") - 1
    takes = pl.DataFrame(
        [ids.hashes[rows], taken.columns, histories.events["time"][last], taken.values], TAKES, orient="col"
    )
    newest = takes.filter(pl.col("time").rank("ordinal", descending=True).over("owner") <= _NEWEST)
    indptr = sparse.offsets(np.minimum(taken.lengths, _NEWEST))
    return _Bucket(ids, taken.lengths, np.append(pairs, np.iinfo(np.int64).max), indptr, newest)
