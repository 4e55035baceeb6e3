"""One customer's queries and candidates as packed arrays. Kernels check no bounds, so sizes are checked here."""

from collections.abc import Mapping, Sequence

import numpy as np

from endcap import limits
from endcap.compute import Array
from endcap.compute.sparse import Sparse
from endcap.errors import InvalidInput
from endcap.ranking.customers import Customers
from endcap.ranking.factors import Factors
from endcap.ranking.model import Shapes, Source
from endcap.ranking.path import Candidates
from endcap.ranking.pool import Pool
from endcap.ranking.shape import Queries
from endcap.v1 import shard_pb2 as pb


def search_request(version: str, customer: Customers, n: int) -> pb.SearchRequest:
    excluded = customer.histories.owned.columns.tobytes()
    request = pb.SearchRequest(version=version, excluded=excluded, n=n, depth=customer.head.depth)
    for name, query in customer.queries.items():
        packed = request.queries[name]
        if isinstance(query, Sparse):
            packed.values, packed.columns = query.values.tobytes(), query.columns.tobytes()
        else:
            packed.values = query.tobytes()
    return request


def search_arguments(request: pb.SearchRequest, shapes: Shapes) -> tuple[dict[str, Queries], Sparse, int, int]:
    limits.check_list_length(request.n)
    if not 0 <= request.depth <= limits.LIST_LENGTH:
        raise InvalidInput(f"depth must be from 0 to {limits.LIST_LENGTH:,}, not {request.depth}")
    queries = {name: _query(name, packed, shapes) for name, packed in request.queries.items()}
    excluded = _array("excluded", request.excluded, np.int32)
    return queries, Sparse(np.array([0, len(excluded)]), excluded, np.empty(0, np.float32)), request.n, request.depth


def search_response(candidates: Candidates) -> pb.SearchResponse:
    response = pb.SearchResponse(picks={name: picks.tobytes() for name, picks in candidates.picks.items()})
    if pool := candidates.pool:
        response.pool, response.scores, response.causes = (array.tobytes() for array in pool[1:])
    return response


def candidates(response: pb.SearchResponse) -> Candidates:
    picks = {name: np.frombuffer(picks, np.int64)[None] for name, picks in response.picks.items()}
    if not response.pool:
        return Candidates(picks)
    products = _array("pool", response.pool, np.int32)
    scores = _array("scores", response.scores, np.float32).reshape(len(picks), len(products))
    causes = _array("causes", response.causes, np.int32).reshape(scores.shape)
    return Candidates(picks, Pool(np.array([0, len(products)]), products, scores, causes))


def vectors_response(request: pb.GetVectorsRequest, shapes: Shapes) -> pb.GetVectorsResponse:
    wanted, response = _array("products", request.products, np.int32), pb.GetVectorsResponse()
    for name, shape in shapes.items():
        if isinstance(shape, Factors) and len(shape.products):
            rows = np.searchsorted(shape.products, wanted).clip(max=len(shape.products) - 1)
            rows = rows[shape.products[rows] == wanted]
            response.products, response.vectors[name] = shape.products[rows].tobytes(), shape.vectors[rows].tobytes()
    return response


def factors(responses: Sequence[pb.GetVectorsResponse], sources: Mapping[str, Source]) -> Shapes:
    """The slices' vectors put together."""
    products = np.frombuffer(b"".join(response.products for response in responses), np.int32)
    order, shapes = np.argsort(products), {}
    for name, source in sources.items():
        if source.fold_in:
            vectors = np.frombuffer(b"".join(response.vectors[name] for response in responses), np.float32)
            shapes[name] = Factors(products[order], vectors.reshape(-1, source.width)[order])
    return shapes


def _query(name: str, packed: pb.Query, shapes: Shapes) -> Queries:
    if name not in shapes:
        raise InvalidInput(f"queries: {name!r:.80} is not a source of this version")
    values, columns = _array("queries", packed.values, np.float32), _array("queries", packed.columns, np.int32)
    width = shapes[name].width
    if isinstance(shapes[name], Factors):
        if len(values) != width:
            raise InvalidInput(f"queries: {name} has {width} factors, not {len(values)}")
        return values[None]
    if len(values) != len(columns) or ((columns < 0) | (columns >= width)).any():
        raise InvalidInput(f"queries: {name} needs one value for each column, and columns from 0 to under {width}")
    return Sparse(np.array([0, len(columns)]), columns, values)


def _array(field: str, content: bytes, dtype: type[np.generic]) -> Array:
    try:
        return np.frombuffer(bytearray(content), dtype)  # writable, which is what the kernels are compiled for
    except ValueError:
        raise InvalidInput(f"{field} is not an array of {np.dtype(dtype)}") from None
