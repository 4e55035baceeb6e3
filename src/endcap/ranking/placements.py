"""A placement is a named use of the model, with its own filter and rules. docs/serving.md describes each field."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, Field, StringConstraints

from endcap import defaults, limits
from endcap.errors import NotFound
from endcap.ranking.filters import Filter, Id, Strict

Kind = Literal["for-you", "similar", "bought-together", "buy-again", "trending", "recently-viewed"]
KINDS: tuple[Kind, ...] = get_args(Kind)
ANCHORED = ("similar", "bought-together")
"""These go by the request's products, and not by the customer."""


class Boost(Filter):
    by: float = Field(gt=0, le=100)
    """A matching product's position is divided by this."""


class Placement(Strict):
    kind: Kind = defaults.PLACEMENT
    alias: str = Field(defaults.ALIAS, pattern=limits.NAME)
    exclude_owned: bool | None = None
    explore: bool = True
    filter: Filter | None = None
    boost: tuple[Boost, ...] = ()
    bury: tuple[Filter, ...] = ()
    pin: dict[Annotated[int, Field(ge=1, le=limits.LIST_LENGTH)], Id] = Field(default_factory=dict)
    max_per_category: int | None = Field(None, ge=1, le=limits.LIST_LENGTH)
    max_per_brand: int | None = Field(None, ge=1, le=limits.LIST_LENGTH)

    @property
    def excludes_owned(self) -> bool:
        return self.kind == "for-you" if self.exclude_owned is None else self.exclude_owned

    @property
    def has_rules(self) -> bool:
        return bool(self.boost or self.bury or self.pin or self.max_per_category or self.max_per_brand)

    def reach(self, n: int) -> int:
        """How many of the model's best the rules choose a list of `n` from."""
        if not self.has_rules:
            return n
        return min(limits.LIST_LENGTH, max(100, int(n * max([4, *(boost.by for boost in self.boost)]))))


PLAIN = Placement()


def named(name: str, placements: Mapping[str, Placement]) -> Placement:
    if name not in placements:
        raise NotFound(f"there is no placement {name!r:.80}, only: {', '.join(placements)}")
    return placements[name]


def _over_defaults(written: Any) -> Any:
    """Each kind is a placement of that name, whose settings may be written without naming the kind."""
    if not isinstance(written, Mapping):
        return written
    kinds = {kind: written.get(kind, {}) for kind in KINDS}
    return {
        **written,
        **{kind: {"kind": kind, **own} if isinstance(own, Mapping) else own for kind, own in kinds.items()},
    }


Placements = Annotated[
    dict[Annotated[str, StringConstraints(pattern=limits.NAME)], Placement], BeforeValidator(_over_defaults)
]
