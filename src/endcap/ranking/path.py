"""The one way from customers to lists. Evaluation, export and the router all take it.

`search` is the first half, which each shard runs on its slice. `rank` is the second.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from endcap.compute import Array, top
from endcap.compute.kernels import blocks
from endcap.compute.sparse import Sparse
from endcap.data.ids import at
from endcap.ranking import launches
from endcap.ranking.customers import Customers
from endcap.ranking.eligible import Eligible
from endcap.ranking.model import Head, Model, Source
from endcap.ranking.pool import Pool
from endcap.ranking.priors import Priors
from endcap.ranking.shelf import Shelf, Stack

BEST_SELLER = "best seller"
TABLE = pl.Schema(
    {
        "customer_id": pl.String(),
        "rank": pl.Int64(),
        "product_id": pl.String(),
        "score": pl.Float32(),
        "reason": pl.String(),
    }
)
_POOLED_CUSTOMERS = 1_024  # at a time, since each has features for hundreds of candidates


@dataclass(frozen=True)
class Candidates:
    """What one slice found."""

    picks: Array
    """(customers, sources in order of name, n)."""
    pool: Pool | None = None

    @classmethod
    def none(cls, sources: int, n: int) -> Self:
        """For one customer."""
        return cls(top.empty(sources, n)[None], Pool.blank(np.zeros(2, np.int64), np.zeros(0, np.int32), sources))


@dataclass(frozen=True)
class Lists:
    """A row for each customer, best first. Product -1 pads a row when too few products are eligible."""

    products: Array
    scores: Array
    sources: Array
    """Which of the head's sources gives each product its reason. After them come best sellers and launches."""
    causes: Array
    """The product of the customer's that leads to each, or -1."""
    strangers: Array
    """Whether a ranker had no history to go by, for each customer."""

    def reasons(self, head: Head) -> list[str]:
        """For each listed product, row by row."""
        listed = self.products >= 0
        sources = [*head.sources.values(), Source(reason=BEST_SELLER), Source(reason=launches.REASON)]
        chosen = [sources[index] for index in self.sources[listed].tolist()]
        if not head.ranker:
            return [source.reason for source in chosen]
        causes, labels = self.causes[listed], head.ranker.labels
        titles, categories = at(labels["title"], causes), at(labels["category"], self.products[listed])
        return [
            source.explain(title if caused else None, category)
            for source, caused, title, category in zip(chosen, causes >= 0, titles, categories, strict=True)
        ]

    def table(self, customer_ids: pl.Series, head: Head) -> pl.DataFrame:
        """A row for each recommendation. Ranks count from 1."""
        rows, ranks = np.nonzero(self.products >= 0)
        products = head.encoding.products.names.gather(self.products[rows, ranks])
        columns = customer_ids.gather(rows), ranks + 1, products, self.scores[rows, ranks], self.reasons(head)
        return pl.DataFrame(dict(zip(TABLE, columns, strict=True)), TABLE)


def recommend(model: Model, customers: Customers, n: int) -> Lists:
    head = model.head
    if head.ranker and len(customers) > _POOLED_CUSTOMERS:
        batches = (customers.take(np.r_[rows]) for rows in blocks(len(customers), _POOLED_CUSTOMERS))
        parts = (vars(recommend(model, batch, n)).values() for batch in batches)
        return Lists(*map(np.concatenate, zip(*parts, strict=True)))
    eligible = Eligible(head.catalogue, customers.histories.owned)
    lists = rank(head, customers, [search(model.shelf, customers.stack, eligible, n, head.depth)], n, eligible)
    return with_launches(lists, customers, eligible, n)


def search(
    shelf: Shelf, stack: Stack, eligible: Eligible, n: int, depth: int = 0, wanted: Array | None = None
) -> Candidates:
    """Each source's `n` best, and with a `depth` the pool of that many from each, joined by any `wanted` products."""
    picks = shelf.search(stack, eligible.excluded, max(n, depth), eligible.allowed)
    return Candidates(picks, Pool.of(shelf, stack, picks, depth, wanted) if depth else None)


