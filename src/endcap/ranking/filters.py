"""How a request or a placement says which products it means."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, model_validator

from endcap import limits

Id = Annotated[str, StringConstraints(min_length=1, max_length=limits.ID_LENGTH)]
_Label = Annotated[str, StringConstraints(min_length=1, max_length=limits.LABEL_LENGTH)]
_Labels = Annotated[tuple[_Label, ...], Field(max_length=limits.FILTER_LABELS)]
_Ids = Annotated[tuple[Id, ...], Field(max_length=limits.FILTER_IDS)]


class Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)


class Criteria(Strict):
    """What the catalogue must say of a product. Every field that is set must hold, and any value of a list will do."""

    categories: _Labels = ()
    brands: _Labels = ()
    tags: _Labels = ()
    excluded_categories: _Labels = ()
    excluded_brands: _Labels = ()
    excluded_tags: _Labels = ()
    min_price: float | None = None
    max_price: float | None = None
    availability: Literal["available", "unavailable", "any"] | None = None

    @model_validator(mode="after")
    def _prices_in_order(self) -> Self:
        if self.min_price is not None and self.max_price is not None and self.min_price > self.max_price:
            raise ValueError("min_price is above max_price")
        return self


class Filter(Criteria):
    product_ids: _Ids = ()
    excluded_product_ids: _Ids = ()

    def criteria(self) -> Criteria:
        return Criteria.model_construct(**{name: getattr(self, name) for name in Criteria.model_fields})


AVAILABLE = Criteria(availability="available")
