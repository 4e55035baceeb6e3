"""Score sparse queries against a sparse matrix: score[p] = base[p] + Σ query[r] · links[r, p].

`Neighbours` and `Priors` both work this way. A column of `links` is a place in the shape's own products. Each
product's terms are added in the query's order, so a slice gives the same scores as the whole, bit for bit.
"""

from collections.abc import Iterable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numba.typed import List

from endcap.compute import Array, top
from endcap.compute.kernels import blocks, in_parallel, inline, kernel
from endcap.compute.sparse import Sparse


class Links(NamedTuple):
    rows: Sparse
    base: Array
    """For each place, or empty if it is zero throughout."""
    best_first: Array
    """The places that may be picked without a link, by descending `base`."""


class Asked(NamedTuple):
    sources: Array
    """(sources, 2): where each one's results go, and where its `Links` are in the bank."""
    queries: Sparse
    """A row for each customer, for each of those sources in turn."""


def bank(each: Iterable[Links]) -> Any:
    """A list that kernels can read. They build it too, since numba compiles a list's methods in each process."""
    first, *others = each
    return reduce(_appended, others, _listed(first))


def narrowed(links: Sparse, places: Array, width: int) -> Sparse:
    """Only the columns at the ascending `places`, numbered anew."""
    renumbered = np.full(width, -1, np.int32)
    renumbered[places] = np.arange(len(places))
    columns = renumbered[links.columns]
    return links._replace(columns=columns).where(columns >= 0)


def scores(links: Sparse, base: Array, queries: Sparse) -> Array:
    """(queries, products)."""
    result = np.zeros((queries.rows, len(base)), np.float32)
    _add_all(links, queries, result)
    return np.add(result, base, out=result)


def search(bank: Any, asked: Asked, products: Array, excluded: Sparse, allowed: Array, picks: Array) -> None:
    """Fill the heaps `picks[customer, source]` from what each query links to, and from `best_first`."""
    in_parallel(
        lambda rows: _search(bank, asked, products, excluded, allowed, picks, rows.start, rows.stop),
        blocks(len(picks), 128),
    )


def rate(bank: Any, asked: Asked, products: Array, wanted: Sparse, result: Array, causes: Array) -> None:
    """Each source's score for each entry of `wanted`, and the column of the query that has its largest term."""
    in_parallel(
        lambda rows: _rate(bank, asked, products, wanted, result, causes, rows.start, rows.stop),
        blocks(wanted.rows, 128),
    )


@kernel
def place_of(products: Array, product: int) -> int:
    """Where a product is among the ascending `products`. Unless they are a slice, it is at its own index."""
    return product if products[-1] == len(products) - 1 else np.searchsorted(products, product)  # type: ignore[return-value]


@kernel
def add_row(links: Sparse, queries: Sparse, row: int, sums: Array, touched: Array) -> int:
    """Add one query's terms to `sums`, which must be zeros. List and count the places reached in `touched`.

    A term is at least the smallest normal float32, so a sum is zero only until its place is first reached.
    `touched` needs one spare element. A column that `links` has no row for, such as a new product, adds nothing.
    """
    count, least = 0, np.float32(1.2e-38)
    for entry in range(queries.indptr[row], queries.indptr[row + 1]):
        start, stop = _span(links, queries.columns[entry])
        columns, values, weight = links.columns[start:stop], links.values[start:stop], queries.values[entry]
        for at in range(len(columns)):
            place = np.uint32(columns[at])  # unsigned, which spares the check for an index from the end
            before = sums[place]
            touched[np.uint32(count)] = place
            count += before == 0
            sums[place] = before + max(weight * values[at], least)
    return count


@kernel
def _add_all(links: Sparse, queries: Sparse, result: Array) -> None:
    touched = np.empty(result.shape[1] + 1, np.uint32)
    for row in range(len(result)):
        add_row(links, queries, row, result[row], touched)


@inline
def _span(links: Sparse, row: int) -> tuple[int, int]:
    return (links.indptr[row], links.indptr[row + 1]) if 0 <= row < len(links.indptr) - 1 else (0, 0)


@kernel
def _listed(first: Links) -> Any:
    return List([first])


@kernel
def _appended(bank: Any, links: Links) -> Any:
    bank.append(links)
    return bank


@kernel
def _search(
    bank: Any, asked: Asked, products: Array, excluded: Sparse, allowed: Array, picks: Array, start: int, stop: int
) -> None:
    width = len(products) if len(asked.queries.columns) else 0
    sums, touched = np.zeros(width, np.float32), np.empty(width + 1, np.uint32)
    for turn, (source, number) in enumerate(asked.sources):
        links, base, best_first = bank[number]
        for row in range(start, stop):
            heap, skipped = picks[row, source], excluded.columns[excluded.indptr[row] : excluded.indptr[row + 1]]
            count = add_row(links, asked.queries, turn * len(picks) + row, sums, touched)
            for place in best_first:
                if (not count or sums[place] == 0) and top.allows(allowed, products[place]):
                    top.offer(heap, base[place], products[place], skipped)
                    if heap[0] != top.NOTHING:
                        break
            bar = top.threshold(heap)
            for place in touched[:count]:
                score, sums[place] = sums[place] + (base[place] if len(base) else np.float32(0)), 0
                if score >= bar and top.allows(allowed, products[place]):
                    top.offer(heap, score, products[place], skipped)
                    bar = top.threshold(heap)


@kernel
def _rate(
    bank: Any, asked: Asked, products: Array, wanted: Sparse, result: Array, causes: Array, start: int, stop: int
) -> None:
    queries, customers = asked.queries, len(wanted.indptr) - 1
    slots = np.zeros(len(products), np.uint16)  # from 1, by place
    for row in range(start, stop):
        first, count = wanted.indptr[row], wanted.indptr[row + 1] - wanted.indptr[row]
        places, largest = np.empty(count, np.uint32), np.empty(count + 1, np.float32)
        for slot in range(count):
            places[slot] = place_of(products, wanted.columns[first + slot])
            slots[places[slot]] = slot + 1
        for turn, (source, number) in enumerate(asked.sources):
            (links, base, _), scores, leading = bank[number], result[source, first:], causes[source, first:]
            for slot in range(count if len(base) else 0):
                scores[slot] = base[places[slot]]
            largest.fill(0)
            for entry in range(queries.indptr[turn * customers + row], queries.indptr[turn * customers + row + 1]):
                column, weight = queries.columns[entry], queries.values[entry]
                low, high = _span(links, column)
                for at in range(np.uint64(low), np.uint64(high)):
                    slot = slots[np.uint32(links.columns[at])]
                    if slot:
                        term = weight * links.values[at]
                        scores[slot - 1] += term
                        if term > largest[slot]:
                            largest[slot], leading[slot - 1] = term, column
        for place in places:
            slots[place] = 0
