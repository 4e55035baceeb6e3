"""A request for a list, checked and put in the terms of `ranking`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from endcap import defaults, limits
from endcap.compute import Array
from endcap.data.ids import Ids
from endcap.errors import InvalidInput, validating
from endcap.ranking import paging
from endcap.ranking.filters import Filter
from endcap.ranking.placements import ANCHORED, Placement, named
from endcap.ranking.placing import Ask, Level
from endcap.v1 import recommender_pb2 as pb


@dataclass(frozen=True)
class Request:
    message: pb.RecommendRequest
    name: str
    placement: Placement
    alias: str
    n: int
    filter: Filter | None
    earlier: Array
    """The hashes of the products on earlier pages."""
    variant: tuple[str, str] | None = None
    """The experiment that it counts in, and the variant."""

    @classmethod
    def of(cls, message: pb.RecommendRequest, placements: Mapping[str, Placement]) -> Self:
        n, name = message.n if message.HasField("n") else defaults.LIST_LENGTH, message.placement or defaults.PLACEMENT
        limits.check_list_length(n)
        limits.check_id("customer_id", message.customer_id)
        limits.check_id("visitor_id", message.visitor_id)
        limits.check_context(message.context)
        check_ids("product_ids", message.product_ids, least=0)
        placement = named(name, placements)
        if placement.kind in ANCHORED and not message.product_ids:
            raise InvalidInput(f"the placement {name} goes by the current products: name at least one in product_ids")
        narrowing = _filter(message.filter) if message.HasField("filter") else None
        return cls(
            message, name, placement, message.alias or placement.alias, n, narrowing, paging.shown(message.page_token)
        )

    def ask(self, products: Ids, level: Level, taken: Sequence[str] = ()) -> tuple[Ask, list[str]]:
        """With the current products that are unknown. `taken` are in the page's other lists."""
        current, missing = found(products, self.message.product_ids)
        shown = np.zeros(0, np.int32)
        if taken or len(self.earlier):
            shown = np.union1d(products.find_hashes(self.earlier), products.indexes(taken))
        return Ask(self.placement, self.n, self.filter, current, shown[shown >= 0], len(self.earlier), level), missing


def check_ids(field: str, ids: Sequence[str], least: int = 1) -> None:
    limits.check_count(field, len(ids), least, limits.NAMED_PRODUCTS)
    for each in ids:
        limits.check_id(field, each)


def found(products: Ids, ids: Iterable[str]) -> tuple[Array, list[str]]:
    """The ascending indexes of the ids that are known, and the others, each once."""
    if not (distinct := list(dict.fromkeys(ids))):
        return np.zeros(0, np.int32), []
    indexes = products.indexes(distinct)
    return np.sort(indexes[indexes >= 0]), [distinct[at] for at in np.flatnonzero(indexes < 0)]


def _filter(message: pb.Filter) -> Filter:
    fields = {field.name: tuple(value) if field.is_repeated else value for field, value in message.ListFields()}
    if message.availability in pb.Availability.values()[1:]:
        fields["availability"] = pb.Availability.Name(message.availability).removeprefix("AVAILABILITY_").lower()
    with validating("filter"):
        return Filter.model_validate(fields)
