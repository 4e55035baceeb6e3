"""How a source goes on learning after it was fitted. An algorithm says so here, and `endcap.freshness` does it."""

from typing import Annotated, Literal, TypeAlias

from pydantic import BaseModel, Field


class Trend(BaseModel, frozen=True):
    """For `Priors` that count recent takers. New takers push old ones out, so that the total stays as it was."""

    kind: Literal["trend"] = "trend"
    peak: float
    """How many takers a score of 1 stands for."""
    total: float
    first: bool = False
    """Whether only those count who never took the product before."""


class Pairing(BaseModel, frozen=True):
    """For `Neighbours` that count shared baskets: d² / (d + shrinkage) / (baskets of each product)^powers."""

    kind: Literal["pairing"] = "pairing"
    basket: Literal["customer", "order", "sequence"]
    reach: int
    half_lives: tuple[float | None, float | None]
    """In days, for the product that leads and for the one that it leads to."""
    powers: tuple[float, float]
    size_discount: float
    shrinkage: float
    trendiness: float


class Likeness(BaseModel, frozen=True):
    """For `Neighbours` that compare what the catalogue says. The fields are those of the `content` model."""

    kind: Literal["likeness"] = "likeness"
    weights: tuple[tuple[str, float], ...]
    language: str
    popularity: float
    trendiness: float


Learning: TypeAlias = Annotated[Trend | Pairing | Likeness, Field(discriminator="kind")]
