"""Outside ids, their hashes, and the dense indexes that stand for them within one model version."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from typing import Self

import numpy as np
import polars as pl
import polars_hash
from xxhash import xxh3_64_intdigest

from endcap.compute import Array
from endcap.limits import PARTITIONS


def hashed(text: pl.Expr) -> pl.Expr:
    """XXH3 as an int64. It is stored, so it cannot be Polars' own hash, which changes between releases."""
    return polars_hash.NonCryptographicHashingNameSpace(text).xxh3_64().reinterpret(signed=True)


def hash_of(text: str) -> int:
    """`hashed` for one string."""
    return (xxh3_64_intdigest(text.encode()) ^ 2**63) - 2**63


def digested(field: str) -> pl.Expr:
    """What stands for a person's id wherever the id itself must not be kept: 32 hex digits of a SHA-256."""
    text = pl.lit(f"endcap:{field}:") + pl.col(field)
    return polars_hash.CryptographicHashingNameSpace(text).sha2_256().str.head(32).alias(field)


def digest_of(field: str, value: str) -> str:
    """`digested` for one id."""
    return sha256(f"endcap:{field}:{value}".encode()).hexdigest()[:32]


def at(texts: pl.Series, indexes: Array) -> list[str]:
    """`gather` plans a query, which takes far longer than fetching a list's worth one by one."""
    return [texts[index] for index in indexes.tolist()] if len(indexes) < 50 else texts.gather(indexes).to_list()


@dataclass(frozen=True)
class Ids:
    """Distinct ids. `of` sorts them, so that a tie broken by index is broken by id."""

    names: pl.Series

    @classmethod
    def of(cls, *columns: pl.Series) -> Self:
        return cls(pl.concat([column.unique() for column in columns]).drop_nulls().unique().sort().rename("id"))

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def hashes(self) -> Array:
        return self.names.to_frame().select(hashed(pl.first())).to_series().to_numpy()

    def find(self, names: pl.Series) -> Array:
        """The index of each name, or -1."""
        known = self.names.to_frame("id").with_row_index()
        found = names.to_frame("id").join(known, on="id", how="left", maintain_order="left")
        return found["index"].cast(pl.Int32).fill_null(-1).to_numpy(writable=True)

    def find_hashes(self, hashes: Array) -> Array:
        """The index of the id with each hash, or -1."""
        order, ascending = self._by_hash
        place = np.searchsorted(ascending, hashes).clip(max=len(self) - 1)
        return np.where(ascending[place] == hashes, order[place], -1)

    def indexes(self, names: Iterable[str]) -> Array:
        """`find`, quick for the few ids of a request."""
        return self.find_hashes(np.array([hash_of(name) for name in names], np.int64))

    def known(self, names: Iterable[str]) -> Array:
        """The ascending indexes of those that are here."""
        found = self.indexes(names)
        return np.unique(found[found >= 0])

    def shard(self, index: int, count: int) -> Array:
        """The indexes that shard `index` of `count` owns."""
        return np.flatnonzero(self.hashes % PARTITIONS % count == index).astype(np.int32)

    @cached_property
    def _by_hash(self) -> tuple[Array, Array]:
        order = np.argsort(self.hashes).astype(np.int32)
        return order, self.hashes[order]
