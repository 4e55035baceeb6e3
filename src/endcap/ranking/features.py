"""What a ranker knows of a customer and a candidate. Counts and ratios are logarithms, so that a sum can weigh them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from endcap.compute import Array
from endcap.compute.kernels import blocks, in_parallel, kernel
from endcap.compute.sparse import Sparse
from endcap.data.histories import DAY, Histories
from endcap.ranking.pool import Pool

_OF_CUSTOMER = ("products", "recent products", "idleness", "tenure", "seen")
_OF_FIELD = ("lift", "recent lift", "share")
_SMOOTHING = 0.5


class Traits(NamedTuple):
    """What is known of the products when a model is fitted."""

    now: int
    horizon: float
    """The data's time scale, in seconds."""
    table: Array
    """(products, traits) float32."""
    tastes: Array
    """The columns of `table` that are also compared with their mean over the customer's products."""
    terms: Sparse
    """(products, terms). A product's terms in one field have unit length."""
    fields: Array
    """The field of each term."""
    chances: Array
    """(products, fields): a product's mean likeness to what anyone takes."""


def names(sources: Sequence[str], traits: Sequence[str], tastes: Sequence[int], fields: Sequence[str]) -> list[str]:
    """What each column holds."""
    return [
        *(f"{kind}: {name}" for name in sorted(sources) for kind in ("source", "raw")),
        *(f"product: {name}" for name in traits),
        *(f"{kind}: {traits[column]}" for column in tastes for kind in ("taste", "distance")),
        *(f"{kind}: {name}" for name in fields for kind in _OF_FIELD),
        *(f"customer: {name}" for name in _OF_CUSTOMER),
    ]


def of(traits: Traits, histories: Histories, pool: Pool) -> Array:
    """(candidates, features) float32."""
    width = 2 * len(pool.scores) + traits.table.shape[1] + 2 * len(traits.tastes)
    width += len(_OF_FIELD) * traits.chances.shape[1] + len(_OF_CUSTOMER)
    features = np.empty((len(pool.products), width), np.float32)
    taken, lately = histories.strengths(), histories.strengths(traits.now, traits.horizon / DAY)
    taken, recent = taken.having(np.minimum(taken.values, 1)), np.minimum(lately.values, 1)

    def work(rows: slice) -> None:
        _fill(traits, histories.indptr, histories.events, taken, recent, pool, features, rows.start, rows.stop)

    in_parallel(work, blocks(len(histories), 64))
    return features


@kernel
def _fill(
    traits: Traits,
    indptr: Array,
    events: Array,
    taken: Sparse,
    lately: Array,
    pool: Pool,
    out: Array,
    start: int,
    stop: int,
) -> None:
    profile = np.zeros((len(traits.fields), 2), np.float32)
    for row in range(start, stop):
        first, last = pool.indptr[row], pool.indptr[row + 1]
        span = slice(taken.indptr[row], taken.indptr[row + 1])
        had, weights, recent = taken.columns[span], taken.values[span], lately[span]
        candidates, block = pool.products[first:last], out[first:last]
        at = _sources(pool.scores[:, first:last], block)
        at = _products(traits, had, weights, candidates, block, at)
        at = _likeness(traits, had, weights, recent, candidates, profile, block, at)
        _customer(traits, events[indptr[row] : indptr[row + 1]], had, weights, recent, candidates, block, at)


@kernel
def _sources(scores: Array, out: Array) -> int:
    """ln(score / the customer's best + 0.02), and the score itself."""
    for source in range(len(scores)):
        best = np.float32(1e-30)
        for score in scores[source]:
            best = max(best, score)
        for entry, score in enumerate(scores[source]):
            out[entry, 2 * source] = np.log(max(score, np.float32(0)) / best + np.float32(0.02))
            out[entry, 2 * source + 1] = score
    return 2 * len(scores)


@kernel
def _products(traits: Traits, had: Array, weights: Array, candidates: Array, out: Array, at: int) -> int:
    """The traits, then for each taste the customer's mean and the candidate's distance from it."""
    table = traits.table
    for entry, product in enumerate(candidates):
        for column in range(table.shape[1]):
            out[entry, at + column] = table[product, column]
    at += int(table.shape[1])
    for column in traits.tastes:
        total, weight = 0.0, 1e-9
        for entry, product in enumerate(had):
            total, weight = total + weights[entry] * table[product, column], weight + weights[entry]
        for entry, product in enumerate(candidates):
            out[entry, at], out[entry, at + 1] = total / weight, abs(table[product, column] - total / weight)
        at += 2
    return at


@kernel
def _likeness(
    traits: Traits, had: Array, weights: Array, recent: Array, candidates: Array, profile: Array, out: Array, at: int
) -> int:
    """For each field, Σ cosine over the history: against chance, the same for its newest part, and as a mean.

    `profile` is (terms, 2) zeros, and is left so.
    """
    (indptr, terms, values), count = traits.terms, traits.chances.shape[1]
    newest = recent.max() if len(recent) else np.float32(1)
    for entry, product in enumerate(had):
        for place in range(indptr[product], indptr[product + 1]):
            profile[terms[place], 0] += weights[entry] * values[place]
            profile[terms[place], 1] += recent[entry] / newest * values[place]
    whole, latest, sums = weights.sum(), np.float32(recent.sum() / newest), np.empty((count, 2), np.float32)
    smoothing = np.float32(_SMOOTHING)
    for entry, product in enumerate(candidates):
        sums.fill(0)
        for place in range(indptr[product], indptr[product + 1]):
            term = terms[place]
            sums[traits.fields[term], 0] += values[place] * profile[term, 0]
            sums[traits.fields[term], 1] += values[place] * profile[term, 1]
        for field in range(count):
            chance, column = traits.chances[product, field], at + 3 * field
            out[entry, column] = np.log((sums[field, 0] + smoothing) / (whole * chance + smoothing))
            out[entry, column + 1] = np.log((sums[field, 1] + smoothing) / (latest * chance + smoothing))
            out[entry, column + 2] = np.log(sums[field, 0] / (whole + smoothing) + np.float32(0.003))
    for product in had:
        for place in range(indptr[product], indptr[product + 1]):
            profile[terms[place], 0] = profile[terms[place], 1] = 0
    return at + 3 * int(count)


@kernel
def _customer(
    traits: Traits, events: Array, had: Array, weights: Array, recent: Array, candidates: Array, out: Array, at: int
) -> None:
    """How much they took, ever and lately; the ages of their last and first events; and their own events with each."""
    idleness, tenure, place = traits.now, 0, 0
    for event in events:
        age = max(0, traits.now - event["time"])
        idleness, tenure = min(idleness, age), max(tenure, age)
    whole, latest = np.log1p(weights.sum()), np.log1p(recent.sum())
    for entry, product in enumerate(candidates):
        while place < len(had) and had[place] < product:
            place += 1
        out[entry, at], out[entry, at + 1] = whole, latest
        out[entry, at + 2], out[entry, at + 3] = idleness / traits.horizon, tenure / traits.horizon
        out[entry, at + 4] = weights[place] + recent[place] if place < len(had) and had[place] == product else 0
