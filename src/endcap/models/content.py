"""Products are similar if the catalogue says similar things of them, so one that nobody has bought has neighbours.

Each is a TF-IDF vector: a term weighs its field's weight · (1 + ln occurrences) · ln(1 + products / products with
the term). Similarity is the cosine. An attitude to a topic is a term too, so only products that agree share it.
"""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl
from pydantic import Field

from endcap.compute import Array, routes, sparse
from endcap.compute.sparse import Sparse
from endcap.data.dataset import Dataset
from endcap.data.details import Details
from endcap.data.ids import hashed
from endcap.data.importing.markup import plain_text
from endcap.errors import NotReady
from endcap.models import text
from endcap.models.attributes import attributes, normalised
from endcap.models.neighbourhood import Neighbourhood
from endcap.models.popular import best_sellers
from endcap.models.similarity import Measure, top_k
from endcap.progress import Progress
from endcap.ranking.learning import Likeness
from endcap.ranking.model import Source
from endcap.ranking.neighbours import Neighbours

if TYPE_CHECKING:
    from optuna import Trial

_FIELDS = ("title", "description", "tags", "entity", "sentiment", "category", "brand", "price")
_analysed: WeakKeyDictionary[Details, dict[str, pl.DataFrame]] = WeakKeyDictionary()


class Content(Neighbourhood):
    title: float = Field(1, ge=0, le=100, description="Weight of the title's words.")
    description: float = Field(0.4, ge=0, le=100, description="Weight of the description's words.")
    tags: float = Field(1, ge=0, le=100, description="Weight of the tags.")
    entity: float = Field(0.7, ge=0, le=100, description="Weight of the names in the description.")
    sentiment: float = Field(0.5, ge=0, le=100, description="Weight of the attitudes to names and keywords.")
    category: float = Field(1, ge=0, le=100, description="Weight of the category and those above it.")
    brand: float = Field(1, ge=0, le=100, description="Weight of the brand.")
    price: float = Field(0.3, ge=0, le=100, description="Weight of the price band.")
    popularity: float = Field(0.2, ge=0, le=4, description="Multiply by 1 + the neighbour's customers, to this power.")
    products_per_term: int = Field(3_000, ge=1, description="A commoner term leads only to its strongest products.")
    language: text.Language = Field(
        "english", description="For stemming, or `none`. Sentiment is rated in English only."
    )

    @classmethod
    def suggest(cls, trial: Trial, dataset: Dataset) -> None:
        super().suggest(trial, dataset)
        trial.suggest_float("popularity", 0, 1)
        for field in (
            catalogue_terms(dataset.details, cls().language)["field"].unique().sort()[1:]
        ):  # only their ratios matter
            trial.suggest_float(field, 0.1, 4, log=True)

    def fit(self, dataset: Dataset, progress: Progress) -> tuple[Source, Neighbours]:
        progress("reading the catalogue", 0)
        count, vectors = len(dataset.products), self._vectors(dataset)
        boosts = self.boosts(dataset) * (1 + best_sellers(dataset).overall) ** self.popularity
        progress("fitting", 0.5)
        postings = strongest(vectors.transposed(int(vectors.columns.max()) + 1), boosts, self.products_per_term)
        measure = Measure(np.ones(count), boosts, np.zeros(count), np.zeros(count))
        edges, k = routes.balanced_edges(vectors.lengths, len(dataset.blocks)), self.neighbours
        runs = dataset.blocks.spread((vectors.part(start, stop), start) for start, stop in pairwise(edges.tolist()))
        similarities = sparse.stacked(runs.map(lambda run: top_k(run[0], postings, measure, k, run[1])).collect())
        return self.source("like what you chose", dataset), Neighbours.of(similarities)

    def learning(self) -> Likeness:
        return Likeness(weights=tuple((name, getattr(self, name)) for name in _FIELDS), **self.model_dump())

    def _vectors(self, dataset: Dataset) -> Sparse:
        """(products, terms), with rows of unit length."""
        terms = catalogue_terms(dataset.details, self.language)
        worth = pl.col("field").replace_strict({name: float(getattr(self, name)) for name in _FIELDS})
        weighed = terms.select("product", "term", weight=worth * (1 + pl.col("occurrences").log()))
        weighed = weighed.filter(pl.col("weight") > 0)
        if weighed.is_empty():
            raise NotReady(
                "content needs a catalogue with titles, descriptions, tags, categories, brands or prices, and a weight"
                " above zero for one of them: run `endcap import products FILE`"
            )
        products, numbers, weights = (column.to_numpy() for column in weighed)
        matrix = Sparse.of(products, numbers, weights, (len(dataset.products), numbers.max() + 1))
        rows = sparse.row_of_each(matrix.indptr)
        weights = matrix.values * np.log1p(matrix.rows / np.bincount(matrix.columns)[matrix.columns])
        return matrix.having(weights / np.sqrt(np.bincount(rows, weights**2))[rows])


def strongest(postings: Sparse, boosts: Array, limit: int) -> Sparse:
    """Without this, the work would grow as products²."""
    keep, strengths = np.ones(len(postings.values), bool), postings.values * boosts[postings.columns]
    for term in np.flatnonzero(postings.lengths > limit):
        start, stop = postings.indptr[term : term + 2]
        keep[start + np.argsort(-strengths[start:stop], kind="stable")[limit:]] = False
    return postings.where(keep)


def catalogue_terms(details: Details, language: str) -> pl.DataFrame:
    """Rows of `product`, `field`, the `term`'s number and `hash`, and `occurrences`. The text is read only once."""
    known = _analysed.setdefault(details, {})
    if language not in known:
        catalogue = details.catalogue.with_row_index("product")
        tags = catalogue.explode("tags").select("product", field=pl.lit("tags"), term=normalised(pl.col("tags")))
        texts = catalogue.select("product", pl.col("title", "description").fill_null("")).iter_slices(2_000)
        found = pl.concat([attributes(details), tags, *(_read(part, language) for part in texts)])
        counted = found.filter(pl.col("term") != "").group_by("product", "field", "term").len("occurrences")
        kind = pl.col("field").replace("description", "title")  # a word is the same word in either
        name = pl.concat_str(kind, "term", separator=":")
        numbered = counted.with_columns(term=name.rank("dense") - 1, hash=hashed(name))
        known[language] = numbered.sort("product", "term", "field")
    return known[language]


def _read(texts: pl.DataFrame, language: str) -> pl.DataFrame:
    analyser = text.Analyser(language)
    texts = texts.with_columns(plain_text(texts[name]) for name in ("title", "description"))
    rows = [(product, *term) for product, *fields in texts.iter_rows() for term in analyser.terms(*fields)]
    return pl.DataFrame(rows, {"product": pl.UInt32, "field": pl.String, "term": pl.String}, orient="row")
