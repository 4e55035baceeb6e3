"""Score products that the caller names, beside the customer's own candidates, so that scores agree with their list."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from endcap.compute import Array
from endcap.compute.sparse import Sparse
from endcap.ranking import features, path
from endcap.ranking.placing import Ask, Level, Own, Page, Plan, page
from endcap.ranking.pool import Pool
from endcap.ranking.version import Search, Version


class Rating(NamedTuple):
    plan: Plan
    """The one that was followed."""
    scores: Array
    pool: Pool | None = None
    entries: Array | None = None
    """Where each product is in the pool."""

    def sources(self, index: int) -> list[tuple[str, float, int]]:
        """For one product: each source's name, its score, and the customer's product that adds most to it, or -1."""
        if self.pool is None or self.entries is None:
            return []
        sources, entry = self.plan.customer.head.sources, self.entries[index]
        found = zip(
            sorted(sources), self.pool.scores[:, entry].tolist(), self.pool.causes[:, entry].tolist(), strict=True
        )
        return [(name, score, cause if sources[name].personal else -1) for name, score, cause in found]

    def features(self, index: int) -> dict[str, float]:
        """What the ranker is told of one product."""
        ranker = self.plan.customer.head.ranker
        if self.pool is None or self.entries is None or not ranker or ranker.mix:
            return {}
        table = features.of(ranker.traits, self.plan.customer.histories, self.pool)
        return dict(zip(ranker.feature_names.tolist(), table[self.entries[index]].tolist(), strict=True))


async def rate(version: Version, plan: Plan, products: Array) -> Rating:
    """For ascending products, eligible or not."""
    customer, head = plan.customer, plan.customer.head
    if plan.own:
        own = plan.own.scores
        scores, shared = np.zeros(len(products), np.float32), np.isin(products, own.products)
        scores[shared] = own.overall[np.searchsorted(own.products, products[shared])]
        return Rating(plan, scores)
    depth = head.depth or 1
    found = await version.search(Search(customer.stack, plan.eligible, 1, depth, products))
    if not (pools := [each.pool for each in found if each.pool]):
        return await rate(version, plan.stepped_down(), products)
    natural, _ = Pool.merged(pools, path.joined(found), depth)
    pool = Pool.gathered(pools, *Sparse.row(np.union1d(natural.products, products))[:2])
    if head.ranker and len(customer.histories.events):
        scores = head.ranker.scores(customer.histories, pool)
    else:
        scores = pool.scores[sorted(head.sources).index(next(iter(head.sources)))]
    entries = np.searchsorted(pool.products, products)
    return Rating(plan, scores[entries], pool, entries)


async def rerank(version: Version, plan: Plan, ask: Ask, given: Array) -> Page:
    """A page of the `given` products alone. Their order stands if nothing is known of the customer."""
    products, positions = np.unique(given, return_index=True)
    own, personal = Own.of(products, 1 / (1 + positions), "as given"), False
    if len(plan.customer.histories.events) and plan.level != Level.TRENDING:
        plan, scores, *_ = await rate(version, plan, products)
        if personal := plan.level != Level.TRENDING:
            own = Own.of(products, scores, "ranked for you")
    keeping = replace(
        ask, placement=ask.placement.model_copy(update={"exclude_owned": bool(ask.placement.exclude_owned)})
    )
    among = replace(plan, eligible=keeping.eligible(plan.customer).among(products), own=own)
    return (await page(version, among, ask))._replace(fallback=not personal)
