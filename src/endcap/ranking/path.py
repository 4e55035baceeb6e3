"""The one way from customers to lists. Evaluation, export and the router all take it.

`search` is the first half, which each shard runs on its slice. `rank` is the second.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from endcap.compute import Array, top
from endcap.compute.sparse import Sparse
from endcap.ranking.customers import Customers
from endcap.ranking.model import Head, Model, Shapes
from endcap.ranking.shape import Queries

BEST_SELLER = "best seller"
Candidates = Mapping[str, Array]
"""For each source, a row of picks for each customer."""


@dataclass(frozen=True)
class Lists:
    """A row for each customer, best first. Product -1 pads a row when too few products are eligible."""

    products: Array
    scores: Array
    sources: Array
    """Which of `reasons` each product has."""
    reasons: Sequence[str]

    def table(self, customer_ids: pl.Series, head: Head) -> pl.DataFrame:
        """A row for each recommendation: customer_id, rank (from 1), product_id, score, reason."""
        rows, ranks = np.nonzero(self.products >= 0)
        return pl.DataFrame(
            {
                "customer_id": customer_ids.gather(rows),
                "rank": ranks + 1,
                "product_id": head.encoding.products.names.gather(self.products[rows, ranks]),
                "score": self.scores[rows, ranks],
                "reason": pl.Series(self.reasons).gather(self.sources[rows, ranks]),
            }
        )


def recommend(model: Model, customers: Customers, n: int) -> Lists:
    return rank(model.head, customers, [search(model.shapes, customers.queries, customers.histories.owned, n)], n)


def search(shapes: Shapes, queries: Mapping[str, Queries], excluded: Sparse, n: int) -> Candidates:
    return {name: shapes[name].search(query, excluded, n) for name, query in queries.items()}


def rank(head: Head, customers: Customers, slices: Sequence[Candidates], n: int) -> Lists:
    """Keep each source's best over all slices, and let the next source fill whatever a list still lacks."""
    picks = top.empty(len(customers), n)
    sources = np.zeros(picks.shape, np.uint8)
    for source, name in enumerate(head.sources if slices else ()):
        _fill(picks, sources, top.best(np.hstack([found[name] for found in slices]), n), source)
    if (picks[:, -1] == top.NOTHING).any():
        popular = head.best_sellers.search(Sparse.empty(len(customers)), customers.histories.owned, n)
        _fill(picks, sources, top.best(popular, n), len(head.sources))
    reasons = [*(source.reason for source in head.sources.values()), BEST_SELLER]
    return Lists(top.products(picks), top.scores(picks), sources, reasons)


def _fill(picks: Array, sources: Array, offered: Array, source: int) -> None:
    """Append to each short row of `picks` the offered products that it does not have yet."""
    bare = picks[:, 0] == top.NOTHING
    short = np.flatnonzero(~bare & (picks[:, -1] == top.NOTHING))
    picks[bare], sources[bare] = offered[bare], source
    for row in short:
        held = picks[row][picks[row] != top.NOTHING]
        new = offered[row][~np.isin(top.products(offered[row]), top.products(held))][: picks.shape[1] - len(held)]
        picks[row, len(held) : len(held) + len(new)], sources[row, len(held) :] = new, source
