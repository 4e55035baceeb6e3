"""`Blocks` as RDDs with a partition for each block.

Maps are only noted. When a result is needed, all those since the last cache or shuffle run as one function, so that
a block passes between Java and Python once.
"""

from __future__ import annotations

import functools
import pickle
import secrets
import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from operator import itemgetter
from typing import Any, TypeVar

from pyspark import RDD, SparkContext, StorageLevel

from endcap.compute.blocks import Blocks
from endcap.errors import Corrupt
from endcap.spark.plans import Address, Mapped, Stored, fused
from endcap.store.location import Location

T = TypeVar("T", covariant=True)
U = TypeVar("U")

_LONGEST_LINEAGE = 48  # caches and shuffles: a dozen sweeps of ALS
_FAN_IN = 16
_ONLY = itemgetter(0)


@dataclass(frozen=True)
class Cluster:
    context: SparkContext
    scratch: Location
    """For checkpoints. Spark's own need a Hadoop file system, or are lost with their executor."""
    unused: list[RDD[Any]] = field(default_factory=list)
    """Caches to drop. A finaliser may interrupt a call to Java, so it cannot make one."""

    def spread(self, values: Iterable[U]) -> OnSpark[U]:
        listed = list(values)
        return OnSpark(self, len(listed), Stored.of(self.context.parallelize(listed, len(listed)))).map(_ONLY)


class OnSpark(Blocks[T]):
    def __init__(self, cluster: Cluster, count: int, step: Stored | Mapped) -> None:
        self._cluster, self._count, self._step = cluster, count, step

    def __len__(self) -> int:
        return self._count

    def spread(self, values: Iterable[U]) -> OnSpark[U]:
        return self._cluster.spread(values)

    def map(self, work: Callable[..., U], *others: Blocks[Any]) -> OnSpark[U]:
        steps = [each._step for each in (self, *others) if isinstance(each, OnSpark)]
        return OnSpark(self._cluster, self._count, Mapped(work, steps))

    def keep(self) -> OnSpark[T]:
        stored = fused(self._step)
        if stored.depth > _LONGEST_LINEAGE:
            stored = fused(self._checkpointed()._step)
        stored.rdd.persist(StorageLevel.MEMORY_AND_DISK_DESER)
        weakref.finalize(stored, self._cluster.unused.append, stored.rdd)
        return OnSpark(self._cluster, self._count, stored).map(_ONLY)

    def exchange(self: OnSpark[Sequence[U]]) -> OnSpark[list[U]]:
        return self._shuffled(self._count, lambda _, messages: enumerate(messages))

    def collect(self) -> list[T]:
        while self._cluster.unused:
            self._cluster.unused.pop().unpersist()
        stored = fused(self._step)
        values = [letter.value for _, letter in stored.rdd.collect()]
        stored.release()
        return values

    def reduce(self, combine: Callable[[T, T], T]) -> T:
        """In a tree of fixed shape, so that no process holds many values at once."""
        if self._count <= _FAN_IN:
            return super().reduce(combine)
        groups = self._shuffled(-(-self._count // _FAN_IN), lambda number, value: [(number // _FAN_IN, value)])
        fewer: OnSpark[T] = groups.map(lambda values: functools.reduce(combine, values))
        return fewer.reduce(combine)

    def _shuffled(self, count: int, address: Address) -> OnSpark[list[Any]]:
        return OnSpark(self._cluster, count, fused(self._step, address).shuffled(count))

    def _checkpointed(self) -> OnSpark[T]:
        """The same values, with no lineage but the store. A file is read only if it is the one that was written."""
        scratch = self._cluster.scratch.url

        def save(value: Any) -> tuple[str, bytes]:
            name, content = secrets.token_hex(12), pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
            Location(scratch).write(name, content)
            return name, sha256(content).digest()

        def load(saved: tuple[str, bytes]) -> Any:
            if sha256(content := Location(scratch).read(saved[0]) or b"").digest() != saved[1]:
                raise Corrupt(f"a checkpoint in {scratch} is missing or damaged: train again")
            return pickle.loads(content)

        return self.spread(self.map(save).collect()).map(load)
