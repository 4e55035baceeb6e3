"""RecommenderService."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from functools import cache
from math import inf
from pathlib import Path
from typing import NoReturn, TypeVar

from prometheus_client import Counter, Histogram

from endcap import limits
from endcap.errors import EndcapError, NotFound, NotReady, Unavailable
from endcap.freshness.refreshing import Live
from endcap.ranking.model import Head, Model
from endcap.ranking.placing import Level
from endcap.runtime import channels, experimenting
from endcap.runtime.answers import Answers
from endcap.runtime.handlers import BUCKETS, time_left, within
from endcap.runtime.server import Loop, every
from endcap.runtime.settings import Settings
from endcap.runtime.splitter import Splitter
from endcap.store import layout, live
from endcap.store.customer_rows import Reader
from endcap.v1 import parameters_pb2
from endcap.v1 import recommender_pb2 as pb
from endcap_model_server import rehearsal
from endcap_model_server.admission import Admission
from endcap_model_server.fan_out import FanOut
from endcap_model_server.lookup import Lookup
from endcap_model_server.node import Node
from endcap_model_server.remote import Remote, Stages
from endcap_model_server.served import Served

Request = TypeVar("Request")
Response = TypeVar("Response")
_LISTS = Counter("endcap_lists", "Lists served.", ["tenant", "placement", "level", "degraded"])
_SECONDS = Histogram("endcap_placement_seconds", "Time until a list is made.", ["tenant", "placement"], buckets=BUCKETS)
_lists, _seconds = cache(_LISTS.labels), cache(_SECONDS.labels)


class Router(Node[Head]):
    descriptor = pb.DESCRIPTOR.services_by_name["RecommenderService"]

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._serving: dict[str, tuple[str, Head]] = {}
        self.deadlines = dict.fromkeys(["Recommend", "RecommendPage", "Rerank", "Explain"], settings.deadline_seconds)
        self._splitter, self._log = Splitter(settings.placements), Served(settings, self.parameters)
        self._admission, self._complete = Admission(), False
        self._shards = FanOut(settings)
        url = settings.redis_url
        redis = Reader(live.connect_async(url), live.Keys(settings.tenant)) if url else None
        self._lookup = Lookup(redis, self.parameters, self._shards)

    async def Recommend(self, request: pb.RecommendRequest) -> pb.RecommendResponse:
        started, response = time.monotonic(), await self._answer(Answers.recommend, request)
        self._served(started, response)
        return response

    async def RecommendPage(self, request: pb.RecommendPageRequest) -> pb.RecommendPageResponse:
        started, response = time.monotonic(), await self._answer(Answers.page, request)
        self._served(started, *response.lists)
        return response

    async def StreamLists(
        self, requests: AsyncIterator[pb.StreamListsRequest]
    ) -> AsyncIterator[pb.StreamListsResponse]:
        async for each in requests:
            started, response = time.monotonic(), await self._answer(Answers.recommend, each.request, patient=True)
            self._served(started, response)
            yield pb.StreamListsResponse(list=response, customer_id=each.request.customer_id)

    async def Rerank(self, request: pb.RerankRequest) -> pb.RerankResponse:
        started, response = time.monotonic(), await self._answer(Answers.rerank, request)
        self._served(started, response.list)
        return response

    async def Score(self, request: pb.ScoreRequest) -> pb.ScoreResponse:
        return await self._answer(Answers.score, request)

    async def Explain(self, request: pb.ExplainRequest) -> pb.ExplainResponse:
        return await self._answer(Answers.explain, request)

    async def GetStatus(self, request: pb.GetStatusRequest) -> pb.GetStatusResponse:
        with channels.calling("param-server", self.settings.param_server):
            described = await self.parameters.Describe(parameters_pb2.DescribeRequest(), timeout=time_left())
        return pb.GetStatusResponse(status=described.status)

    def loops(self, port: int) -> list[Loop]:
        return [*super().loops(port), every(min(1, self.settings.drain_seconds), self._log.send)]

    async def finish(self) -> None:
        with suppress(EndcapError):
            await self._log.send()

    def ready(self) -> bool:
        """Once it serves every alias that is live. One that is published later does not make it unready."""
        if self.plan is not None and (self._serving or not self.plan.live):
            self._complete |= all(alias in self._serving for alias, version in self.plan.live.items() if version)
        return self._complete

    def report(self) -> parameters_pb2.HeartbeatRequest:
        return parameters_pb2.HeartbeatRequest(serving={alias: each[0] for alias, each in self._serving.items()})

    def part(self) -> parameters_pb2.DownloadRequest:
        return parameters_pb2.DownloadRequest(head=True)

    def open(self, folder: Path) -> Live:
        rehearsal.rehearse(head := layout.read_head(folder))
        return Live.of(Model(head, {}))

    def prepare(self, model: Model) -> Head:
        rehearsal.warm(model.head)
        return model.head

    def follow(self, plan: parameters_pb2.HeartbeatResponse) -> None:
        if not self.plan or plan.experiments != self.plan.experiments:
            self._splitter = Splitter(self.settings.placements, experimenting.received(plan.experiments), self._serving)
        super().follow(plan)
        self._shards.follow(plan.slices)
        self._serving |= {alias: (v, self.versions[v]) for alias, v in plan.live.items() if v in self.versions}

    async def _answer(
        self, method: Callable[[Answers, Request], Awaitable[Response]], request: Request, patient: bool = False
    ) -> Response:
        def version_of(alias: str) -> Remote:
            return Remote(*self._serving.get(alias) or self._refuse(alias), self._lookup, stages)

        async with self._admission.turn(inf if patient else time_left()) as level:
            with Stages() as stages, within(self.settings.deadline_seconds if patient else inf):
                return await method(Answers(self._splitter, version_of, level, self._log.add), request)

    def _served(self, started: float, *lists: pb.RecommendResponse) -> None:
        for each in lists:
            _lists(self.settings.tenant, each.placement, Level(each.level).name.lower(), each.degraded).inc()
            _seconds(self.settings.tenant, each.placement).observe(time.monotonic() - started)

    def _refuse(self, alias: str) -> NoReturn:
        limits.check_name("alias", alias)
        if self.plan is None or alias in self.plan.live:
            raise Unavailable("the model is still loading: try again in a moment")
        if self.plan.live:
            raise NotFound(f"no model is published as {alias!r}, only as: {', '.join(sorted(self.plan.live))}")
        raise NotReady("no model is published: run `endcap train` first")
