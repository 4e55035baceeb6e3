"""From one customer and one placement to a page: choose the sources, search, rank, and apply the rules."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from endcap.compute import Array
from endcap.compute.sparse import Sparse
from endcap.data.histories import HISTORY, Histories
from endcap.ranking import launches, mixes, path
from endcap.ranking.customers import Customers
from endcap.ranking.eligible import Eligible
from endcap.ranking.filters import Filter
from endcap.ranking.model import Head, Source
from endcap.ranking.placements import ANCHORED, Placement
from endcap.ranking.priors import Priors
from endcap.ranking.rules import Rules
from endcap.ranking.version import Search, Version

_REASONS = {
    "similar": "similar",
    "bought-together": "often bought together",
    "buy-again": "you bought this before",
    "recently-viewed": "you viewed this",
}


class Level(IntEnum):
    """How much work a list gets. The values are those of the protos."""

    FULL = 1
    SIMPLE = 2
    TRENDING = 3


def _none() -> Array:
    return np.zeros(0, np.int32)


@dataclass(frozen=True)
class Ask:
    """Products are ascending indexes."""

    placement: Placement
    n: int
    filter: Filter | None = None
    current: Array = field(default_factory=_none)
    """What the customer is looking at, or has in their basket."""
    shown: Array = field(default_factory=_none)
    """What earlier pages, or the page's other lists, have."""
    offset: int = 0
    """How many products the earlier pages had."""
    level: Level = Level.FULL

    def eligible(self, customer: Customers) -> Eligible:
        head, filters = customer.head, [each for each in (self.placement.filter, self.filter) if each]
        owned = customer.histories.owned.columns if self.placement.excludes_owned else _none()
        return Eligible.by(filters, head.catalogue, head.encoding.products, owned, self.current, self.shown)


class Page(NamedTuple):
    products: list[int]
    scores: list[float]
    reasons: list[str]
    level: Level
    fallback: bool
    """Nothing better than what trends or sells best was known."""


class Own(NamedTuple):
    """Scores that need no shard."""

    scores: Priors
    reason: str

    @classmethod
    def of(cls, products: Array, scores: Array, reason: str) -> Own:
        return cls(Priors(products, scores.astype(np.float32), Sparse.empty(0)), reason)

    @classmethod
    def trending(cls, head: Head) -> Own:
        return cls(head.trending, "trending" if head.rhythm.now else path.BEST_SELLER)


@dataclass(frozen=True)
class Plan:
    """How a request is answered: by scores that are at hand, or else by the sources of `customer.head`."""

    customer: Customers
    eligible: Eligible
    level: Level = Level.FULL
    own: Own | None = None

    def stepped_down(self) -> Plan:
        return replace(self, level=Level.TRENDING, own=Own.trending(self.customer.head))


async def plan(version: Version, customer: Customers, ask: Ask) -> Plan:
    head, kind, full = customer.head, ask.placement.kind, Plan(customer, ask.eligible(customer))
    if kind == "trending":
        return replace(full, own=Own.trending(head))
    if kind in ("buy-again", "recently-viewed"):
        named = head.rhythm.scores(customer.histories) if kind == "buy-again" else _viewed(customer)
        own = Own.of(named.columns, named.values, _REASONS[kind])
        return Plan(customer, full.eligible.among(named.columns), own=own)
    if ask.level == Level.TRENDING:
        return full.stepped_down()
    if kind in ANCHORED:
        nobody = replace(customer, head=_anchored(head, kind), histories=Histories.of([b""]))
        return replace(full, customer=await _seeing(version, nobody, ask.current))
    if ask.level == Level.SIMPLE and head.ranker:
        full = replace(full, customer=replace(customer, head=head.mixing(mixes.SIMPLE)), level=Level.SIMPLE)
    return replace(full, customer=await _seeing(version, full.customer, ask.current)) if len(ask.current) else full


async def page(version: Version, plan: Plan, ask: Ask) -> Page:
    customer, eligible, n = plan.customer, plan.eligible, ask.placement.reach(ask.n)
    if plan.own:
        head = replace(customer.head, sources={"own": Source(reason=plan.own.reason)}, ranker=None)
        found = [path.overall(plan.own.scores, eligible, n)]
    else:
        head = customer.head
        if not (found := await version.search(Search(customer.stack, eligible, n, head.depth))):
            return await page(version, plan.stepped_down(), ask)
    lists = path.rank(head, customer, found, n, eligible)
    if ask.placement.kind == "for-you" and ask.placement.explore and not (plan.own or ask.offset):
        lists = path.with_launches(lists, customer, eligible, ask.n)
    listed = lists.products[0] >= 0
    products, scores, reasons = lists.products[0, listed], lists.scores[0, listed].tolist(), lists.reasons(head)
    generic = not plan.own and (bool(lists.strangers[0]) or set(reasons) - {launches.REASON} == {path.BEST_SELLER})
    fallback = generic or plan.level == Level.TRENDING
    if not ask.placement.has_rules:
        return Page(products.tolist(), scores, reasons, plan.level, fallback)
    rules, known = (
        Rules(head, ask.placement),
        dict(zip(products.tolist(), zip(scores, reasons, strict=True), strict=True)),
    )
    arranged = rules.arrange(products, eligible, ask.n, ask.offset)
    entries = [known.get(product, (min(scores, default=0.0), path.BEST_SELLER)) for product in arranged]
    reasons = [
        "featured" if product in rules.pins else why for product, (_, why) in zip(arranged, entries, strict=True)
    ]
    return Page(arranged, [score for score, _ in entries], reasons, plan.level, fallback)


def _anchored(head: Head, kind: str) -> Head:
    """A model of one algorithm has only that to go by."""
    if head.ranker:
        return head.mixing(mixes.BY_KIND[kind])
    renamed = {"reason": _REASONS[kind]}
    sources = {name: each.model_copy(update=renamed) if each.personal else each for name, each in head.sources.items()}
    return replace(head, sources=sources)


async def _seeing(version: Version, customer: Customers, products: Array) -> Customers:
    """As if the customer had just shown a purchase's worth of interest in each product."""
    head, before = customer.head, customer.histories.events
    seen = np.zeros(len(products), HISTORY)
    seen["product"], seen["key"], seen["weight"] = products, products, 1
    seen["time"] = before["time"].max(initial=head.rhythm.now)
    events = np.concatenate([before, seen], dtype=HISTORY)
    histories, folds = Histories.grouped(1, np.zeros(len(events), np.int32), events), head.folds_in and len(events)
    shapes = await version.vectors(np.unique(events["product"])) if folds else None
    return Customers.of(head, histories, shapes or {}, customer.contexts)


def _viewed(customer: Customers) -> Sparse:
    """The products looked at, scored by the order of their last views. At a publisher every event is a look."""
    events = customer.histories.events
    views = events[(events["weight"] > 0) & ((events["quantity"] == 0) | (not customer.head.encoding.has_purchases))]
    newest_first = np.argsort(-(views["time"] * 1000 + views["milliseconds"]), kind="stable")
    products, positions = np.unique(views["product"][newest_first], return_index=True)
    return Sparse.row(products).having(1 / (1 + positions))
