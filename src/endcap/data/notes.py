"""What only some models use of an event: its order and its context. Each is read when it is first asked for."""

import json
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from endcap.compute import Array
from endcap.data.details import Context
from endcap.data.histories import Histories
from endcap.data.ids import Ids

NOTED = ("order_id", "context")


@dataclass(frozen=True, eq=False)
class Notes:
    """Events are looked up by key, so every split of a block shares one of these."""

    _events: pl.LazyFrame | pl.DataFrame

    @cached_property
    def contexts(self) -> list[Context]:
        """The distinct contexts. A value that is not text is spelled as in JSON."""
        return [
            {key: value if isinstance(value, str) else json.dumps(value) for key, value in pairs if value is not None}
            for pairs in (json.loads(text).items() for text in self._contexts[0].names)
        ]

    @property
    def orders(self) -> Ids:
        return self._orders[0]

    def contexts_of(self, keys: Array) -> Array:
        """Which of `contexts` each event has, or -1."""
        return _look_up(self._contexts[1], keys)

    def orders_of(self, keys: Array) -> Array:
        """Which of `orders` each event is in, or -1."""
        return _look_up(self._orders[1], keys)

    def latest_contexts(self, histories: Histories) -> list[Context]:
        """The context of each row's newest event that has one."""
        latest, numbers = np.full(len(histories), -1), self.contexts_of(histories.events["key"])
        order = np.argsort(histories.events["time"], kind="stable")
        order = order[numbers[order] >= 0][::-1]
        owners, newest = np.unique(histories.owners[order], return_index=True)
        latest[owners] = numbers[order[newest]]
        return [self.contexts[number] if number >= 0 else {} for number in latest]

    @cached_property
    def _orders(self) -> tuple[Ids, pl.DataFrame]:
        return self._numbered("order_id")

    @cached_property
    def _contexts(self) -> tuple[Ids, pl.DataFrame]:
        return self._numbered("context")

    def _numbered(self, column: str) -> tuple[Ids, pl.DataFrame]:
        table = self._events.lazy().select("key", column).drop_nulls().collect()
        distinct = Ids.of(table[column])
        numbers = pl.DataFrame({"key": table["key"], "number": distinct.find(table[column])})
        return distinct, numbers.group_by("key").min()


def _look_up(numbers: pl.DataFrame, keys: Array) -> Array:
    found = pl.DataFrame({"key": np.ascontiguousarray(keys)}).join(numbers, on="key", how="left", maintain_order="left")
    return found["number"].fill_null(-1).to_numpy(writable=True)
