"""Score products that the caller names, beside the customer's own candidates, so that scores agree with their list."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from endcap.compute import Array
from endcap.compute.sparse import Sparse
from endcap.ranking import features, path
from endcap.ranking.placing import Ask, Level, Own, Page, Plan, page
from endcap.ranking.pool import Pool
from endcap.ranking.priors import Priors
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
        return Rating(plan, _looked_up(plan.own.scores, products))
    depth = head.depth or 1
    found = await version.search(Search(customer.stack, plan.eligible, 1, depth, products))
    if not (pools := [each.pool for each in found if each.pool]):
        return await rate(version, plan.stepped_down(), products)
    natural, _ = Pool.merged(pools, path.joined(found), depth)
    pool = Pool.gathered(pools, *Sparse.row(np.union1d(natural.products, products))[:2])
    # A stranger's list comes from the first source that needs no history.
    known = len(customer.histories.events) > 0
    usable = [name for name, source in head.sources.items() if known or not source.personal]
    if head.ranker and known:
        scores = head.ranker.scores(customer.histories, pool)
    elif usable:
        scores = pool.scores[sorted(head.sources).index(usable[0])]
    else:
        scores = _looked_up(head.best_sellers, pool.products)
    entries = np.searchsorted(pool.products, products)
    return Rating(plan, scores[entries], pool, entries)


async def rerank(version: Version, plan: Plan, ask: Ask, given: Array) -> Page:
    """A page of the `given` products alone. Their order stands among equals, and if the customer is unknown."""
    products, positions = np.unique(given, return_index=True)
    scores, personal = 1 / (1 + positions), False
    if len(plan.customer.histories.events) and plan.level != Level.TRENDING:
        plan, rated, *_ = await rate(version, plan, products)
        if personal := plan.level != Level.TRENDING:
            scores = rated
    places = np.argsort(np.lexsort((positions, -scores)))
    own = Own.of(products, -places, "ranked for you" if personal else "as given")
    keeping = replace(
        ask, placement=ask.placement.model_copy(update={"exclude_owned": bool(ask.placement.exclude_owned)})
    )
    among = replace(plan, eligible=keeping.eligible(plan.customer).among(products), own=own)
    listed = await page(version, among, ask)
    return listed._replace(scores=scores[products.searchsorted(listed.products)].tolist(), fallback=not personal)


def _looked_up(priors: Priors, products: Array) -> Array:
    """Zero for a product that has no score."""
    scores, shared = np.zeros(len(products), np.float32), np.isin(products, priors.products)
    scores[shared] = priors.overall[np.searchsorted(priors.products, products[shared])]
    return scores
