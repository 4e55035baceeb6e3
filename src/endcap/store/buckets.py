"""Each customer's row of a model version, in files that can be replaced one at a time.

They carry their own checksums, so that rewriting one leaves the manifest as it is.
"""

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from endcap import limits
from endcap.compute import Array, routes
from endcap.compute.routes import Routes
from endcap.data.dataset import Block, Dataset
from endcap.data.ids import hashed
from endcap.errors import Corrupt
from endcap.ranking.customers import row_of
from endcap.ranking.factors import Factors
from endcap.ranking.model import Model
from endcap.store.forgotten import Forgotten, Tombstones
from endcap.store.location import Location

_EVENTS_PER_BUCKET = 250_000


def name(bucket: int) -> str:
    return f"customers/{bucket:05}.parquet"


def of(customer_ids: pl.Series, count: int) -> Array:
    """The bucket of each customer."""
    return customer_ids.to_frame().select(hashed(pl.first()) % count).to_series().to_numpy()


def write(model: Model, dataset: Dataset, folder: Location) -> int:
    """Each block folds its customers in and writes their buckets, given the vectors that they need. Returns the count.

    That is a multiple of the number of blocks, so that no bucket has customers of two.
    """
    blocks, stride = dataset.blocks, len(dataset.blocks)
    events = blocks.total(lambda block: int(block.histories.indptr[len(block.customers)]))
    count = stride * (1 + events // (stride * _EVENTS_PER_BUCKET))
    folds = {label: source.fold_in for label, source in model.head.sources.items() if source.fold_in}
    edges = routes.balanced_edges(np.ones(len(dataset.products)), stride)
    ways = Routes.of(dataset.each(lambda histories: histories.events["product"]), edges)
    fetched = [ways.fetch(blocks.spread(routes.cut(model.shapes[label].arrays()["vectors"], edges))) for label in folds]

    def work(block: Block, number: int, products: Array, *vectors: Array) -> None:
        places = of(block.customers.names, count)
        order, own = np.argsort(places, kind="stable"), range(number, count, stride)
        for bucket, members in zip(own, np.split(order, places[order].searchsorted(own[1:])), strict=True):
            histories = block.histories.take(members).newest(limits.HISTORY_LENGTH)
            folded = [fold(histories, Factors(products, v)) for fold, v in zip(folds.values(), vectors, strict=True)]
            rows = pa.array((row_of(folded, histories, row) for row in range(len(members))), pa.large_binary())
            ids = block.customers.names.gather(members).to_arrow()
            folder.write(name(bucket), _content(pa.table({"customer_id": ids, "row": rows})))

    blocks.map(work, blocks.numbers(), ways.wanted, *fetched).collect()
    return count


def _content(rows: pa.Table) -> bytes:
    content = pa.BufferOutputStream()
    pq.write_table(rows, content, use_dictionary=False, write_statistics=False, write_page_checksum=True)
    return bytes(content.getvalue())


def table(content: bytes, label: str) -> pa.Table:
    try:
        return pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True).read()
    except (OSError, pa.ArrowException) as error:
        raise Corrupt(f"{label} is damaged: train again") from error


def read(content: bytes, label: str, tombstones: Tombstones) -> dict[str, bytes]:
    rows = without(table(content, label), tombstones)
    return dict(zip(rows["customer_id"].to_pylist(), rows["row"].to_pylist(), strict=True))


def without(rows: pa.Table, tombstones: Tombstones) -> pa.Table:
    """The rows of those who are not forgotten. It is `rows` itself if that is everybody."""
    ids = pl.Series("customer_id", rows["customer_id"], pl.String)
    forgotten = tombstones.among("customer_id", ids.to_frame().lazy())
    return rows.filter((~ids.is_in(forgotten.implode())).to_arrow()) if len(forgotten) else rows


def scrub(folder: Location, forgotten: Forgotten) -> None:
    """Rewrite those of a version's buckets that hold anybody forgotten, whether the version is finished or not."""
    for file in folder.names():
        # Read again after writing, in case this has undone the work of another who is erasing somebody else.
        while file.startswith("customers/") and (content := folder.read(file)):
            try:
                rows = table(content, file)
            except Corrupt:  # it is of no use, and may hold anybody
                folder.delete([file])
                break
            if (kept := without(rows, forgotten.tombstones())) is rows:
                break
            folder.write(file, _content(kept))
