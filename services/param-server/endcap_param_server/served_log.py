"""Gather what the routers have served, so that the log gets one commit for all of them."""

import threading
from collections.abc import Sequence

import polars as pl

from endcap.data.columns import TIME
from endcap.errors import Overloaded
from endcap.store.served import TEXTS
from endcap.store.store import Store
from endcap.v1.experiment_pb2 import ServedList

_BUFFER_BYTES = 64 * 2**20


class ServedLog:
    def __init__(self, store: Store) -> None:
        self._store, self._writing = store, threading.Lock()
        self._waiting: list[pl.DataFrame] = []

    def add(self, lists: Sequence[ServedList]) -> None:
        if sum(table.estimated_size() for table in self._waiting.copy()) > _BUFFER_BYTES:
            raise Overloaded("the log of served lists is behind: send them again later")
        columns = [
            pl.Series("time", [each.time for each in lists], pl.Int64).cast(TIME),
            pl.Series("products", [list(each.products) for each in lists], pl.List(pl.String)),
            *(pl.Series(name, [getattr(each, name) or None for each in lists], pl.String) for name in TEXTS),
        ]
        self._waiting.append(pl.DataFrame(columns))

    def write(self) -> None:
        with self._writing:
            if tables := self._waiting.copy():
                self._store.served.add(pl.concat(tables).lazy(), self._store.lake.forgotten)
                del self._waiting[: len(tables)]
                self._store.served.table.compact()
