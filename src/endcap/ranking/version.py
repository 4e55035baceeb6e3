"""A model version as one call sees it, whether its products are in this process or behind shards."""

from typing import NamedTuple, Protocol

from endcap.compute import Array
from endcap.ranking.customers import Customers
from endcap.ranking.eligible import Eligible
from endcap.ranking.model import Head, Shapes
from endcap.ranking.path import Candidates
from endcap.ranking.shelf import Stack


class Search(NamedTuple):
    """The arguments of `path.search` for one customer."""

    stack: Stack
    eligible: Eligible
    n: int
    depth: int
    wanted: Array | None = None


class Version(Protocol):
    name: str
    head: Head
    degraded: bool
    """Whether a part has failed to answer so far."""

    async def customer(self, customer_id: str, visitor_id: str, *, fold: bool) -> Customers:
        """As they are now. Without `fold`, their vectors may be older than their history."""

    async def vectors(self, products: Array) -> Shapes | None:
        """The `Factors` of at least these ascending products, if they can be had."""

    async def search(self, search: Search) -> list[Candidates]:
        """What each slice that answers has found."""
