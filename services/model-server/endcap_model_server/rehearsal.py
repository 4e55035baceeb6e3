"""Take a head through every kind of request before it serves, so that no real one waits for a kernel to load."""

from dataclasses import dataclass

import numpy as np

from endcap.compute import Array
from endcap.data.activity import ACTIVITY
from endcap.ranking import placing, rating
from endcap.ranking.customers import Customers
from endcap.ranking.local import at_once
from endcap.ranking.model import Head, Shapes
from endcap.ranking.path import Candidates
from endcap.ranking.placements import KINDS, Placement
from endcap.ranking.version import Search
from endcap_model_server import wire
from endcap_model_server.lookup import with_recent


@dataclass
class _Empty:
    """A `Version` whose shards find nothing."""

    head: Head
    name: str = ""
    degraded: bool = False

    async def customer(self, customer_id: str, visitor_id: str, *, fold: bool) -> Customers:
        histories = with_recent(self.head, Customers.from_rows(self.head, [None]).histories, bytes(ACTIVITY.itemsize))
        return Customers.of(self.head, histories, await self.vectors(np.zeros(0, np.int32)))

    async def vectors(self, products: Array) -> Shapes:
        return wire.factors([], self.head.sources, products)

    async def search(self, search: Search) -> list[Candidates]:
        return [Candidates.none(len(search.stack.sources), max(search.n, search.depth))]


def rehearse(head: Head) -> None:
    version = _Empty(head)
    customer = at_once(version.customer("", "", fold=True))
    for kind in KINDS:
        ask = placing.Ask(Placement(kind=kind, max_per_brand=1), 1)
        at_once(placing.page(version, plan := at_once(placing.plan(version, customer, ask)), ask))
        at_once(rating.rate(version, plan, np.zeros(1, np.int32)))
    head.launches.chosen(np.zeros((1, 0)), customer.histories, ask.eligible(customer))


def warm(head: Head) -> None:
    """For each new live state, work out what requests would otherwise do on first use."""
    head.catalogue.eligible()
    head.encoding.products.indexes([""])
    _ = head.trending.links, head.best_sellers.ranking
