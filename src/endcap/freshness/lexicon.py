"""Find the products that a new one is like, by what the catalogue says of them, as the `content` model does."""

from typing import NamedTuple, Self

import numpy as np
import polars as pl

from endcap.compute import Array, growing, sparse
from endcap.compute.sparse import Sparse
from endcap.data.details import Details
from endcap.data.ids import Ids
from endcap.models.content import Content, catalogue_terms, strongest
from endcap.models.similarity import Measure, top_k
from endcap.ranking.learning import Likeness
from endcap.ranking.model import Head

_PRODUCTS_PER_TERM, _KIN = 300, 40


class Lexicon(NamedTuple):
    hashes: Array
    """Of the trained catalogue's terms, ascending."""
    holders: Array
    """How many products have each."""
    postings: Sparse
    """(terms, products): the weights of each term in the products where it is strongest."""

    @classmethod
    def of(cls, head: Head, details: Details) -> Self:
        count = len(head.encoding.products)
        terms = _weighed(head, details) if head.learning(Likeness) else _described(head, details.catalogue)
        hashes, numbers, holders = np.unique(terms["hash"].to_numpy(), return_inverse=True, return_counts=True)
        postings = _vectors(terms, numbers, holders, count, count).transposed(len(hashes))
        return cls(hashes, holders, strongest(postings, (1 + head.best_sellers.overall) ** 0.2, _PRODUCTS_PER_TERM))

    def kin(self, terms: pl.DataFrame, trained: int, count: int) -> Sparse:
        """(products, products): for those that have `terms`, the cosines of the products that are most like them."""
        if terms.is_empty():
            return Sparse.empty(count)
        hashes, numbers = np.unique(terms["hash"].to_numpy(), return_inverse=True)
        places = np.searchsorted(self.hashes, hashes)
        places[np.append(self.hashes, 0)[places] != hashes] = -1
        vectors = _vectors(terms, numbers, np.append(self.holders, 1)[places], trained, count)
        among_new = vectors.where(sparse.row_of_each(vectors.indptr) >= trained).transposed(len(hashes))
        ones, zeros = np.ones(count, np.float32), np.zeros(count)
        postings = growing.summed(self.postings.take(places), strongest(among_new, ones, _PRODUCTS_PER_TERM))
        return top_k(vectors, postings, Measure(ones, ones, zeros, zeros), _KIN)


class Descriptions:
    """Reads a product's text again only when it has changed."""

    def __init__(self, head: Head) -> None:
        self._head, self._read = head, pl.Series(dtype=pl.UInt64)
        self._terms = pl.DataFrame(
            schema={"digest": pl.UInt64, "product": pl.Int32, "hash": pl.Int64, "weight": pl.Float64}
        )

    def of(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The terms of catalogue rows, in which a `product` is their `index`."""
        said = rows.select(
            "index", "title", "description", "category", "brand", "price", pl.col("tags").list.join("\n")
        )
        rows, parts = rows.with_columns(digest=said.hash_rows()), [self._terms]
        if len(unread := rows.filter(~pl.col("digest").is_in(self._read.implode()))):
            terms = _described(self._head, unread)
            whose = unread.select("digest", product="index")[terms["product"]]
            parts.append(whose.hstack(terms.drop("product")))
        self._read = rows["digest"]
        self._terms = pl.concat(parts).filter(pl.col("digest").is_in(self._read.implode())).sort("product", "hash")
        return self._terms


def _described(head: Head, rows: pl.DataFrame) -> pl.DataFrame:
    """Each `product`, as its place in `rows`, with the `hash` and `weight` of its terms.

    Descriptions are slow to read, so they count only in a model that has read them anyway.
    """
    if not head.learning(Likeness):
        rows = rows.with_columns(description=pl.lit(None, pl.String))
    return _weighed(head, Details(rows.lazy(), Ids(rows["product_id"])))


def _weighed(head: Head, details: Details) -> pl.DataFrame:
    likeness = next(iter(head.learning(Likeness).values()), Content().learning())
    worth = pl.col("field").replace_strict(dict(likeness.weights), return_dtype=pl.Float64)
    terms = catalogue_terms(details, likeness.language).with_columns(weight=worth * (1 + pl.col("occurrences").log()))
    return terms.filter(pl.col("weight") > 0).group_by("product", "hash", maintain_order=True).agg(pl.sum("weight"))


def _vectors(terms: pl.DataFrame, numbers: Array, holders: Array, trained: int, count: int) -> Sparse:
    """(products, terms): TF-IDF rows of unit length."""
    products = terms["product"].to_numpy().astype(np.int64)
    weights = terms["weight"].to_numpy() * np.log1p(trained / holders[numbers])
    return Sparse.of(
        products, numbers, weights / np.sqrt(np.bincount(products, weights**2))[products], (count, len(holders))
    )
