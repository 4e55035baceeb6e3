"""The router's answers, which the command line also gives straight from a store."""

import secrets
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from endcap import defaults, limits
from endcap.data.ids import at, hash_of
from endcap.errors import InvalidInput, NotFound
from endcap.ranking import explaining, paging, placing, rating
from endcap.ranking.customers import Customers
from endcap.ranking.placements import PLAIN
from endcap.ranking.placing import Ask, Level, Page, Plan
from endcap.ranking.version import Version
from endcap.runtime.asks import Request, check_ids, found
from endcap.runtime.splitter import Splitter
from endcap.v1 import recommender_pb2 as pb


class _Begun(NamedTuple):
    version: Version
    ask: Ask
    plan: Plan
    missing: list[str]


class Answers:
    """Serves one call, throughout which each alias keeps its version and each customer is looked up once."""

    def __init__(
        self,
        splitter: Splitter,
        version_of: Callable[[str], Version],
        level: Level = Level.FULL,
        served: Callable[[Request, pb.RecommendResponse], None] = lambda request, response: None,
    ) -> None:
        self._splitter, self._version_of, self._level, self._served = splitter, version_of, level, served
        self._versions: dict[str, Version] = {}
        self._customers: dict[tuple[str, str, str], Customers] = {}

    async def recommend(self, message: pb.RecommendRequest) -> pb.RecommendResponse:
        return await self._list(self._splitter.request(message))

    async def page(self, message: pb.RecommendPageRequest) -> pb.RecommendPageResponse:
        limits.check_count("lists", len(message.lists), 1, limits.PAGE_LISTS)
        merged = (message.shared.SerializeToString() + each.SerializeToString() for each in message.lists)
        response = pb.RecommendPageResponse()
        for request in [self._splitter.request(pb.RecommendRequest.FromString(each)) for each in merged]:
            taken = [product.product_id for earlier in response.lists for product in earlier.products]
            response.lists.append(await self._list(request, taken))
        return response

    async def rerank(self, message: pb.RerankRequest) -> pb.RerankResponse:
        check_ids("candidate_ids", message.candidate_ids)
        if message.request.page_token:
            raise InvalidInput("page_token must be empty in a call to Rerank")
        if message.request.placement:
            request = self._splitter.request(message.request)
        else:
            request = replace(Request.of(message.request, self._splitter.placements), placement=PLAIN)
        if not message.request.HasField("n"):
            request = replace(request, n=len(message.candidate_ids))
        version, ask, plan, missing = await self._begin(request)
        products = version.head.encoding.products
        given = products.indexes(message.candidate_ids)
        response = _response(request, version, await rating.rerank(version, plan, ask, given[given >= 0]), missing)
        unknown = found(products, message.candidate_ids)[1]
        response.missing_ids.extend(each for each in unknown if each not in missing)
        if not (ask.filter or ask.placement.filter):
            for product_id in unknown[: ask.n - len(response.products)]:
                response.products.add(product_id=product_id, reason="unknown")
        if request.variant:
            self._served(request, response)
        return pb.RerankResponse(list=response)

    async def score(self, message: pb.ScoreRequest) -> pb.ScoreResponse:
        check_ids("pairs", [pair.product_id for pair in message.pairs])
        version, response = self._version(message.alias or defaults.ALIAS), pb.ScoreResponse(pairs=message.pairs)
        by_customer, products = defaultdict(list), version.head.encoding.products
        for pair in response.pairs:
            pair.ClearField("score")
            by_customer[pair.customer_id].append(pair)
        for customer_id, pairs in by_customer.items():
            limits.check_id("customer_id", customer_id)
            customer = await version.customer(customer_id, "", fold=True)
            indexes = products.indexes(pair.product_id for pair in pairs)
            known, plan = np.unique(indexes[indexes >= 0]), await placing.plan(version, customer, Ask(PLAIN, 1))
            scores = dict(zip(known.tolist(), (await rating.rate(version, plan, known)).scores.tolist(), strict=True))
            for pair, index in zip(pairs, indexes.tolist(), strict=True):
                if index >= 0:
                    pair.score = scores[index]
        response.missing_ids.extend(dict.fromkeys(p.product_id for p in response.pairs if not p.HasField("score")))
        response.model_version, response.degraded = version.name, version.degraded
        return response

    async def explain(self, message: pb.ExplainRequest) -> pb.ExplainResponse:
        limits.check_id("product_id", message.product_id)
        request = self._splitter.request(message.request)
        version, ask, plan, missing = await self._begin(request)
        products = version.head.encoding.products
        if not len(known := products.known([message.product_id])):
            raise NotFound(f"neither the catalogue nor any event names the product {message.product_id!r:.80}")
        page, rated = await placing.page(version, plan, ask), await rating.rate(version, plan, known)
        product, customer = int(known[0]), await self._customer(request)
        response = pb.ExplainResponse(
            position=page.products.index(product) + 1 if product in page.products else 0,
            score=rated.scores[0],
            features=rated.features(0),
            rules=[*explaining.exclusions(customer, plan, ask, product), *explaining.rules(plan, ask, product, page)],
            list=_response(request, version, page, missing),
        )
        for source, score, cause in rated.sources(0):
            response.sources.add(source=source, score=score, because_of=products.names[cause] if cause >= 0 else "")
        return response

    async def _list(self, request: Request, taken: Sequence[str] = ()) -> pb.RecommendResponse:
        version, ask, plan, missing = await self._begin(request, taken)
        response = _response(request, version, await placing.page(version, plan, ask), missing)
        if len(response.products) == ask.n:
            hashes = [hash_of(product.product_id) for product in response.products]
            response.next_page_token = paging.token(np.concatenate([request.earlier, hashes]))
        self._served(request, response)
        return response

    async def _begin(self, request: Request, taken: Sequence[str] = ()) -> _Begun:
        version, customer = self._version(request.alias), await self._customer(request)
        ask, missing = request.ask(version.head.encoding.products, self._level, taken)
        return _Begun(version, ask, await placing.plan(version, customer, ask), missing)

    async def _customer(self, request: Request) -> Customers:
        version, message = self._version(request.alias), request.message
        key = request.alias, message.customer_id, message.visitor_id
        if key not in self._customers:
            self._customers[key] = await version.customer(*key[1:], fold=self._level != Level.TRENDING)
        customer = self._customers[key]
        return replace(customer, contexts=[dict(message.context)]) if message.context else customer

    def _version(self, alias: str) -> Version:
        if alias not in self._versions:
            self._versions[alias] = self._version_of(alias)
        return self._versions[alias]


def _response(request: Request, version: Version, page: Page, missing: list[str]) -> pb.RecommendResponse:
    response = pb.RecommendResponse(
        model_version=version.name,
        fallback=page.fallback,
        degraded=version.degraded,
        placement=request.name,
        level=pb.Level.ValueType(page.level),
        attribution_token=secrets.token_hex(12),
        missing_ids=missing,
    )
    ids = at(version.head.encoding.products.names, np.array(page.products, np.int32))
    for product_id, score, reason in zip(ids, page.scores, page.reasons, strict=True):
        response.products.add(product_id=product_id, score=score, reason=reason)
    return response
