"""Stochastic gradient descent on BPR's loss, −ln σ(x·(g_i − g_j)), where a customer took i and did not take j.

A product's vector g is its own plus those of its nodes, such as its categories. With e = σ(−x·(g_i − g_j)), a step
moves x by η (e (g_i − g_j) − λx), and each vector w in g_i by η (e x − λw), or in g_j by η (−e x − λw).

Customers are cut into blocks, and each epoch deals the products into as many groups at random. In a round every
block works on a different group, so no two threads touch one vector and the result does not depend on their timing.
Nodes belong to no group: each block moves its own copy, and a round ends by averaging the copies.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from endcap.compute import Array, simd
from endcap.compute.kernels import blocks, in_parallel, inline, kernel
from endcap.compute.simd import LANES, fma, load, prefetch, splat, store, total
from endcap.compute.sparse import Sparse

_PAIRS_PER_BLOCK, _MOST_BLOCKS = 25_000, 8
_CHUNK, _AHEAD = 1024, 6


class Rate(NamedTuple):
    step: float  # η
    regularization: float  # λ


class Rates(NamedTuple):
    customer: Rate
    positive: Rate
    negative: Rate
    node: Rate


class Vectors(NamedTuple):
    customers: Array
    products: Array
    nodes: Array


def epochs(chances: Sparse, nodes: Sparse, factors: int, rates: Rates, seed: int) -> Iterator[Vectors]:
    """The vectors after each epoch, without end. They change in place.

    `chances` (customers, products) says how likely an epoch is to visit each pair. `nodes` is (products, nodes).
    A product that nobody took is never drawn, so its own vector stays zero.
    """
    random = np.random.default_rng(seed)
    taken = np.unique(chances.columns)
    sizes = (chances.rows, nodes.rows, nodes.columns.max(initial=-1) + 1)
    vectors = Vectors(*(simd.padded(np.zeros((size, factors))) for size in sizes))
    vectors.products[taken, :factors] = random.normal(0, 0.1 / factors**0.5, (len(taken), factors))
    # A power of two, so that the blocks share out evenly; and a group needs enough products to draw negatives from.
    count = 2 ** int(np.log2(np.clip(min(len(chances.columns) / _PAIRS_PER_BLOCK, len(taken) / 50), 1, _MOST_BLOCKS)))
    edges = np.searchsorted(chances.indptr, np.linspace(0, chances.indptr[-1], count + 1))
    members = [np.arange(start, stop) for start, stop in pairwise(edges)]
    group_of = np.zeros(nodes.rows, np.uint8)

    def work(part: slice) -> Array:
        block, group = part.start, (part.start + turn) % count
        own = vectors._replace(nodes=vectors.nodes.copy())
        _descend(chances, nodes, own, rates, members[block], group_of, group, groups[group], seeds[turn, block])
        return own.nodes

    while True:
        groups = np.array_split(random.permutation(taken), count)
        for group, products in enumerate(groups):
            group_of[products] = group
        for customers in members:
            random.shuffle(customers)
        seeds = random.integers(2**63, size=(count, count), dtype=np.uint64)
        for turn in range(count):  # noqa: B007 (`work` reads it)
            vectors.nodes[:] = sum(in_parallel(work, blocks(count, 1))) / np.float32(count)
        yield vectors


@kernel
def _descend(
    chances: Sparse,
    nodes: Sparse,
    vectors: Vectors,
    rates: Rates,
    customers: Array,
    group_of: Array,
    group: int,
    negatives: Array,
    state: np.uint64,
) -> None:
    """Step through these customers' pairs with one group's products, drawing triples a chunk ahead."""
    triples, size = np.empty((_CHUNK + len(negatives) + 1, 3), np.uint32), 0
    took = np.zeros(len(group_of), np.bool_)
    for customer in customers:
        start, stop = chances.indptr[customer], chances.indptr[customer + 1]
        products, likelihoods, first = chances.columns[start:stop], chances.values[start:stop], size
        for at in range(len(products)):
            state, product = _advanced(state), np.uint32(products[at])
            took[product], triples[np.uint32(size), 1] = True, product
            size += (group_of[product] == group) & (np.float32(state >> np.uint64(40)) < likelihoods[at] * 2**24)
        last, size = size, first
        for at in range(first, last):
            state = _advanced(state)
            negative = negatives[(state >> np.uint64(32)) * np.uint64(len(negatives)) >> np.uint64(32)]
            triples[size, 0], triples[size, 1], triples[size, 2] = customer, triples[at, 1], negative
            size += not took[negative]
        for product in products:
            took[np.uint32(product)] = False
        if size >= _CHUNK or customer == customers[-1]:
            for at in range(size - 1, 0, -1):  # steps of one customer in a row would each wait for the one before
                state = _advanced(state)
                other = (state >> np.uint64(32)) * np.uint64(at + 1) >> np.uint64(32)
                for part in range(3):
                    triples[at, part], triples[other, part] = triples[other, part], triples[at, part]
            _step(triples[:size], nodes, vectors, rates)
            size = 0


@kernel
def _step(triples: Array, nodes: Sparse, vectors: Vectors, rates: Rates) -> None:
    customers, products, shared = vectors
    width, zero, one, minus = products.shape[1], splat(0.0), splat(1.0), splat(-1.0)
    gap = np.empty((1, width), np.float32)  # g_i − g_j
    keep_x, keep_i, keep_j = _kept(rates.customer), _kept(rates.positive), _kept(rates.negative)
    keep_node, has_nodes = _kept(rates.node), len(shared) > 0
    for at in range(len(triples)):
        u, i, j, ahead = triples[at, 0], triples[at, 1], triples[at, 2], min(at + _AHEAD, len(triples) - 1)
        sums = zero
        for k in range(0, width, LANES):
            prefetch(customers, triples[ahead, 0], k)
            prefetch(products, triples[ahead, 1], k)
            prefetch(products, triples[ahead, 2], k)
            difference = fma(minus, load(products, j, k), load(products, i, k))
            if has_nodes:
                for entry in range(nodes.indptr[i], nodes.indptr[i + 1]):
                    difference = fma(one, load(shared, nodes.columns[entry], k), difference)
                for entry in range(nodes.indptr[j], nodes.indptr[j + 1]):
                    difference = fma(minus, load(shared, nodes.columns[entry], k), difference)
            store(gap, 0, k, difference)
            sums = fma(difference, load(customers, u, k), sums)
        error = np.float32(1) / (np.float32(1) + np.exp(min(total(sums), np.float32(30))))
        if has_nodes:
            for product, sign in ((i, 1.0), (j, -1.0)):
                by_node = splat(sign * error * rates.node.step)
                for entry in range(nodes.indptr[product], nodes.indptr[product + 1]):
                    node = nodes.columns[entry]
                    for k in range(0, width, LANES):
                        kept = fma(keep_node, load(shared, node, k), zero)
                        store(shared, node, k, fma(by_node, load(customers, u, k), kept))
        by_x, by_i = splat(error * rates.customer.step), splat(error * rates.positive.step)
        by_j = splat(-error * rates.negative.step)
        for k in range(0, width, LANES):
            x = load(customers, u, k)
            store(customers, u, k, fma(by_x, load(gap, 0, k), fma(keep_x, x, zero)))
            store(products, i, k, fma(by_i, x, fma(keep_i, load(products, i, k), zero)))
            store(products, j, k, fma(by_j, x, fma(keep_j, load(products, j, k), zero)))


@inline
def _kept(rate: Rate) -> object:
    return splat(1 - rate.step * rate.regularization)


@inline
def _advanced(state: np.uint64) -> np.uint64:
    """Knuth's 64-bit linear congruential generator. Only its high bits are used."""
    return state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
