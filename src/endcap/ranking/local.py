"""A model that is whole in this process, as a `Version`."""

from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

import numpy as np
import polars as pl

from endcap.compute import Array
from endcap.errors import InvalidInput
from endcap.ranking import path, placing
from endcap.ranking.customers import Customers
from endcap.ranking.model import Model, Shapes
from endcap.ranking.placements import ANCHORED, PLAIN, Placement
from endcap.ranking.version import Search

Result = TypeVar("Result")


class Local:
    degraded = False

    def __init__(self, name: str, model: Model, look_up: Callable[[str, str], Customers]) -> None:
        self.name, self.model, self.head, self._look_up = name, model, model.head, look_up

    async def customer(self, customer_id: str, visitor_id: str, *, fold: bool) -> Customers:
        return self._look_up(customer_id, visitor_id)

    async def vectors(self, products: Array) -> Shapes:
        return self.model.shapes

    async def search(self, search: Search) -> list[path.Candidates]:
        return [path.search(self.model.shelf, *search)]


def table(version: Local, ids: pl.Series, customers: Customers, placement: Placement, n: int) -> pl.DataFrame:
    """Each customer's list, as `Lists.table` has it. Those of the plain `for-you` are made in one batch."""
    if placement.kind in ANCHORED:
        raise InvalidInput(f"{placement.kind} goes by the current products, and not by the customer")
    plain = placement.kind == PLAIN.kind and placement.excludes_owned and placement.explore
    if plain and not (placement.filter or placement.has_rules):
        return path.recommend(version.model, customers, n).table(ids, version.head)
    ask, names, rows = placing.Ask(placement, n), version.head.encoding.products.names, []
    for row, customer_id in enumerate(ids):
        page = at_once(placing.page(version, at_once(placing.plan(version, customers.take(np.array([row])), ask)), ask))
        entries = enumerate(zip(page.products, page.scores, page.reasons, strict=True), 1)
        rows += [(customer_id, rank, names[product], score, why) for rank, (product, score, why) in entries]
    return pl.DataFrame(rows, path.TABLE, orient="row")


def at_once(work: Coroutine[Any, Any, Result]) -> Result:
    """The result of work on a `Local`. That never waits, so it needs no event loop, and can run inside one."""
    try:
        work.send(None)
    except StopIteration as stop:
        result: Result = stop.value
        return result
    raise RuntimeError("the work has to wait, so it needs an event loop")