def overall(scores: Priors, eligible: Eligible, n: int) -> Candidates:
    """The same for scores that are alike for everyone."""
    return search(Shelf({"": scores}), Stack(("",), {}, Sparse.empty(eligible.excluded.rows)), eligible, n)


def joined(slices: Sequence[Candidates]) -> Array:
    return np.concatenate([found.picks for found in slices], axis=2)


def rank(head: Head, customers: Customers, slices: Sequence[Candidates], n: int, eligible: Eligible) -> Lists:
    """Keep each source's best over all slices. The ranker orders those, and each source fills what is still lacking."""
    picks, strangers = top.empty(len(customers), n), np.zeros(len(customers), bool)
    sources, causes = np.zeros(picks.shape, np.uint8), np.full(picks.shape, -1, np.int32)
    if head.ranker and (pools := [found.pool for found in slices if found.pool]):
        pool, leaders = Pool.merged(pools, joined(slices), head.depth)
        picks, entries = head.ranker.best(customers.histories, pool, n)
        strangers = np.diff(customers.histories.indptr) == 0
        picks[strangers] = top.NOTHING
        ranked = picks != top.NOTHING
        leading = leaders[entries[ranked]]
        sources[ranked], causes[ranked] = head.by_name[leading], pool.causes[leading, entries[ranked]]
    for source, place in enumerate(np.argsort(head.by_name) if slices else ()):
        if (picks[:, -1] != top.NOTHING).all():
            break
        _fill(picks, sources, top.best(np.hstack([found.picks[:, place] for found in slices]), n), source)
    if (picks[:, -1] == top.NOTHING).any():
        _fill(picks, sources, top.best(overall(head.best_sellers, eligible, n).picks[:, 0], n), len(head.sources))
    scores = np.minimum.accumulate(top.scores(picks), axis=1) if head.ranker else top.scores(picks)
    return Lists(top.products(picks), scores, sources, causes, strangers)


def with_launches(lists: Lists, customers: Customers, eligible: Eligible, n: int) -> Lists:
    """The last step, for lists of which `n` will be shown. A new product takes a place and its score."""
    head, place = customers.head, min(n, launches.PLACE) - 1
    if n < launches.SHORTEST or not len(head.launches.products):
        return lists
    chosen = head.launches.chosen(lists.products[:, : place + 1], customers.histories, eligible)
    rows = np.flatnonzero(chosen >= 0)
    # What follows moves down, as far as where the product stood before.
    stood = lists.products[rows] == chosen[rows, None]
    stood[:, -1] = True
    places = np.arange(stood.shape[1])
    origins = places - ((places > place) & (places <= stood.argmax(axis=1)[:, None]))

    def inserted(table: Array, value: Array | int) -> Array:
        table = table.copy()
        table[rows] = np.take_along_axis(table[rows], origins, axis=1)
        table[rows, place] = value
        return table

    products, sources = inserted(lists.products, chosen[rows]), inserted(lists.sources, len(head.sources) + 1)
    return replace(lists, products=products, sources=sources, causes=inserted(lists.causes, -1))


def _fill(picks: Array, sources: Array, offered: Array, source: int) -> None:
    """Append to each short row of `picks` the offered products that it does not have yet."""
    bare = picks[:, 0] == top.NOTHING
    short = np.flatnonzero(~bare & (picks[:, -1] == top.NOTHING))
    picks[bare], sources[bare] = offered[bare], source
    for row in short:
        held = picks[row][picks[row] != top.NOTHING]
        new = offered[row][~np.isin(top.products(offered[row]), top.products(held))][: picks.shape[1] - len(held)]
        picks[row, len(held) : len(held) + len(new)], sources[row, len(held) :] = new, source
