"""Stochastic gradient descent on BPR's loss, −ln σ(x·(g_i − g_j)), where a customer took i and did not take j.

A product's vector g is its own plus those of its nodes, such as its categories. With e = σ(−x·(g_i − g_j)), a step
moves x by η (e (g_i − g_j) − λx), and each vector w in g_i by η (e x − λw), or in g_j by η (−e x − λw). Every η
falls in a straight line towards zero. Of several products drawn for j, the one that scores highest is used.

Customers are cut into teams, and each epoch deals the products into as many groups at random. In a round every
team works on a different group, so no two threads touch one vector and the result does not depend on their timing.
Nodes belong to no group: each team moves its own copy, and a round ends by averaging the copies.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from endcap.compute import Array
from endcap.compute.kernels import blocks, in_parallel, inline, kernel
from endcap.compute.simd import LANES, fma, load, prefetch, splat, store, total
from endcap.compute.sparse import Sparse

_CHUNK, _AHEAD = 1024, 4


class Rate(NamedTuple):
    step: float  # η at first
    regularization: float  # λ


class Plan(NamedTuple):
    factors: int
    epochs: int
    draws: int
    seed: int
    customer: Rate
    positive: Rate
    negative: Rate
    node: Rate


class Vectors(NamedTuple):
    customers: Array
    products: Array
    nodes: Array


@dataclass(frozen=True)
class Walk:
    """What a block of customers carries from one epoch to the next."""

    customers: Array
    teams: list[Array]
    random: np.random.Generator

    @classmethod
    def of(cls, chances: Sparse, teams: int, width: int, random: np.random.Generator) -> Self:
        edges = np.searchsorted(chances.indptr, np.linspace(0, chances.indptr[-1], teams + 1))
        members = [np.arange(start, stop) for start, stop in pairwise(edges)]
        return cls(np.zeros((chances.rows, width), np.float32), members, random)

    def epoch(
        self, chances: Sparse, nodes: Sparse, vectors: Vectors, taken: Array, drawn: Array, plan: Plan, pace: float
    ) -> None:
        """Move `vectors` in place. `chances` (customers, products) says how likely each pair is to be visited.

        `nodes` is (products, nodes). `taken` lists the products that take part, and `drawn` has their odds as
        negatives.
        """
        count, group_of = len(self.teams), np.zeros(nodes.rows, np.uint8)
        groups = np.array_split(self.random.permutation(taken), count)
        for group, (products, customers) in enumerate(zip(groups, self.teams, strict=True)):
            group_of[products] = group
            self.random.shuffle(customers)
        pools = [products.repeat(drawn[products]) for products in groups]

        def play_round(turn: int) -> None:
            seeds = self.random.integers(2**63, size=count, dtype=np.uint64)

            def work(part: slice) -> Array:
                team, own = part.start, vectors._replace(nodes=vectors.nodes.copy())
                if len(pool := pools[(team + turn) % count]):
                    _visit(chances, nodes, own, plan, pace, self.teams[team], group_of, pool, seeds[team])
                return own.nodes

            vectors.nodes[:] = sum(in_parallel(work, blocks(count, 1))) / np.float32(count)

        for turn in range(count):
            play_round(turn)


@kernel
def _visit(
    chances: Sparse,
    nodes: Sparse,
    vectors: Vectors,
    plan: Plan,
    pace: float,
    customers: Array,
    group_of: Array,
    pool: Array,
    state: np.uint64,
) -> None:
    """Step through these customers' pairs with the products of one group, drawing a chunk of samples ahead.

    A sample is a customer, a product that they took, and `plan.draws` that they did not.
    """
    samples, size = np.empty((_CHUNK + len(pool) + 1, 2 + plan.draws), np.uint32), 0
    took, group = np.zeros(len(group_of), np.bool_), group_of[pool[0]]
    for customer in customers:
        start, stop = chances.indptr[customer], chances.indptr[customer + 1]
        products, likelihoods, first = chances.columns[start:stop], chances.values[start:stop], size
        inside = 0
        for at in range(len(products)):
            state, product = _advanced(state), np.uint32(products[at])
            took[product], samples[np.uint32(size), 1] = True, product
            inside += group_of[product] == group
            size += (group_of[product] == group) & (_below(state, 2**24) < likelihoods[at] * 2**24)
        size = first if inside == len(pool) else size  # nothing is left to be a negative
        for at in range(first, size):
            samples[at, 0], drawn = customer, 0
            while drawn < plan.draws:
                state = _advanced(state)
                samples[at, 2 + drawn] = pool[_below(state, len(pool))]
                drawn += not took[samples[at, 2 + drawn]]
        for product in products:
            took[np.uint32(product)] = False
        if size >= _CHUNK or customer == customers[-1]:
            order = np.empty(size, np.uint32)
            for at in range(size):  # shuffled, since a customer's steps in a row would each wait for the one before
                state = _advanced(state)
                order[at] = order[_below(state, at + 1)]
                order[_below(state, at + 1)] = at
            _step(samples, order, nodes, vectors, plan, pace)
            size = 0


@kernel
def _step(samples: Array, order: Array, nodes: Sparse, vectors: Vectors, plan: Plan, pace: float) -> None:
    customers, products, shared = vectors
    width, zero, one, minus = products.shape[1], splat(0.0), splat(1.0), splat(-1.0)
    summed = np.empty((1 + plan.draws, width), np.float32)  # g of each product in a sample
    keep_x, keep_node = _kept(plan.customer, pace), _kept(plan.node, pace)
    keep_i, keep_j = _kept(plan.positive, pace), _kept(plan.negative, pace)
    indptr, columns, has_nodes = nodes.indptr, nodes.columns, len(shared) > 0
    for place in range(len(order)):
        at, ahead = order[place], order[min(place + _AHEAD, len(order) - 1)]
        u, hardest, highest, wanted = samples[at, 0], 1, np.float32(-np.inf), np.float32(0)
        for slot in range(1 + plan.draws):
            product, coming, sums = samples[at, 1 + slot], samples[ahead, 1 + slot], zero
            for k in range(0, width, LANES):
                prefetch(products, coming, k)
                vector = load(products, product, k)
                if has_nodes:
                    for entry in range(indptr[product], indptr[product + 1]):
                        vector = fma(one, load(shared, columns[entry], k), vector)
                store(summed, slot, k, vector)
                sums = fma(vector, load(customers, u, k), sums)
            score = total(sums)
            if slot == 0:
                wanted = score
            else:
                hardest, highest = slot if score > highest else hardest, max(score, highest)
        error = np.float32(pace) / (np.float32(1) + np.exp(min(wanted - highest, np.float32(30))))
        i, j = samples[at, 1], samples[at, 1 + hardest]
        if has_nodes:
            for product, sign in ((i, 1.0), (j, -1.0)):
                by_node = splat(sign * error * plan.node.step)
                for entry in range(indptr[product], indptr[product + 1]):
                    for k in range(0, width, LANES):
                        kept = fma(keep_node, load(shared, columns[entry], k), zero)
                        store(shared, columns[entry], k, fma(by_node, load(customers, u, k), kept))
        by_x, by_i = splat(error * plan.customer.step), splat(error * plan.positive.step)
        by_j, next_customer = splat(-error * plan.negative.step), samples[ahead, 0]
        for k in range(0, width, LANES):
            prefetch(customers, next_customer, k)
            x, gap = load(customers, u, k), fma(minus, load(summed, hardest, k), load(summed, 0, k))
            store(customers, u, k, fma(by_x, gap, fma(keep_x, x, zero)))
            store(products, i, k, fma(by_i, x, fma(keep_i, load(products, i, k), zero)))
            store(products, j, k, fma(by_j, x, fma(keep_j, load(products, j, k), zero)))


@inline
def _kept(rate: Rate, pace: float) -> Any:
    return splat(1 - pace * rate.step * rate.regularization)


@inline
def _advanced(state: np.uint64) -> np.uint64:
    """Knuth's 64-bit linear congruential generator."""
    return state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)


@inline
def _below(state: np.uint64, limit: int) -> np.uint64:
    """A number under `limit`, from the high bits, which are the random ones."""
    return (state >> np.uint64(32)) * np.uint64(limit) >> np.uint64(32)
