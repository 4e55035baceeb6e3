"""Each step takes a head as it was trained and as it is, and brings one side of it up to date."""

from dataclasses import replace

import numpy as np
import polars as pl

from endcap.compute import Array
from endcap.compute.growing import padded
from endcap.data.ids import Ids
from endcap.freshness.changes import Counts, Learned
from endcap.models.hybrid.traits import labels
from endcap.ranking.features import Traits
from endcap.ranking.model import Head, Source
from endcap.ranking.priors import Priors
from endcap.ranking.readers import ByCluster, ByHistory, Reader
from endcap.ranking.tallies import Tallies


def grown(trained: Head, head: Head, newcomers: pl.DataFrame) -> Head:
    """With the newcomers' indexes, which follow those of the trained products."""
    ids = Ids(pl.concat([trained.encoding.products.names, newcomers["product_id"]], rechunk=True))
    ranker = head.ranker
    if ranker and trained.ranker:
        ranker = replace(ranker, labels=pl.concat([trained.ranker.labels, labels(newcomers)], rechunk=True))
    return replace(
        head,
        encoding=replace(head.encoding, products=ids),
        newcomers=len(newcomers),
        best_sellers=Priors.of(padded(trained.best_sellers.overall, len(ids))),
        ranker=ranker,
    )


def taught(trained: Head, head: Head, learned: Learned) -> Head:
    """To the ranker, a newcomer has the words and the category of its twin."""
    sources, ranker, first = dict(head.sources), head.ranker, len(trained.encoding.products)
    for name, centres in learned.centres.items():
        if isinstance(reader := sources[name].reader, ByCluster):
            sources[name] = _reading(sources[name], ByCluster(traits=reader.traits, centres=centres.tolist()))
    if ranker and trained.ranker and len(head.encoding.products) > first:
        rows = np.r_[np.arange(first), padded(learned.twins, len(head.encoding.products) - first, -1)]
        terms, chances = trained.ranker.traits.terms.take(rows), padded(trained.ranker.traits.chances, first + 1)[rows]
        ranker = replace(ranker, traits=ranker.traits._replace(terms=terms, chances=chances))
    return replace(head, sources=sources, ranker=ranker, launches=learned.launches)


def counted(trained: Head, head: Head, counts: Counts) -> Head:
    """Sources that fold in keep the time of their training, so that the vectors in customers' rows stay true."""
    sources, ranker, products = dict(head.sources), head.ranker, head.best_sellers.products
    for name, source in sources.items():
        if isinstance(source.reader, ByHistory):
            sources[name] = _reading(source, source.reader.model_copy(update={"now": counts.now}))
    if ranker and trained.ranker and counts.tallies:
        tallies = trained.ranker.tallies.then(counts.tallies, counts.products, len(products))
        table = _table(trained.ranker.traits, tallies, head.catalogue.prices)
        ranker = replace(ranker, traits=ranker.traits._replace(now=counts.now, table=table))
    trending = Priors.of(counts.trending.of(trained.trending.overall, counts.products, products))
    return replace(head, sources=sources, ranker=ranker, trending=trending, rhythm=head.rhythm._replace(now=counts.now))


def _table(trained: Traits, tallies: Tallies, prices: Array) -> Array:
    """A table has the tallies' columns, with or without those of time, and may end with the price."""
    width, timed = trained.table.shape[1], tallies.traits(timed=True)
    columns = list((timed if width >= len(timed) else tallies.traits(timed=False)).values())
    if len(columns) < width:
        before = padded(trained.table[:, -1], len(prices), float(np.median(trained.table[:, -1])))
        columns.append(np.log(prices, out=before.astype(np.float64), where=prices > 0))
    return np.stack(columns, axis=1, dtype=np.float32)


def _reading(source: Source, reader: Reader) -> Source:
    return source.model_copy(update={"reader": reader})
