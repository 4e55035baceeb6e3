"""BPR's epochs over any number of blocks of customers.

A block keeps its customers' vectors, and for each epoch borrows those of the products. If those would not fit, it
borrows the ones that its customers took, and one stripe of the rest, which stands in for all the stripes: its
products are that many times as likely to be negatives. The block that holds a product then merges what the borrowers
made of it. Nodes are few, so every block has them all, and they are averaged.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from endcap.compute import Array, routes, simd
from endcap.compute.blocks import ROOM, Blocks
from endcap.compute.routes import Routes
from endcap.compute.sparse import Sparse
from endcap.models.pairwise import Plan, Vectors, Walk
from endcap.progress import Progress

_PAIRS_PER_TEAM, _PRODUCTS_PER_GROUP, _MOST_TEAMS = 50_000, 50, 8


class Learned(NamedTuple):
    products: Array
    nodes: Array


class _Loan(NamedTuple):
    """A block's inputs, with the products numbered as it borrows them."""

    chances: Sparse
    nodes: Sparse
    taken: Array
    drawn: Array


def descend(chances: Blocks[Sparse], nodes: Sparse, plan: Plan, progress: Progress) -> Learned:
    """A product that nobody took is never drawn, so its own vector stays zero."""
    count, random = len(chances), np.random.default_rng(plan.seed)
    takers = chances.total(lambda rows: np.bincount(rows.columns, minlength=nodes.rows))
    taken, edges = np.flatnonzero(takers).astype(np.int32), routes.balanced_edges(takers, count)
    sizes = (nodes.rows, nodes.columns.max(initial=-1) + 1)
    start, shared = (simd.padded(np.zeros((size, plan.factors), np.float32)) for size in sizes)
    start[taken, : plan.factors] = random.normal(0, 0.3 / plan.factors**0.5, (len(taken), plan.factors))
    room = min(takers.sum() / _PAIRS_PER_TEAM, len(taken) / _PRODUCTS_PER_GROUP, _MOST_TEAMS) / count
    teams, width = 2 ** int(np.log2(max(room, 1))), start.shape[1]  # a power of two shares out evenly among threads
    randoms = chances.spread([random] if count == 1 else random.spawn(count))
    walks = chances.map(lambda rows, own: Walk.of(rows, teams, width, own), randoms)
    products = chances.spread(routes.cut(start, edges))
    stripes = 1 if count == 1 else 1 + len(taken) * start[0].nbytes // ROOM

    @lru_cache(maxsize=1)
    def borrowing(turn: int) -> tuple[Routes, Blocks[_Loan]]:
        def lend(rows: Sparse, wanted: Array) -> _Loan:
            odds = np.where(np.bincount(rows.columns, minlength=len(wanted)), 1, stripes)
            return _Loan(rows, nodes.take(wanted), np.flatnonzero(takers[wanted]).astype(np.int32), odds)

        negatives = chances.numbers().map(lambda number: taken[(number + turn) % stripes :: stripes])
        ways = Routes.of(chances.map(lambda rows, drawn: np.r_[rows.columns, drawn], negatives), edges)
        return ways, ways.renumbered(chances).map(lend, ways.wanted).keep()

    for epoch in range(plan.epochs if len(taken) else 0):
        progress("fitting", epoch / plan.epochs)
        ways, loans = borrowing(epoch % stripes)
        moved = _epoch(loans, walks, ways.fetch(products), shared, plan, 1 - epoch / plan.epochs)
        walks = moved.map(lambda own: own[0])
        products = products.map(merged, ways.asked, ways.give_back(moved.map(lambda own: own[1].products))).keep()
        shared = moved.total(lambda own: own[1].nodes) / np.float32(count)
    return Learned(np.concatenate(products.collect()), shared)


def merged(vectors: Array, asked: list[Array], copies: list[Array]) -> Array:
    """`vectors`, moved as the borrowers moved their `copies` of the rows that they `asked` for.

    A row's moves d add up, times min(1, 2 Σ|d|² / |Σd|²). So those of a rare product, which are few or unrelated, count
    in full. Where every block pulls a popular one the same way, it goes twice as far as one would take it: any further
    and it would swing ever wider.
    """
    if len(copies) == 1:
        return copies[0]
    summed, squares = np.zeros_like(vectors), np.zeros(len(vectors), np.float32)
    for rows, copy in zip(asked, copies, strict=True):
        move = copy - vectors[rows]
        summed[rows] += move
        squares[rows] += np.einsum("ij,ij->i", move, move)
    length = np.einsum("ij,ij->i", summed, summed)
    return np.asarray(vectors + summed * np.minimum(1, 2 * squares / (length + np.float32(1e-30)))[:, None])


def _epoch(
    loans: Blocks[_Loan], walks: Blocks[Walk], borrowed: Blocks[Array], shared: Array, plan: Plan, pace: float
) -> Blocks[tuple[Walk, Learned]]:
    def work(loan: _Loan, walk: Walk, products: Array) -> tuple[Walk, Learned]:
        vectors = Vectors(walk.customers, products, shared.copy())
        walk.epoch(loan.chances, loan.nodes, vectors, loan.taken, loan.drawn, plan, pace)
        return walk, Learned(products, vectors.nodes)

    return loans.map(work, walks, borrowed).keep()
