"""The router's calls as Python methods, whether a server or a store answers them."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypedDict, TypeVar, Unpack

from endcap import defaults
from endcap.errors import InvalidInput
from endcap.v1 import recommender_pb2 as pb

Message = TypeVar("Message")


class Options(TypedDict, total=False):
    """Fields of `RecommendRequest`. A filter has those of `Filter`, with an availability such as "any"."""

    placement: str
    product_ids: Iterable[str] | str
    visitor_id: str
    filter: Mapping[str, Any]
    page_token: str


class Fields(Options, total=False):
    customer_id: str
    n: int
    alias: str
    context: Mapping[str, str]


class RouterCalls(ABC):
    def recommend(
        self,
        customer_id: str = "",
        n: int = defaults.LIST_LENGTH,
        alias: str = "",
        context: Mapping[str, str] = {},
        **options: Unpack[Options],
    ) -> pb.RecommendResponse:
        request = _request({"customer_id": customer_id, "n": n, "alias": alias, "context": context, **options})
        response: pb.RecommendResponse = self._ask("Recommend", request)
        return response

    def page(self, *lists: str | Fields, **shared: Unpack[Fields]) -> list[pb.RecommendResponse]:
        """A list for each placement, or each set of fields, with no product in two of them."""
        own = [_request({"placement": each} if isinstance(each, str) else each) for each in lists]
        return list(self._ask("RecommendPage", pb.RecommendPageRequest(shared=_request(shared), lists=own)).lists)

    def stream(
        self, customer_ids: Iterable[str], **shared: Unpack[Fields]
    ) -> Iterator[tuple[str, pb.RecommendResponse]]:
        """Each customer and their list, in order. It is for batch work, and is never refused for load."""
        faults: list[Exception] = []

        def requests() -> Iterator[pb.StreamListsRequest]:
            try:
                for customer_id in customer_ids:
                    yield pb.StreamListsRequest(request=_request({**shared, "customer_id": customer_id}))
            except Exception as error:  # gRPC would log it in a thread of its own, and report only a cancellation
                faults.append(error)

        yield from ((response.customer_id, response.list) for response in self._ask_each(requests()))
        if faults:
            raise faults[0]

    def rerank(self, candidate_ids: Iterable[str], **fields: Unpack[Fields]) -> pb.RecommendResponse:
        """The caller's own products, in the order that suits the customer."""
        request = _built(pb.RerankRequest, request=_request(fields), candidate_ids=_listed(candidate_ids))
        response: pb.RecommendResponse = self._ask("Rerank", request).list
        return response

    def score(self, pairs: Iterable[tuple[str, str]], alias: str = "") -> pb.ScoreResponse:
        """For pairs of a customer and a product."""
        named = [{"customer_id": customer_id, "product_id": product_id} for customer_id, product_id in pairs]
        response: pb.ScoreResponse = self._ask("Score", _built(pb.ScoreRequest, pairs=named, alias=alias))
        return response

    def explain(self, product_id: str, **fields: Unpack[Fields]) -> pb.ExplainResponse:
        """Why the product is or is not in that list."""
        request = _built(pb.ExplainRequest, request=_request(fields), product_id=product_id)
        response: pb.ExplainResponse = self._ask("Explain", request)
        return response

    @abstractmethod
    def _ask(self, method: str, request: Any) -> Any: ...

    @abstractmethod
    def _ask_each(self, requests: Iterator[pb.StreamListsRequest]) -> Iterator[pb.StreamListsResponse]: ...


def _request(fields: Mapping[str, Any]) -> pb.RecommendRequest:
    given = {**fields, "product_ids": _listed(fields.get("product_ids", ()))}
    given["filter"] = {name: _filter_value(name, value) for name, value in (fields.get("filter") or {}).items()} or None
    return _built(pb.RecommendRequest, **given)


def _filter_value(name: str, value: Any) -> Any:
    if not (field := pb.Filter.DESCRIPTOR.fields_by_name.get(name)):
        raise InvalidInput(f"a filter has no {name!r}, only: {', '.join(pb.Filter.DESCRIPTOR.fields_by_name)}")
    if field.enum_type and isinstance(value, str):
        if (named := f"AVAILABILITY_{value.upper()}") not in field.enum_type.values_by_name:
            raise InvalidInput(f"a filter's availability is available, unavailable or any, not {value!r}")
        return named
    return _listed(value) if field.is_repeated else value


def _listed(values: Any) -> Any:
    """Or one id would be taken for a list of its characters."""
    return [values] if isinstance(values, str) else values


def _built(kind: type[Message], **fields: Any) -> Message:
    try:
        return kind(**fields)
    except UnicodeError:  # how Python holds the bytes of an argument that is not UTF-8
        raise InvalidInput("an id or a label is not valid text") from None
    except (TypeError, ValueError) as error:
        raise InvalidInput(
            f"cannot make a {kind.__name__} (ids are text, and n is a small whole number): {error}"
        ) from None
