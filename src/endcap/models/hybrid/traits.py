"""What the ranker is told of each product: how it sells, how old it is, and what the catalogue says of it."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from endcap.compute import Array, sparse
from endcap.compute.sparse import Sparse
from endcap.data.dataset import Dataset
from endcap.data.details import Details
from endcap.data.histories import DAY
from endcap.models.content import catalogue_terms
from endcap.models.hybrid.clock import Takes
from endcap.ranking.features import Traits
from endcap.ranking.tallies import OF_EVENTS, OF_HOLDERS, OF_TAKERS, Tallies

_TASTES = ("takers", "takers' activity", "age", "price")
_TITLE_LENGTH = 60
_described: WeakKeyDictionary[Details, dict[str, tuple[Sparse, Array, list[str]]]] = WeakKeyDictionary()


def of(dataset: Dataset, horizon_days: float, language: str) -> tuple[Traits, Tallies, list[str], list[str]]:
    """With the tallies that its table was made from, the names of the table's columns, and those of its fields."""
    count, firsts = len(dataset.products), Takes.of(dataset, first=True)
    totals = firsts.total(lambda own: {each: own.faded(each).sum(dtype=np.float64) for each in OF_HOLDERS})

    def tally(own: Takes, every: Takes) -> Tallies:
        shares = [np.bincount(own.owners, own.faded(each))[own.owners] / (totals[each] or 1) for each in OF_HOLDERS]
        return tallied(own, every, np.bincount(own.owners)[own.owners], shares, count)

    tallies = firsts.map(tally, Takes.of(dataset, first=False)).reduce(Tallies.beside)
    columns = tallies.traits(timed=bool(horizon_days))
    prices = dataset.details.catalogue.select(pl.when(pl.col("price") > 0).then(pl.col("price").log())).to_series()
    if prices.count():
        columns["price"] = prices.fill_null(prices.median()).to_numpy()
    terms, fields, field_names = _terms(dataset.details, language)
    names, table = list(columns), np.stack(list(columns.values()), axis=1, dtype=np.float32)
    tastes = np.array([names.index(name) for name in _TASTES if name in names])
    chances = _chances(terms, fields, len(field_names), tallies.takers[0])
    traits = Traits(dataset.now, (horizon_days or 1.0) * DAY, table, tastes, terms, fields, chances)
    return traits, tallies, names, field_names


def labels(catalogue: pl.DataFrame) -> pl.DataFrame:
    """A short title, or else the id, and the narrowest category."""
    title = pl.col("title").str.strip_chars().replace("", None)
    short = pl.when(title.str.len_chars() > _TITLE_LENGTH).then(title.str.head(_TITLE_LENGTH - 1) + "…")
    category = pl.col("category").str.split(">").list.last().str.strip_chars()
    return catalogue.select(title=pl.coalesce(short, title, "product_id"), category=category).rechunk()


def tallied(firsts: Takes, every: Takes, sizes: Array, shares: Sequence[Array], count: int) -> Tallies:
    """For each first take, `sizes` is how many products its customer has, and `shares` their part in all activity."""
    oldest, newest = np.zeros(count, np.float32), np.ones(count, np.float32)
    np.maximum.at(oldest, firsts.products, firsts.ages)
    np.minimum.at(newest, every.products, every.ages)
    sums = (
        [firsts.counts(half_life, count) for half_life in OF_TAKERS],
        [every.counts(half_life, count) for half_life in OF_EVENTS],
        [np.bincount(firsts.products, share, count) for share in shares],
        np.bincount(firsts.products, np.log1p(sizes) * firsts.weights, count),
    )
    takers, events, holders, activity = (np.array(each, np.float32) for each in sums)
    return Tallies(len(firsts.ages), len(every.ages), takers, events, holders, activity, oldest, newest)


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
