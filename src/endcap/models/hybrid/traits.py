"""What the ranker is told of each product: how it sells, how old it is, and what the catalogue says of it."""

from itertools import pairwise
from typing import Any, NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from endcap.compute import Array, sparse
from endcap.compute.blocks import added
from endcap.compute.sparse import Sparse
from endcap.data.dataset import Dataset
from endcap.data.details import Details
from endcap.data.histories import DAY
from endcap.models.content import catalogue_terms
from endcap.models.hybrid.clock import Takes
from endcap.ranking.features import Traits

HALF_LIVES = (0.3, 0.08, 0.02, 0.005, 0.0012, 0.0003, 0.00007)
"""As shares of all first takes."""
_TASTES = ("takers", "takers' activity", "age", "price")
_TITLE_LENGTH = 60
_described: WeakKeyDictionary[Details, dict[str, tuple[Sparse, Array, list[str]]]] = WeakKeyDictionary()


class _Sales(NamedTuple):
    """All that the traits need of the events."""

    sums: dict[str, Any]
    oldest: Array
    newest: Array
    """The ages of each product's first and last take."""

    @classmethod
    def of(cls, firsts: Takes, every: Takes, *, count: int, timed: bool) -> Self:
        activity = np.log1p(np.bincount(firsts.owners))[firsts.owners] * firsts.weights
        sums = {"takers": firsts.counts(np.inf, count), "events": every.counts(np.inf, count)}
        sums |= {"activity": np.bincount(firsts.products, activity, count), "all activity": activity.sum()}
        oldest, newest = np.zeros(count, np.float32), np.ones(count, np.float32)
        if not timed:
            return cls(sums, oldest, newest)
        np.maximum.at(oldest, firsts.products, firsts.ages)
        np.minimum.at(newest, every.products, every.ages)
        sums |= {f"takers {half_life}": firsts.counts(half_life, count) for half_life in HALF_LIVES}
        sums |= {f"events {half_life}": every.counts(half_life, count) for half_life in HALF_LIVES[1:4]}
        for half_life in HALF_LIVES[:2]:
            busy = np.bincount(firsts.owners, firsts.faded(half_life))
            sums[f"having {half_life}"] = np.bincount(firsts.products, busy[firsts.owners], count)
            sums[f"busy {half_life}"] = busy.sum()
        return cls(sums | {"firsts": len(firsts.ages)}, oldest, newest)

    def joined(self, other: Self) -> Self:
        oldest, newest = np.maximum(self.oldest, other.oldest), np.minimum(self.newest, other.newest)
        return type(self)(added(self.sums, other.sums), oldest, newest)


def of(dataset: Dataset, horizon_days: float, language: str) -> tuple[Traits, list[str], list[str]]:
    """With the names of the columns of its table, and of its fields."""
    count, timed = len(dataset.products), bool(horizon_days)
    firsts, every = Takes.of(dataset, first=True), Takes.of(dataset, first=False)
    sales = firsts.map(lambda *takes: _Sales.of(*takes, count=count, timed=timed), every).reduce(_Sales.joined)
    sums = sales.sums
    takers, usual = sums["takers"], sums["all activity"] / (sums["takers"].sum() or 1)
    columns = {
        "takers": np.log(takers + 0.5),
        "takers' activity": (sums["activity"] + usual) / (takers + 1) - usual,
        "repeats": np.log((sums["events"] + 1) / (takers + 1)),
    }
    if timed:
        columns |= _trends(sales)
    prices = dataset.details.catalogue.select(pl.when(pl.col("price") > 0).then(pl.col("price").log())).to_series()
    if prices.count():
        columns["price"] = prices.fill_null(prices.median()).to_numpy()
    terms, fields, field_names = _terms(dataset.details, language)
    names, table = list(columns), np.stack(list(columns.values()), axis=1, dtype=np.float32)
    tastes = np.array([names.index(name) for name in _TASTES if name in names])
    chances = _chances(terms, fields, len(field_names), takers)
    return Traits(dataset.now, (horizon_days or 1.0) * DAY, table, tastes, terms, fields, chances), names, field_names


