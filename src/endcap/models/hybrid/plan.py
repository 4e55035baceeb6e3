"""Turn a time budget into an amount of work. No clock is read, so the model does not depend on the machine."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from endcap.data import splits
from endcap.data.dataset import Dataset
from endcap.data.splits import Split

_MOST_WINDOWS = 40
_MOST_CUSTOMERS = 24_000  # in all windows together, whose features take up to 2 GiB
_REACH = 0.4  # the share of the events that the windows cover at most


@dataclass(frozen=True)
class Plan:
    windows: int
    overlap: int
    """A window lasts until this many more have started."""
    customers: int
    """The most in one window."""
    dense: int
    """How many products EASE covers."""
    factors: int

    @classmethod
    def of(cls, dataset: Dataset, seconds: float | None, horizon: float) -> Self:
        """Costs are in seconds on two cores. `train` goes through the windows twice, and trains three rankers."""
        events, rows = dataset.event_count, dataset.total(len)
        seconds = seconds or default_seconds(events)
        dense = int(np.clip(350 * seconds ** (1 / 3), 300, 4_000))
        factors = 128 if 1e-6 * (events + 10 * rows) < seconds / 60 else 48
        window = 0.12 + 2e-6 * events + 4e-11 * min(dense, len(dataset.products)) ** 3
        windows = int(np.clip(seconds / 5 / window, 2, _MOST_WINDOWS))
        customers = int(seconds / 2 / (1.5e-3 + 4e-6 * events / max(1, rows)))
        overlap = max(int(np.ceil(windows * horizon / _REACH)), min(2, windows // 5))
        return cls(windows, overlap, max(200, min(customers, _MOST_CUSTOMERS) // windows), dense, factors)

    def splits(self, dataset: Dataset, horizon: float) -> Iterator[tuple[int, Split]]:
        """Newest first, by number. The first few end early, at now."""
        held, counts = [dataset.during(np.inf)], [0]
        for number in range(self.windows):
            share = horizon * (number + 1) / self.overlap
            held = [*held[-self.overlap :], splits.by_time(dataset, min(share, 1))]
            counts.append(int(held[-1].total(np.count_nonzero)))
            if counts[-1] == dataset.event_count:
                return
            if counts[-1] != counts[-2]:
                future = held[-1].map(lambda since, later: since & ~later, held[0])
                split = Split.of(dataset, held[-1].map(np.logical_not), future)
                if len(split.customers):
                    yield number, split.sampled(self.customers)


def default_seconds(events: int) -> float:
    """A minute for 400,000 events, and four for 4 million."""
    return float(60 * (events / 400_000) ** 0.6)
