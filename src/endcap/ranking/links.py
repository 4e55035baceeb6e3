"""Score sparse queries against a sparse matrix: score[p] = base[p] + Σ query[r] · links[r, p].

`Neighbours` and `Priors` both work this way. A column of `links` is a place in the shape's own products. Each
product's terms are added in the query's order, so a slice gives the same scores as the whole, bit for bit.
"""

import numpy as np

from endcap.compute import Array, top
from endcap.compute.kernels import blocks, in_parallel, kernel
from endcap.compute.sparse import Sparse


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


def search(
    links: Sparse,
    base: Array,
    best_first: Array,
    products: Array,
    queries: Sparse,
    excluded: Sparse,
    allowed: Array,
    n: int,
) -> Array:
    """The `n` best picks among what each query links to and the places in `best_first`, where `base` descends."""
    picks = top.empty(queries.rows, n)

    def work(rows: slice) -> None:
        _search(links, base, best_first, products, queries, excluded, allowed, picks, rows.start, rows.stop)

    in_parallel(work, blocks(queries.rows, 128))
    return picks


def rate(
    links: Sparse, base: Array, products: Array, queries: Sparse, wanted: Sparse, result: Array, causes: Array
) -> None:
    """The score of each entry of `wanted`, and the column of the query that has its largest term."""

    def work(rows: slice) -> None:
        _rate(links, base, products, queries, wanted, result, causes, rows.start, rows.stop)

    in_parallel(work, blocks(queries.rows, 128))


@kernel
def place_of(products: Array, product: int) -> int:
    """Where a product is among the ascending `products`. Unless they are a slice, it is at its own index."""
    return product if products[-1] == len(products) - 1 else np.searchsorted(products, product)  # type: ignore[return-value]


@kernel
def add_row(links: Sparse, queries: Sparse, row: int, sums: Array, touched: Array) -> int:
    """Add one query's terms to `sums`, which must be zeros. List and count the places reached in `touched`.

    A term is at least the smallest normal float32, so a sum is zero only until its place is first reached.
    `touched` needs one spare element.
    """
    count, least = 0, np.float32(1.2e-38)
    for entry in range(queries.indptr[row], queries.indptr[row + 1]):
        start, stop = links.indptr[queries.columns[entry]], links.indptr[queries.columns[entry] + 1]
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


@kernel
def _search(
    links: Sparse,
    base: Array,
    best_first: Array,
    products: Array,
    queries: Sparse,
    excluded: Sparse,
    allowed: Array,
    picks: Array,
    start: int,
    stop: int,
) -> None:
    width = len(products) if len(links.columns) else 0
    sums, touched = np.zeros(width, np.float32), np.empty(width + 1, np.uint32)
    for row in range(start, stop):
        heap, skipped = picks[row], excluded.columns[excluded.indptr[row] : excluded.indptr[row + 1]]
        count = add_row(links, queries, row, sums, touched)
        for place in best_first:
            if (not count or sums[place] == 0) and top.allows(allowed, products[place]):
                top.offer(heap, base[place], products[place], skipped)
                if heap[0] != top.NOTHING:
                    break
        bar = top.threshold(heap)
        for place in touched[:count]:
            score, sums[place] = sums[place] + base[place], 0
            if score >= bar and top.allows(allowed, products[place]):
                top.offer(heap, score, products[place], skipped)
                bar = top.threshold(heap)


@kernel
def _rate(
    links: Sparse,
    base: Array,
    products: Array,
    queries: Sparse,
    wanted: Sparse,
    result: Array,
    causes: Array,
    start: int,
    stop: int,
) -> None:
    slots = np.zeros(len(products) if len(links.columns) else 0, np.uint16)  # from 1, by place
    for row in range(start, stop):
        first, count = wanted.indptr[row], wanted.indptr[row + 1] - wanted.indptr[row]
        places, largest = np.empty(count, np.uint32), np.zeros(count + 1, np.float32)
        for slot in range(count):
            places[slot] = place_of(products, wanted.columns[first + slot])
            result[first + slot] = base[places[slot]]
        if not len(slots):
            continue
        for slot in range(count):
            slots[places[slot]] = slot + 1
        for entry in range(queries.indptr[row], queries.indptr[row + 1]):
            column, weight = queries.columns[entry], queries.values[entry]
            for at in range(np.uint64(links.indptr[column]), np.uint64(links.indptr[column + 1])):
                slot = slots[np.uint32(links.columns[at])]
                if slot:
                    term = weight * links.values[at]
                    result[first + slot - 1] += term
                    if term > largest[slot]:
                        largest[slot], causes[first + slot - 1] = term, column
        for place in places:
            slots[place] = 0
