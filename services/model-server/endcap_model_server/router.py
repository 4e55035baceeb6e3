"""RecommenderService."""

from dataclasses import replace
from pathlib import Path
from typing import NoReturn

import numpy as np
from prometheus_client import Counter

from endcap import defaults, limits
from endcap.data.activity import ACTIVITY
from endcap.errors import NotFound, NotReady, Unavailable
from endcap.ranking import path
from endcap.ranking.customers import Customers
from endcap.ranking.model import Head
from endcap.runtime import channels, reports
from endcap.runtime.handlers import time_left
from endcap.runtime.settings import Settings
from endcap.store import layout, live
from endcap.store.customer_rows import Reader
from endcap.v1 import parameters_pb2
from endcap.v1 import recommender_pb2 as pb
from endcap_model_server import wire
from endcap_model_server.fan_out import FanOut
from endcap_model_server.lookup import Lookup, with_recent
from endcap_model_server.node import Node

_LISTS = Counter("endcap_lists", "Lists served.", ["alias", "fallback", "degraded"])


class Router(Node[Head]):
    descriptor = pb.DESCRIPTOR.services_by_name["RecommenderService"]

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._serving: dict[str, tuple[str, Head]] = {}
        self.deadlines = {"Recommend": settings.deadline_seconds}
        self._shards = FanOut(settings)
        url = settings.redis_url
        redis = Reader(live.connect_async(url), live.Keys(settings.tenant)) if url else None
        self._lookup = Lookup(redis, self.parameters, self._shards)

    async def Recommend(self, request: pb.RecommendRequest) -> pb.RecommendResponse:
        n, alias = request.n if request.HasField("n") else defaults.LIST_LENGTH, request.alias or defaults.ALIAS
        limits.check_list_length(n)
        limits.check_id("customer_id", request.customer_id)
        version, head = self._serving.get(alias) or self._refuse(alias)
        customer, known = await self._lookup.customer(version, head, request.customer_id)
        if request.context:
            limits.check_context(request.context)
            customer = replace(customer, contexts=[dict(request.context)])
        answers, searched = await self._shards.ask("Search", wire.search_request(version, customer, n))
        lists = path.rank(head, customer, [wire.candidates(answer) for answer in answers], n)
        response = reports.recommendations(lists, head, version, degraded=not (known and searched))
        _LISTS.labels(alias, response.fallback, response.degraded).inc()
        return response

    async def GetStatus(self, request: pb.GetStatusRequest) -> pb.GetStatusResponse:
        with channels.calling("param-server", self.settings.param_server):
            described = await self.parameters.Describe(parameters_pb2.DescribeRequest(), timeout=time_left())
        return pb.GetStatusResponse(status=described.status)

    def ready(self) -> bool:
        return self.plan is not None and (bool(self._serving) or not self.plan.live)

    def report(self) -> parameters_pb2.HeartbeatRequest:
        return parameters_pb2.HeartbeatRequest(serving={alias: each[0] for alias, each in self._serving.items()})

    def part(self) -> parameters_pb2.DownloadRequest:
        return parameters_pb2.DownloadRequest(head=True)

    def open(self, version: str, folder: Path) -> Head:
        head = layout.read_head(folder)
        nobody = Customers.from_rows(head, [None]).histories
        histories = with_recent(head, nobody, np.zeros(1, ACTIVITY).tobytes())
        customer = Customers.of(head, histories, wire.factors([], head.sources))
        path.rank(head, customer, [path.Candidates.none(head)], 1)
        return head

    def follow(self, plan: parameters_pb2.HeartbeatResponse) -> None:
        super().follow(plan)
        self._shards.follow(plan.slices)
        self._serving |= {alias: (v, self.versions[v]) for alias, v in plan.live.items() if v in self.versions}

    def _refuse(self, alias: str) -> NoReturn:
        limits.check_name("alias", alias)
        if self.plan is None or alias in self.plan.live:
            raise Unavailable("the model is still loading: try again in a moment")
        if self.plan.live:
            raise NotFound(f"no model is published as {alias!r}, only as: {', '.join(sorted(self.plan.live))}")
        raise NotReady("no model is published: run `endcap train` first")
