"""Turn a time budget into an amount of work. No clock is read, so the model does not depend on the machine."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from endcap.data import splits
from endcap.data.dataset import Dataset
from endcap.data.splits import Split

_MOST_WINDOWS = 40
_OLDEST = 0.5  # no window starts before this share of the events


@dataclass(frozen=True)
class Plan:
    windows: int
    overlap: int
    """A window lasts until this many more have started."""
    customers: int
    """The most in one window."""
    dense: int
    """How many products EASE covers."""

    @classmethod
    def of(cls, dataset: Dataset, seconds: float | None, horizon: float) -> Self:
        """Costs are in seconds on two cores. `train` goes through the windows twice, and trains three rankers."""
        events = len(dataset.histories.events)
        seconds = seconds or default_seconds(events)
        dense = int(np.clip(400 * seconds ** (1 / 3), 300, 3_000))
        window = 0.05 + 1.5e-6 * events + 7e-11 * min(dense, len(dataset.products)) ** 3
        windows = int(np.clip(0.2 * seconds / window, 2, _MOST_WINDOWS))
        overlap = max(1, round(windows * horizon / 0.2)) if windows < 10 else int(np.ceil(windows * horizon / _OLDEST))
        return cls(
            windows, max(overlap, min(2, windows // 5)), max(200, int(min(400 * seconds, 60_000) / windows)), dense
        )

    def splits(self, dataset: Dataset, horizon: float) -> Iterator[tuple[int, Split]]:
        """Newest first, by number. The first few end early, at now."""
        held = [np.zeros(len(dataset.histories.events), bool)]
        for number in range(self.windows):
            share = horizon * (number + 1) / self.overlap
            held = [*held[-self.overlap :], splits.by_time(dataset, min(share, 1))]
            if held[-1].all():
                return
            if (held[-1] != held[-2]).any():
                split = Split.of(dataset, ~held[-1], held[-1] & ~held[0])
                if len(split.customers):
                    yield number, split.sampled(self.customers)


def default_seconds(events: int) -> float:
    """A minute for 400,000 events, and four for 4 million."""
    return float(60 * (events / 400_000) ** 0.6)
