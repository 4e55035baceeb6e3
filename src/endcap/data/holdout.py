"""The test slice, which is scored once, and the validation slice before it, on which settings are chosen."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from pydantic import BaseModel, Field, field_validator

from endcap import defaults
from endcap.compute import Array
from endcap.data.dataset import Dataset
from endcap.data.splits import SPLITS, Split
from endcap.errors import InvalidInput


class Holdout(BaseModel, frozen=True, extra="forbid"):
    split: str = Field(defaults.SPLIT, description="A name in `SPLITS`.")
    share: float = Field(defaults.HELD_BACK, gt=0, lt=0.5, description="Of all events, in each of the two slices.")
    replay: int = Field(1, ge=1, le=1_000, description="The steps in which the clock advances through a slice.")
    sample: int = Field(defaults.SAMPLE, ge=1, description="The most customers that are scored in a step.")

    @field_validator("split")
    @classmethod
    def _known(cls, split: str) -> str:
        if split not in SPLITS:
            raise ValueError(f"choose from {', '.join(SPLITS)}")
        return split


@dataclass(frozen=True)
class Slice:
    """Held-back events. Iterating gives a `Split` for each step of the clock, whose past is all that came before."""

    dataset: Dataset
    held: Array
    holdout: Holdout

    @classmethod
    def of(cls, dataset: Dataset, holdout: Holdout, share: float) -> Slice:
        if holdout.replay > 1 and (holdout.split != "time" or not dataset.span_days):
            raise InvalidInput("a replay needs the time split, and events with a timestamp")
        return cls(dataset, SPLITS[holdout.split](dataset, share), holdout)

    def __iter__(self) -> Iterator[Split]:
        # Each step has its own copy of the past, so only one is kept at a time.
        splits = self._steps() if self.holdout.replay > 1 else [self._whole]
        return (split.sampled(self.holdout.sample) for split in splits if len(split.customers))

    @property
    def past(self) -> Dataset:
        return self._whole.past

    @cached_property
    def customers(self) -> int:
        """How many are scored, in one step or more."""
        return len({row for split in self for row in split.customers.tolist()})

    @cached_property
    def _whole(self) -> Split:
        return Split.of(self.dataset, ~self.held, self.held)

    def _steps(self) -> Iterator[Split]:
        """They hold equal numbers of events, so the clock hurries through quiet hours."""
        times = self.dataset.histories.events["time"]
        held = np.sort(times[self.held])
        starts = sorted({events[0] for events in np.array_split(held, self.holdout.replay) if len(events)})
        for start, stop in pairwise([*starts, np.inf]):
            yield Split.of(self.dataset, times < start, (times >= start) & (times < stop))


class Slices:
    """A data set and its two slices, each made when it is first needed."""

    def __init__(self, load: Callable[[], Dataset], holdout: Holdout) -> None:
        self._load, self.holdout = load, holdout

    @cached_property
    def dataset(self) -> Dataset:
        return self._load()

    @cached_property
    def test(self) -> Slice:
        return Slice.of(self.dataset, self.holdout, self.holdout.share)

    @cached_property
    def validation(self) -> Slice:
        """Cut from what the test slice leaves."""
        return Slice.of(self.test.past, self.holdout, self.holdout.share / (1 - self.holdout.share))
