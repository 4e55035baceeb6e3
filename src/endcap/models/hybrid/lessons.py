"""What a ranker learns from: the candidates as they were at past moments, and which of them were then taken."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from endcap.compute import Array, sparse
from endcap.data.ids import Ids
from endcap.data.splits import Split
from endcap.models import listnet
from endcap.models.algorithm import Parts
from endcap.models.popular import best_sellers
from endcap.ranking import features, path, ranker
from endcap.ranking.blend import SHORTLIST, Blend, with_sums
from endcap.ranking.customers import Customers
from endcap.ranking.eligible import Eligible
from endcap.ranking.features import Traits
from endcap.ranking.model import Head
from endcap.ranking.shelf import Shelf

K = 10
_DISCOUNTS = 1 / np.log2(np.arange(K) + 2)


@dataclass(frozen=True)
class Lessons:
    """A list of candidates for each customer in each window."""

    indptr: Array
    table: Array
    """(candidates, features)."""
    gains: Array
    """For a candidate that was taken, one over the customer's ideal DCG. Zero for any other."""
    windows: Array
    """Each list's window."""
    customers: Array
    """A hash of each list's customer."""

    @classmethod
    def of(cls, split: Split, parts: Parts, traits: Traits, depth: int, window: int) -> Lessons:
        """From sources and traits that know only `split.past`. A list in which nothing was taken teaches nothing."""
        head = Head.bare(split.past.encoding, parts.sources, best_sellers(split.past))
        ids, histories, contexts, truth = split.gathered(contexts=head.learns_from_context)
        contexts = [context if row % 2 else {} for row, context in enumerate(contexts)]  # many requests have none
        stack = Customers.of(head, histories, parts.shapes, contexts).stack
        pool = path.search(Shelf(parts.shapes), stack, Eligible(head.catalogue, histories.owned), depth, depth).pool
        assert pool
        rows = sparse.row_of_each(pool.indptr)
        taken = np.isin(rows << 32 | pool.products, sparse.row_of_each(truth.indptr) << 32 | truth.columns)
        ideals = np.cumsum(_DISCOUNTS)[np.minimum(truth.lengths, K) - 1]
        gains, windows = (taken / ideals[rows]).astype(np.float32), np.full(len(histories), window)
        whole = cls(pool.indptr, features.of(traits, histories, pool), gains, windows, Ids(ids).hashes)
        return whole.lists(whole.worth > 0)

    @classmethod
    def none(cls, width: int) -> Lessons:
        nothing = np.zeros(0, np.int64)
        return cls(np.zeros(1, np.int64), np.zeros((0, width), np.float32), np.zeros(0, np.float32), nothing, nothing)

    @classmethod
    def joined(cls, parts: Sequence[Lessons]) -> Lessons:
        lengths = np.concatenate([np.diff(part.indptr) for part in parts])
        columns = zip(*((part.table, part.gains, part.windows, part.customers) for part in parts), strict=True)
        return cls(sparse.offsets(lengths), *map(np.concatenate, columns))

    def __len__(self) -> int:
        return len(self.indptr) - 1

    @property
    def worth(self) -> Array:
        """The sum of each list's gains."""
        return np.bincount(sparse.row_of_each(self.indptr), self.gains, len(self))

    def lists(self, keep: Array) -> Lessons:
        indptr, entries = sparse.gather(self.indptr, np.flatnonzero(keep))
        return Lessons(indptr, self.table[entries], self.gains[entries], self.windows[keep], self.customers[keep])

    def cut(self, start: int, stop: int) -> Lessons:
        """Those windows, without a copy. The lists must be in order of window."""
        lists = slice(*np.searchsorted(self.windows, [start, stop]))
        indptr = self.indptr[lists.start : lists.stop + 1]
        rows = slice(indptr[0], indptr[-1])
        return Lessons(
            indptr - indptr[0], self.table[rows], self.gains[rows], self.windows[lists], self.customers[lists]
        )

    def shortlisted(self, plain: Blend) -> Lessons:
        """The best by a weighted sum, which becomes their last feature, in the lists where any of them was taken."""
        sums = plain.scores(self.indptr, self.table)
        entries = self._best(sums, SHORTLIST)
        keep = ((self.gains[entries] > 0) & (entries >= 0)).any(axis=1)
        present = entries[keep] >= 0
        rows, indptr = entries[keep][present], sparse.offsets(present.sum(axis=1))
        table = with_sums(self.table, sums, rows)
        return Lessons(indptr, table, self.gains[rows], self.windows[keep], self.customers[keep])

    def ndcg(self, scores: Array) -> Array:
        """Each list's NDCG at `K`."""
        entries = self._best(scores, K)
        return np.asarray((np.where(entries >= 0, self.gains[entries], 0) * _DISCOUNTS).sum(axis=1))

    def loss(self, scores: Array) -> float:
        """−Σ gain · ln softmax(scores)."""
        return -float((self.gains * listnet.log_shares(self.indptr, scores)).sum(dtype=np.float64))

    def _best(self, scores: Array, n: int) -> Array:
        return ranker.best(self.indptr, np.zeros(len(scores), np.int32), np.ascontiguousarray(scores), n)[1]
