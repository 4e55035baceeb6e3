"""Each customer's row of a model version, in files that can be replaced one at a time.

They carry their own checksums, so that rewriting one leaves the manifest as it is.
"""

from collections.abc import Iterator

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from endcap import limits
from endcap.compute import Array
from endcap.data.dataset import Dataset
from endcap.data.ids import hashed
from endcap.errors import Corrupt
from endcap.ranking.customers import Customers
from endcap.ranking.model import Model

_EVENTS_PER_BUCKET = 250_000


def count_for(dataset: Dataset) -> int:
    return 1 + int(dataset.histories.indptr[len(dataset.customers)]) // _EVENTS_PER_BUCKET


def name(bucket: int) -> str:
    return f"customers/{bucket:05}.parquet"


def of(customer_ids: pl.Series, count: int) -> Array:
    """The bucket of each customer."""
    return customer_ids.to_frame().select(hashed(pl.first()) % count).to_series().to_numpy()


def files(model: Model, dataset: Dataset) -> Iterator[tuple[str, bytes]]:
    count = count_for(dataset)
    places = of(dataset.customers.names, count)
    order = np.argsort(places, kind="stable")
    for bucket, members in enumerate(np.split(order, np.searchsorted(places[order], np.arange(1, count)))):
        histories = dataset.histories.take(members).newest(limits.HISTORY_LENGTH)
        customers = Customers.of(model.head, histories, model.shapes)
        rows = pa.array(map(customers.row, range(len(members))), pa.large_binary())
        table = pa.table({"customer_id": dataset.customers.names.gather(members).to_arrow(), "row": rows})
        content = pa.BufferOutputStream()
        pq.write_table(table, content, use_dictionary=False, write_statistics=False, write_page_checksum=True)
        yield name(bucket), content.getvalue().to_pybytes()


def table(content: bytes, label: str) -> pa.Table:
    try:
        return pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True).read()
    except (OSError, pa.ArrowException) as error:
        raise Corrupt(f"{label} is damaged: train again") from error


def read(content: bytes, label: str) -> dict[str, bytes]:
    rows = table(content, label)
    return dict(zip(rows["customer_id"].to_pylist(), rows["row"].to_pylist(), strict=True))
