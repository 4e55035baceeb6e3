"""Give newcomers vectors: at first those of the products that they are like, and then their own, from their takers."""

import numpy as np
import polars as pl

from endcap.compute import Array, sparse
from endcap.compute.kernels import serial_blas
from endcap.compute.sparse import Sparse
from endcap.data.histories import HISTORY, Histories
from endcap.freshness.past import TAKES, Past
from endcap.freshness.window import Window
from endcap.ranking import least_squares
from endcap.ranking.factors import Factors
from endcap.ranking.fold_in import FoldIn
from endcap.ranking.model import Model

_BORROWED_TAKERS = 3  # what the borrowed vector is worth


def vectors(model: Model, past: Past, window: Window, kin: Sparse) -> dict[str, Array]:
    """For each source of factors. `kin` has a row for each newcomer, and a column for each trained product."""
    first, found = len(model.head.encoding.products), {}
    closeness = kin.values**4  # so that the nearest few decide
    totals = np.bincount(rows := sparse.row_of_each(kin.indptr), closeness)
    borrowing = kin.having(closeness / np.maximum(totals[rows], 1e-30)).to_scipy(first)
    takers = _takers(past, window, first)
    for name, shape in model.shapes.items():
        if isinstance(shape, Factors) and kin.rows:
            found[name] = np.asarray(borrowing @ shape.vectors, np.float32)
            if len(takers) and (fold_in := model.head.sources[name].fold_in):
                own, counts = _folded(fold_in, shape, past.grams[name], takers, kin.rows)
                found[name] = own + found[name] * (_BORROWED_TAKERS / (_BORROWED_TAKERS + counts[:, None]))
    return found


def _takers(past: Past, window: Window, first: int) -> Histories:
    """Of everyone who has taken a newcomer."""
    owners = window.takes.filter(pl.col("product") >= first)["owner"].unique().sort()
    later = window.takes.filter(pl.col("owner").is_in(owners.implode())).select(*TAKES)
    takes = pl.concat([past.takes(owners.to_numpy()), later])
    events = np.zeros(len(takes), HISTORY)
    for name in ("product", "time", "weight"):
        events[name] = takes[name].to_numpy()
    return Histories.grouped(len(owners), np.searchsorted(owners.to_numpy(), takes["owner"].to_numpy()), events)


def _folded(fold_in: FoldIn, trained: Factors, gram: Array, takers: Histories, count: int) -> tuple[Array, Array]:
    """The step of ALS that finds products' vectors, for the newcomers alone, and how many takers each had to go by."""
    first = len(trained.products)
    customers = fold_in(takers.where(takers.events["product"] < first), trained)
    extra = fold_in.confidence(takers)
    extra = extra.where(
        (extra.columns >= first) & (np.count_nonzero(customers, axis=1) > 0)[sparse.row_of_each(extra.indptr)]
    )
    extra, own = (
        extra._replace(columns=extra.columns - first).transposed(count),
        np.zeros((count, trained.width), np.float32),
    )
    with serial_blas():
        spectrum, rotation = (each.astype(np.float32) for each in np.linalg.eigh(gram))
        least_squares.solve(extra, customers @ rotation, spectrum.clip(min=0), fold_in.ridge(extra), own, trained.width)
        return own @ rotation.T, extra.lengths.astype(np.float32)