def labels(dataset: Dataset) -> pl.DataFrame:
    """A short title, or else the id, and the narrowest category."""
    title = pl.col("title").str.strip_chars().replace("", None)
    short = pl.when(title.str.len_chars() > _TITLE_LENGTH).then(title.str.head(_TITLE_LENGTH - 1) + "…")
    category = pl.col("category").str.split(">").list.last().str.strip_chars()
    return dataset.details.catalogue.select(title=pl.coalesce(short, title, "product_id"), category=category).rechunk()


def _trends(sales: _Sales) -> dict[str, Array]:
    sums, oldest, newest = sales
    tick = 10 / (sums["firsts"] + 1)
    recent = {half_life: sums[f"takers {half_life}"] for half_life in HALF_LIVES}
    columns = {f"takers {half_life}": np.log(counts + 0.1) for half_life, counts in recent.items()}
    for longer, shorter in pairwise(HALF_LIVES[:-1]):
        columns[f"trend {shorter}"] = np.log((recent[shorter] + 0.5) / (recent[longer] * shorter / longer + 0.5))
    for half_life in HALF_LIVES[1:4]:
        # A product that arrived lately has had only part of the time in which to be taken.
        exposure = 1.05 - np.exp2(-oldest / half_life)
        columns[f"pace {half_life}"] = np.log(recent[half_life] / exposure + 0.1)
        columns[f"events {half_life}"] = np.log(sums[f"events {half_life}"] + 0.1)
    for half_life in HALF_LIVES[:2]:
        # Only those who lack a product can take it anew, and the busiest customers have the best sellers already.
        having = sums[f"having {half_life}"] / (sums[f"busy {half_life}"] or 1)
        columns[f"room {half_life}"] = np.log(1.02 - having)
    return columns | {"age": np.log(oldest + tick), "lull": np.log(newest + tick)}


def _terms(details: Details, language: str) -> tuple[Sparse, Array, list[str]]:
    """Each product's TF-IDF terms, of unit length in each field; each term's field; and the fields' names."""
    known = _described.setdefault(details, {})
    if language not in known:
        found = catalogue_terms(details, language).filter(pl.col("field").is_in(["title", "tags", "category", "brand"]))
        found = found.select("product", "field", pl.col("term").cast(pl.Int64), holders=pl.len().over("field", "term"))
        shelves = found.filter(field="category").sort("holders", "term").unique("product", keep="first")
        lines = shelves.join(found.filter(field="brand"), on="product")
        lines = lines.with_columns(term=pl.col("term") * 2**31 + pl.col("term_right")).select(found.columns)
        extra = (part.with_columns(field=pl.lit(name)) for name, part in {"shelf": shelves, "line": lines}.items())
        table = pl.concat([found, *extra]).select(
            "product", "field", term=pl.struct("field", "term").rank("dense").cast(pl.Int64) - 1
        )
        table, count = table.sort("product", "term"), len(details.catalogue)
        names, fields = np.unique(table["field"].to_numpy().astype(str), return_inverse=True)
        products, terms = table["product"].to_numpy().astype(np.int64), table["term"].to_numpy()
        weights, cells = np.log1p(count / np.bincount(terms)[terms]), products * len(names) + fields
        values = (weights / np.sqrt(np.bincount(cells, weights**2))[cells]).astype(np.float32)
        field_of = np.zeros(terms.max(initial=-1) + 1, np.int32)
        field_of[terms] = fields
        indptr = sparse.offsets(np.bincount(products, minlength=count))
        known[language] = Sparse(indptr, terms.astype(np.int32), values), field_of, names.tolist()
    return known[language]


def _chances(terms: Sparse, fields: Array, count: int, takers: Array) -> Array:
    products = sparse.row_of_each(terms.indptr)
    typical = np.bincount(terms.columns, terms.values * takers[products]) / (takers.sum() or 1)
    cells, likeness = products * count + fields[terms.columns], terms.values * typical[terms.columns]
    return np.bincount(cells, likeness, terms.rows * count).reshape(terms.rows, count).astype(np.float32)
