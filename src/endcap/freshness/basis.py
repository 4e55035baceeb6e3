"""What a version keeps of its training data so that it can go on learning. Shards and routers do not need it."""

from typing import NamedTuple, Self

import numpy as np

from endcap.compute import Array
from endcap.compute.sparse import Sparse
from endcap.data.dataset import Dataset
from endcap.data.histories import DAY
from endcap.freshness.lexicon import Lexicon
from endcap.ranking.learning import Pairing
from endcap.ranking.model import Head

_FAINT = 0.02


class Baskets(NamedTuple):
    """How many baskets each product was in, faded with age, and how many of the source's units a fresh one is."""

    counts: Array
    unit: float


class Basis(NamedTuple):
    now: int
    pace: float
    """The usual seconds from one event to the next."""
    leading: dict[str, Baskets]
    following: dict[str, Baskets]
    """For each source that pairs products, its two sides."""
    lexicon: Lexicon

    @classmethod
    def of(cls, head: Head, dataset: Dataset) -> Self:
        pairings = head.learning(Pairing)
        sides = {
            (pairing, side): _baskets(dataset, pairing, side) for pairing in {*pairings.values()} for side in (0, 1)
        }
        leading, following = ({name: sides[pairing, side] for name, pairing in pairings.items()} for side in (0, 1))
        pace = dataset.span_days * DAY / dataset.event_count
        return cls(dataset.now, pace, leading, following, Lexicon.of(head, dataset.details))


def _baskets(dataset: Dataset, pairing: Pairing, side: int) -> Baskets:
    # A source whose sides fade differently leaves out what has faded.
    count, least = len(dataset.products), _FAINT * (pairing.half_lives[0] != pairing.half_lives[1])

    def sums(weights: Sparse) -> tuple[Array, int, float]:
        weights = weights.where(weights.values > least)
        capped = weights.having(np.minimum(weights.values, 1))
        counts = (capped if pairing.basket == "customer" else weights).column_sums(count)
        return counts, len(capped.values), float(capped.values.sum(dtype=np.float64))

    counts, entries, total = dataset.strengths(pairing.half_lives[side]).total(sums)
    return Baskets(counts.astype(np.float32), (entries + 1) / (total + 1))
