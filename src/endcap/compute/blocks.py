"""The seam between the algorithms and the two engines that run them: one machine, and Spark.

An algorithm maps functions over blocks, adds up what they give, and has blocks exchange messages. On one machine
there is a single block, within which the kernels use every core.
"""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, TypeVar

T = TypeVar("T", covariant=True)
U = TypeVar("U")

ROOM = 2**28
"""The most bytes of a model that a task is sent beyond what its own block needs."""


class Blocks(ABC, Generic[T]):
    """A value for each block, in a fixed order, so that no result depends on where or when the work is done."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def spread(self, values: Iterable[U]) -> Blocks[U]:
        """Other blocks on the same engine."""

    @abstractmethod
    def map(self, work: Callable[..., U], *others: Blocks[Any]) -> Blocks[U]:
        """`work` of each block, and of the same block of the `others`.

        It may run later, elsewhere and more than once, so it must not refer to a data set or to a variable that
        changes. It may overwrite an argument that nothing reads again.
        """

    @abstractmethod
    def keep(self) -> Blocks[T]:
        """The same values, worked out once however often they are used."""

    @abstractmethod
    def exchange(self: Blocks[Sequence[U]]) -> Blocks[list[U]]:
        """Each block holds a message for every block. Each gets those that are for it, in the senders' order."""

    @abstractmethod
    def collect(self) -> list[T]: ...

    def reduce(self, combine: Callable[[T, T], T]) -> T:
        return functools.reduce(combine, self.collect())

    def total(self, work: Callable[..., U], *others: Blocks[Any]) -> U:
        """The sum of what `work` gives: a number, an array, or a tuple, list or dictionary of those."""
        return self.map(work, *others).reduce(added)

    def numbers(self) -> Blocks[int]:
        return self.spread(range(len(self)))


class Here(Blocks[T]):
    """Blocks in this process."""

    def __init__(self, values: Iterable[T]) -> None:
        self._values = list(values)

    def __len__(self) -> int:
        return len(self._values)

    def spread(self, values: Iterable[U]) -> Blocks[U]:
        return Here(values)

    def map(self, work: Callable[..., U], *others: Blocks[Any]) -> Blocks[U]:
        return Here(work(*values) for values in zip(self._values, *(each.collect() for each in others), strict=True))

    def keep(self) -> Blocks[T]:
        return self

    def exchange(self: Here[Sequence[U]]) -> Blocks[list[U]]:
        return Here(map(list, zip(*self._values, strict=True)))

    def collect(self) -> list[T]:
        return self._values


def added(first: Any, second: Any) -> Any:
    if type(first) is dict:
        return {name: added(value, second[name]) for name, value in first.items()}
    if isinstance(first, tuple | list):
        return type(first)(map(added, first, second))
    return first + second
