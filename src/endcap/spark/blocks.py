"""`Blocks` as RDDs with one record in each partition.

Maps are only noted. When a result is needed, all those since the last cache or shuffle run as one function, so that
a block passes between Java and Python once.
"""

from __future__ import annotations

import functools
import gc
import pickle
import secrets
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any, TypeVar

from pyspark import RDD, SparkContext, StorageLevel

from endcap.compute.blocks import Blocks
from endcap.errors import Corrupt
from endcap.store.location import Location

T = TypeVar("T", covariant=True)
U = TypeVar("U")

_LONGEST_LINEAGE = 48  # caches and shuffles: a dozen sweeps of ALS
_FAN_IN = 16


@dataclass(frozen=True)
class Cluster:
    context: SparkContext
    scratch: Location
    """For checkpoints. Spark's own need a Hadoop file system, or are lost with their executor."""
    unused: list[RDD[Any]] = field(default_factory=list)
    """Caches to drop. A finaliser may interrupt a call to Java, so it cannot make one."""

    def spread(self, values: Iterable[U]) -> OnSpark[U]:
        listed = list(values)
        return OnSpark(self, len(listed), _Stored(self.context.parallelize(listed, len(listed))))


@dataclass(eq=False)
class _Stored:
    rdd: RDD[Any]
    depth: int = 0
    needs: list[_Stored] = field(default_factory=list)
    """Holds the caches that it is made from, until it has been made."""

    def release(self) -> None:
        while self.needs:
            self.needs.pop().release()


@dataclass(frozen=True, eq=False)
class _Mapped:
    work: Callable[..., Any]
    inputs: list[_Stored | _Mapped]


class OnSpark(Blocks[T]):
    def __init__(self, cluster: Cluster, count: int, step: _Stored | _Mapped) -> None:
        self._cluster, self._count, self._step = cluster, count, step

    def __len__(self) -> int:
        return self._count

    def spread(self, values: Iterable[U]) -> OnSpark[U]:
        return self._cluster.spread(values)

    def map(self, work: Callable[..., U], *others: Blocks[Any]) -> OnSpark[U]:
        steps = [each._step for each in (self, *others) if isinstance(each, OnSpark)]
        return OnSpark(self._cluster, self._count, _Mapped(work, steps))

    def keep(self) -> OnSpark[T]:
        stored = _fused(self._step)
        if stored.depth > _LONGEST_LINEAGE:
            stored = _fused(self._checkpointed()._step)
        stored.rdd.persist(StorageLevel.MEMORY_AND_DISK)
        weakref.finalize(stored, self._cluster.unused.append, stored.rdd)
        return OnSpark(self._cluster, self._count, stored)

    def exchange(self: OnSpark[Sequence[U]]) -> OnSpark[list[U]]:
        return self._shuffled(self._count, lambda _, messages: enumerate(messages))

    def collect(self) -> list[T]:
        while self._cluster.unused:
            self._cluster.unused.pop().unpersist()
        stored = _fused(self._step)
        values = stored.rdd.collect()
        stored.release()
        return values

    def reduce(self, combine: Callable[[T, T], T]) -> T:
        """In a tree of fixed shape, so that no process holds many values at once."""
        if self._count <= _FAN_IN:
            return super().reduce(combine)
        groups = self._shuffled(-(-self._count // _FAN_IN), lambda number, value: [(number // _FAN_IN, value)])
        fewer: OnSpark[T] = groups.map(lambda values: functools.reduce(combine, values))
        return fewer.reduce(combine)

    def _shuffled(self, count: int, address: Callable[[int, Any], Iterable[tuple[int, Any]]]) -> OnSpark[list[Any]]:
        def send(sender: int, values: Iterable[Any]) -> Iterator[tuple[int, tuple[int, Any]]]:
            return ((receiver, (sender, message)) for value in values for receiver, message in address(sender, value))

        def receive(letters: Iterable[tuple[int, tuple[int, Any]]]) -> list[list[Any]]:
            by_sender = dict(letter for _, letter in letters)
            return [[by_sender[sender] for sender in sorted(by_sender)]]

        stored = _fused(self._step)
        rdd = stored.rdd.mapPartitionsWithIndex(send).partitionBy(count, int).mapPartitions(receive)
        return OnSpark(self._cluster, count, _Stored(rdd, stored.depth, [stored]))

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


def _fused(last: _Stored | _Mapped) -> _Stored:
    """One RDD that zips every stored input and runs every map once."""
    order: dict[_Stored | _Mapped, None] = {}

    def visit(step: _Stored | _Mapped) -> None:
        for needed in step.inputs if isinstance(step, _Mapped) and step not in order else ():
            visit(needed)
        order[step] = None

    visit(last)
    stored, mapped = [s for s in order if isinstance(s, _Stored)], [s for s in order if isinstance(s, _Mapped)]
    places = {step: place for place, step in enumerate([*stored, *mapped])}
    program = [(step.work, [places[needed] for needed in step.inputs]) for step in mapped]
    zipped = functools.reduce(RDD.zip, [step.rdd for step in stored])
    rdd = zipped.map(functools.partial(_run, program, len(stored)))
    return _Stored(rdd, 1 + max(step.depth for step in stored), stored)


def _run(program: list[tuple[Callable[..., Any], list[int]]], inputs: int, zipped: Any) -> Any:
    values = [zipped]
    while len(values) < inputs:
        values[:1] = values[0]
    _settle()
    for work, places in program:
        values.append(work(*(values[place] for place in places)))
    return values[-1]


@functools.cache
def _settle() -> None:
    """Spark collects garbage after every task, which would go through all the objects of the libraries each time."""
    import endcap.models  # noqa: F401

    gc.freeze()
