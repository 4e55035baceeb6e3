"""The router's answers straight from a store, with no server."""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from endcap.ranking.local import at_once
from endcap.ranking.placements import Placement
from endcap.runtime.answers import Answers
from endcap.runtime.router_calls import RouterCalls
from endcap.runtime.splitter import Splitter
from endcap.store.published import Published
from endcap.store.store import Store
from endcap.v1 import recommender_pb2 as pb


class Offline(RouterCalls):
    """Each alias keeps the version that it had when it was first asked."""

    def __init__(self, store: Store, placements: Mapping[str, Placement]) -> None:
        self._splitter = Splitter(placements, store.experiments.in_effect(), store.promotions.current())
        self._version_of = cache(lambda alias: Published(store, store.promoted(alias)).version())

    def _ask(self, method: str, request: Any) -> Any:
        name = "page" if method == "RecommendPage" else method.lower()
        return at_once(getattr(self._answers(), name)(request))

    def _ask_each(self, requests: Iterator[pb.StreamListsRequest]) -> Iterator[pb.StreamListsResponse]:
        for each in requests:
            yield pb.StreamListsResponse(
                list=self._ask("Recommend", each.request), customer_id=each.request.customer_id
            )

    def _answers(self) -> Answers:
        return Answers(self._splitter, self._version_of)
