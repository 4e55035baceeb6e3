"""The test slice, which is scored once, and the validation slice before it, on which settings are chosen."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import polars as pl
from pydantic import BaseModel, Field, field_validator

from endcap import defaults
from endcap.data.dataset import Dataset, Marks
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
    held: Marks
    holdout: Holdout

    @classmethod
    def of(cls, dataset: Dataset, holdout: Holdout, share: float) -> Slice:
        if holdout.replay > 1 and (holdout.split != "time" or not dataset.span_days):
            raise InvalidInput("a replay needs the time split, and events with a timestamp")
        return cls(dataset, SPLITS[holdout.split](dataset, share), holdout)

    def __iter__(self) -> Iterator[Split]:
        for start, split in self._steps:
            yield replace(
                split, past=self.past if start is None else self.dataset.where(self.dataset.during(stop=start))
            )

    @cached_property
    def past(self) -> Dataset:
        """The events that are not held back."""
        return self.dataset.where(self.held.map(np.logical_not))

    @property
    def future(self) -> Dataset:
        return self.dataset.where(self.held)

    @cached_property
    def customers(self) -> int:
        """How many are scored, in one step or more."""
        return pl.concat(split.customers for _, split in self._steps).n_unique() if self._steps else 0

    @cached_property
    def _steps(self) -> list[tuple[int | None, Split]]:
        """Each split that has anyone to score, without its past: a copy for every step would not fit in memory."""
        nothing, sample = self.dataset.where(self.held.map(np.zeros_like)), self.holdout.sample
        cuts = self._replay() if self.holdout.replay > 1 else [(None, self.held.map(np.logical_not), self.held)]
        splits = ((start, Split.of(self.dataset, past, future)) for start, past, future in cuts)
        return [
            (start, replace(split.sampled(sample), past=nothing)) for start, split in splits if len(split.customers)
        ]

    def _replay(self) -> Iterator[tuple[int | None, Marks, Marks]]:
        """Each step's start, past and future. They hold equally many events, so the clock hurries through lulls."""
        times, steps = self.future.times, self.holdout.replay
        size, longer = divmod(len(times), steps)
        starts = {times.at(step * size + min(step, longer)) for step in range(min(steps, len(times)))}
        for start, stop in pairwise([*sorted(starts), np.inf]):
            yield int(start), self.dataset.during(stop=start), self.dataset.during(start, stop)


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
