"""Leave noise out of the events that a model is fitted on."""

from datetime import UTC, datetime

import numpy as np
from pydantic import BaseModel, Field

from endcap.data.dataset import Dataset
from endcap.errors import InvalidInput


class Prefilter(BaseModel, frozen=True, extra="forbid"):
    """It runs after any split: counting a product's later customers would give away what is going to sell."""

    since: datetime | None = Field(None, description="Leave out earlier events. Without a zone it is in UTC.")
    min_customers: int = Field(1, ge=1, description="Leave out products that fewer have taken since then.")

    def __call__(self, dataset: Dataset) -> Dataset:
        if self.since:
            if not dataset.now:
                raise InvalidInput("`since` needs events with a timestamp, and these have none")
            start = self.since.replace(tzinfo=self.since.tzinfo or UTC).timestamp()
            dataset = dataset.where(dataset.during(start))
        if self.min_customers > 1:
            count = len(dataset.products)
            takers = dataset.total(lambda histories: np.bincount(histories.strengths().columns, minlength=count))
            common = takers >= self.min_customers
            dataset = dataset.where(dataset.each(lambda histories: common[histories.events["product"]]))
        if not dataset.event_count:
            raise InvalidInput(
                "no events are left to train on, once any newest are held back: "
                "choose an earlier `since` or a lower `min_customers`, or train without tuning"
            )
        return dataset
