"""One customer's queries and candidates as packed arrays. Kernels check no bounds, so sizes are checked here."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import accumulate

import numpy as np
from pydantic import TypeAdapter

from endcap import limits
from endcap.compute import Array
from endcap.compute.sparse import Sparse
from endcap.errors import InvalidInput, validating
from endcap.ranking.catalogue import Catalogue
from endcap.ranking.eligible import Eligible
from endcap.ranking.factors import Factors
from endcap.ranking.filters import AVAILABLE, Criteria
from endcap.ranking.model import Shapes, Source
from endcap.ranking.path import Candidates
from endcap.ranking.pool import Pool
from endcap.ranking.shelf import Shelf, Stack
from endcap.ranking.version import Search
from endcap.v1 import shard_pb2 as pb

_CRITERIA = TypeAdapter(tuple[Criteria, ...])
_USUAL = (AVAILABLE,)


def search_request(version: str, search: Search) -> pb.SearchRequest:
    eligible, (sources, dense, sparse) = search.eligible, search.stack
    queries = pb.Queries(
        sources=sources,
        vectors={name: vector.tobytes() for name, vector in dense.items()},
        lengths=sparse.lengths.tolist(),
        columns=sparse.columns.tobytes(),
        values=sparse.values.tobytes(),
    )
    criteria = b"" if eligible.criteria == _USUAL else _CRITERIA.dump_json(eligible.criteria, exclude_defaults=True)
    return pb.SearchRequest(
        version=version,
        queries=queries,
        excluded=eligible.excluded.columns.tobytes(),
        n=search.n,
        depth=search.depth,
        criteria=criteria,
        only=None if eligible.only is None else eligible.only.tobytes(),
        products=len(eligible.catalogue),
        wanted=None if search.wanted is None else search.wanted.tobytes(),
    )


def search_of(request: pb.SearchRequest, shelf: Shelf, catalogue: Catalogue) -> Search:
    limits.check_list_length(request.n)
    if not 0 <= request.depth <= limits.LIST_LENGTH:
        raise InvalidInput(f"depth must be from 0 to {limits.LIST_LENGTH:,}, not {request.depth}")
    shelf.check(stack := _stack(request.queries))
    only, wanted = (
        _products(name, getattr(request, name)) if request.HasField(name) else None for name in ("only", "wanted")
    )
    excluded = Sparse.row(_array("excluded", request.excluded, np.int32))
    eligible = Eligible(catalogue, excluded, _criteria(request.criteria), only, request.products or None)
    return Search(stack, eligible, request.n, request.depth, wanted)


def search_response(candidates: Candidates) -> pb.SearchResponse:
    response = pb.SearchResponse(picks=candidates.picks.tobytes())
    if pool := candidates.pool:
        response.pool, response.scores, response.causes = (array.tobytes() for array in pool[1:])
    return response


def candidates(response: pb.SearchResponse, sources: int) -> Candidates:
    picks = np.frombuffer(response.picks, np.int64).reshape(1, sources, -1)
    if not response.pool:
        return Candidates(picks)
    products = _array("pool", response.pool, np.int32)
    scores = _array("scores", response.scores, np.float32).reshape(sources, len(products))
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


def factors(responses: Sequence[pb.GetVectorsResponse], sources: Mapping[str, Source], wanted: Array) -> Shapes:
    """The slices' vectors put together. A new product that its shard has not heard of yet has zeros."""
    products = np.frombuffer(b"".join(response.products for response in responses), np.int32)
    places, shapes = np.searchsorted(wanted, products), {}
    for name, source in sources.items():
        if source.fold_in:
            vectors = np.frombuffer(b"".join(response.vectors[name] for response in responses), np.float32)
            shapes[name] = Factors(wanted, np.zeros((len(wanted), source.width), np.float32))
            shapes[name].vectors[places] = vectors.reshape(-1, source.width)
    return shapes


def _stack(queries: pb.Queries) -> Stack:
    indptr = np.array([0, *accumulate(queries.lengths)])
    columns, values = _array("columns", queries.columns, np.int32), _array("values", queries.values, np.float32)
    if not (queries.sources and indptr[-1] == len(columns) == len(values)):
        raise InvalidInput("queries needs sources, and as many columns and values as its lengths add up to")
    dense = {name: _array("vectors", vector, np.float32)[None] for name, vector in queries.vectors.items()}
    return Stack(tuple(queries.sources), dense, Sparse(indptr, columns, values))


@lru_cache(maxsize=64)
def _criteria(content: bytes) -> tuple[Criteria, ...]:
    with validating("criteria"):
        return _CRITERIA.validate_json(content) if content else _USUAL


def _products(field: str, content: bytes) -> Array:
    products = _array(field, content, np.int32)
    if (np.diff(products, prepend=-1) <= 0).any():
        raise InvalidInput(f"{field} must ascend from 0")
    return products


def _array(field: str, content: bytes, dtype: type[np.generic]) -> Array:
    try:
        return np.frombuffer(bytearray(content), dtype)  # writable, which is what the kernels are compiled for
    except ValueError:
        raise InvalidInput(f"{field} is not an array of {np.dtype(dtype)}") from None
