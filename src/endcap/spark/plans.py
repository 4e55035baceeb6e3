"""What is to be done with some RDDs, and how it becomes a single pass of Python over them.

Every RDD here has the same partitioner, so Spark's union of some is, for each block, all their records for that block.
"""

from __future__ import annotations

import functools
import gc
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pyspark import RDD

_tags = itertools.count()


class Letter(NamedTuple):
    tag: int
    """Which RDD it is from."""
    sender: int
    value: Any


Record = tuple[int, Letter]
Address = Callable[[int, Any], Iterable[tuple[int, Any]]]
"""From a block's number and value, to the messages that it sends and the blocks that they are for."""


@dataclass(eq=False)
class Stored:
    """An RDD, whose value for a block is the list of the messages that the block has."""

    rdd: RDD[Record]
    tag: int
    depth: int
    needs: list[Stored] = field(default_factory=list)
    """Holds the caches that it is made from, until it has been made."""

    @classmethod
    def of(cls, rdd: RDD[Any]) -> Stored:
        """From one value in each partition."""
        tag = next(_tags)
        records = rdd.mapPartitionsWithIndex(lambda number, values: ((number, Letter(tag, 0, v)) for v in values))
        return cls(records, tag, 0).shuffled(rdd.getNumPartitions())

    def shuffled(self, count: int) -> Stored:
        return Stored(self.rdd.partitionBy(count, int), self.tag, self.depth, self.needs)

    def fill(self) -> None:
        """Make a cache now. Made within a union, it would take a second Python process while the first waits."""
        if self.needs and self.rdd.is_cached:
            self.rdd._jrdd.count()  # `count` itself would pass every record to Python
            self.release()

    def release(self) -> None:
        while self.needs:
            self.needs.pop().release()


@dataclass(frozen=True, eq=False)
class Mapped:
    work: Callable[..., Any]
    inputs: list[Stored | Mapped]


def fused(last: Stored | Mapped, address: Address | None = None) -> Stored:
    """Run every map once. Each block then keeps its value, or has messages to be shuffled as `address` says."""
    order: dict[Stored | Mapped, None] = {}

    def visit(step: Stored | Mapped) -> None:
        for needed in step.inputs if isinstance(step, Mapped) and step not in order else ():
            visit(needed)
        order[step] = None

    visit(last)
    stored, mapped = [s for s in order if isinstance(s, Stored)], [s for s in order if isinstance(s, Mapped)]
    places = {step: place for place, step in enumerate([*stored, *mapped])}
    program = [(step.work, [places[needed] for needed in step.inputs]) for step in mapped]
    tag, tags = next(_tags), [step.tag for step in stored]

    def run(number: int, records: Iterable[Record]) -> list[Record]:
        _settle()
        letters: dict[int, dict[int, Any]] = defaultdict(dict)
        for _, letter in records:
            letters[letter.tag][letter.sender] = letter.value
        values: list[Any] = [[letters[each][sender] for sender in sorted(letters[each])] for each in tags]
        for work, arguments in program:
            values.append(work(*(values[place] for place in arguments)))
        messages = address(number, values[-1]) if address else [(number, values[-1])]
        return [(receiver, Letter(tag, number, message)) for receiver, message in messages]

    for step in stored if len(stored) > 1 else ():
        step.fill()
    united = functools.reduce(RDD.union, [step.rdd for step in stored])
    rdd = united.mapPartitionsWithIndex(run, preservesPartitioning=address is None)
    return Stored(rdd, tag, 1 + max(step.depth for step in stored), stored)


@functools.cache
def _settle() -> None:
    """Spark collects garbage after every task, which would go through all the objects of the libraries each time."""
    import endcap.models  # noqa: F401

    gc.freeze()
