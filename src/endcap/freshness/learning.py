"""Work out what takes longer than counting: neighbours, newcomers' places in each shape, and the clusters' centres."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from endcap.compute import Array, sparse
from endcap.compute.growing import padded
from endcap.compute.sparse import Sparse
from endcap.data.details import Details
from endcap.data.ids import Ids
from endcap.data.notes import Notes
from endcap.freshness import folding, lexicon, pairs
from endcap.freshness.basis import Basis
from endcap.freshness.changes import Counts, Learned, Relinking
from endcap.freshness.past import Past
from endcap.freshness.roster import Roster
from endcap.freshness.window import Window
from endcap.ranking.launches import Launches
from endcap.ranking.learning import Likeness, Pairing
from endcap.ranking.model import Model
from endcap.ranking.neighbours import Neighbours
from endcap.ranking.readers import ByCategory, ByCluster
from endcap.ranking.shape import Shape

_TURN_SECONDS = 600
_CONTEXTS, _CENTRE_MEMORY = 20_000, 1_000


@dataclass
class Learner:
    model: Model
    """As it was trained."""
    basis: Basis
    past: Past

    def __post_init__(self) -> None:
        self._descriptions = lexicon.Descriptions(self.model.head)

    def learned(self, roster: Roster, window: Window, counts: Counts) -> Learned:
        head, count = self.model.head, len(roster.ids)
        first, sellers = len(head.encoding.products), padded(head.best_sellers.overall, count)
        takes = window.takes.filter(~pl.col("known"))
        owed = roster.owed(sellers + np.bincount(takes["product"].to_numpy(), minlength=count), counts.now)
        described = roster.new.filter((pl.col("index") >= first) | pl.col("index").is_in(owed.tolist()))
        kin = self.basis.lexicon.kin(self._descriptions.of(described), first, count)
        of_new = kin.where(sparse.row_of_each(kin.indptr) >= first)
        to_trained = of_new.where(of_new.columns < first).take(np.arange(first, count))
        links = self._alike(of_new, self._trending(counts, count), sellers) if len(of_new.columns) else {}
        vectors = folding.vectors(self.model, self.past, window, to_trained)
        launches = Launches(owed, kin.take(owed).transposed(count), counts.now // _TURN_SECONDS)
        return Learned(links | self._shelved(roster), vectors, self._centres(window), _nearest(to_trained), launches)

    def paired(self, roster: Roster, window: Window, counts: Counts) -> dict[str, Relinking]:
        pairings, found = self.model.head.learning(Pairing), dict[Pairing, Relinking | None]()
        if not pairings:
            return {}
        moment = pairs.Moment(self.basis.now, counts.now, self._trending(counts, len(roster.ids)))
        earlier = self.past.takes(window.takes["owner"].to_numpy())
        for name, pairing in pairings.items():
            if pairing not in found:
                trained = self.basis.leading[name], self.basis.following[name]
                found[pairing] = pairs.links(pairing, trained, window, earlier, moment)
        return {name: links for name, pairing in pairings.items() if (links := found[pairing])}

    def _trending(self, counts: Counts, count: int) -> Array:
        return counts.trending.of(self.model.head.trending.overall, counts.products, np.arange(count))

    def _alike(self, kin: Sparse, trending: Array, sellers: Array) -> dict[str, Relinking]:
        """A newcomer leads to its kin, and they to it. Among shared baskets, full likeness equals a best neighbour."""
        head, count = self.model.head, kin.rows
        matrix = kin.to_scipy(count)
        both, found = Sparse.from_scipy(matrix.maximum(matrix.T).tocsr()), {}
        for name, likeness in head.learning(Likeness).items():
            boosts = np.maximum(trending, 1e-4) ** likeness.trendiness * (1 + sellers) ** likeness.popularity
            found[name] = Relinking(both.having(both.values * boosts[both.columns]))
        for name in () if found else head.learning(Pairing):
            best = _best_values(self.model.shapes[name], count)
            found[name] = Relinking(both.having(both.values * best[sparse.row_of_each(both.indptr)]))
        return found

    def _shelved(self, roster: Roster) -> dict[str, Relinking]:
        """Newcomers join the segments of their categories."""
        rows, found = roster.newcomers, {}
        for name, source in self.model.head.sources.items():
            if isinstance(source.reader, ByCategory) and len(rows):
                members = Details(rows.lazy(), Ids(rows["product_id"])).categories
                segments = Ids(pl.Series(source.reader.categories, dtype=pl.String)).find(members["category"])
                products = rows["index"].to_numpy()[members["product"].to_numpy()[segments >= 0]]
                shape = len(source.reader.categories), len(roster.ids)
                found[name] = Relinking(Sparse.of(segments[segments >= 0], products, np.full(len(products), 2), shape))
        return found

    def _centres(self, window: Window) -> dict[str, Array]:
        """One more step of k-means, over the newest contexts."""
        events, found = window.events.filter(pl.col("cluster") >= 0).tail(_CONTEXTS), {}
        for name, source in self.model.head.sources.items():
            if isinstance(source.reader, ByCluster) and len(events):
                notes = Notes(events)
                points, clusters = source.reader.points(notes.contexts), events["cluster"].to_numpy()
                sums = _CENTRE_MEMORY * np.array(source.reader.centres)
                np.add.at(sums, clusters, points[notes.contexts_of(events["key"].to_numpy())])
                found[name] = sums / (_CENTRE_MEMORY + np.bincount(clusters, minlength=len(sums)))[:, None]
        return found


def _best_values(shape: Shape, count: int) -> Array:
    """The similarity of each product's best neighbour, or the mean of those for one that has none."""
    assert isinstance(shape, Neighbours)
    indptr, _, values = shape.similarities
    linked = np.flatnonzero(shape.similarities.lengths)
    found = np.maximum.reduceat(values, indptr[linked])
    best = np.full(count, found.mean() if len(found) else 1, np.float32)
    best[linked] = found
    return best


def _nearest(kin: Sparse) -> Array:
    """Each row's column with the highest value, or -1."""
    order, nearest = np.lexsort((-kin.values, sparse.row_of_each(kin.indptr))), np.full(kin.rows, -1, np.int32)
    nearest[kin.lengths > 0] = kin.columns[order[kin.indptr[:-1][kin.lengths > 0]]]
    return nearest
