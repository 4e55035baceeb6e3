"""What has changed since a version was trained. Each part stands for all that came before it, but `rows`."""

import io
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, get_type_hints

import numpy as np
import polars as pl

from endcap.compute import Array, packing
from endcap.compute.growing import padded
from endcap.compute.sparse import Sparse
from endcap.ranking.launches import Launches
from endcap.ranking.tallies import Tallies

_TABLES = ("rows", "newcomers")


class Shift(NamedTuple):
    """What later takes do to scores that count them."""

    kept: float
    added: Array
    """For each of `Counts.products`."""

    def of(self, scores: Array, taken: Array, products: Array) -> Array:
        """The scores of the ascending `products`, from the trained ones, which come first."""
        added = np.zeros(max(products.max(initial=0), taken.max(initial=0)) + 1, np.float32)
        added[taken] = self.added
        return np.asarray(padded(scores * np.float32(self.kept), len(products)) + added[products])


class Counts(NamedTuple):
    """What follows each event at once. A dictionary is by source."""

    now: int
    products: Array
    """Those that have been taken since the training, ascending."""
    trending: Shift
    overall: dict[str, Shift]
    segments: dict[str, Sparse]
    """What the clusters of contexts add to the overall scores."""
    tallies: Tallies | None


class Relinking(NamedTuple):
    """A change to a sparse shape: trained[r, p] · rows[r] · columns[p] + added[r, p]. A missing factor is 1."""

    added: Sparse
    rows: Array | None = None
    columns: Array | None = None


class Learned(NamedTuple):
    """What takes longer to work out. It may not know of the newest newcomers yet. A dictionary is by source."""

    links: dict[str, Relinking]
    vectors: dict[str, Array]
    """A row for each newcomer."""
    centres: dict[str, Array]
    twins: Array
    """The trained product that is most like each newcomer, or -1."""
    launches: Launches

    @classmethod
    def nothing(cls) -> Self:
        return cls({}, {}, {}, np.zeros(0, np.int32), Launches.none())


class Paired(NamedTuple):
    """What later baskets add to each source of neighbours. It is the largest part by far, so it travels apart."""

    number: int
    links: dict[str, Relinking]


@dataclass(frozen=True)
class Changes:
    """From one revision to a later one. A part that has not changed is None."""

    revision: str
    whole: bool
    """Whether they start from the version as it was trained."""
    pairing: int
    """The number of the newest `Paired`, which is here only if it was asked for."""
    rows: pl.DataFrame | None = None
    """The `index` of each product that has changed, and what a `Catalogue` holds of it."""
    newcomers: pl.DataFrame | None = None
    """The `product_id`, `title` and `category` of all products that came after the training, in order of index."""
    counts: Counts | None = None
    learned: Learned | None = None
    paired: Paired | None = None

    def packed(self) -> bytes:
        tables = {name: table for name in _TABLES if (table := getattr(self, name)) is not None}
        plain = {name: np.frombuffer(table.write_ipc(None).getvalue(), np.uint8) for name, table in tables.items()}
        arrays: dict[str, Any] = packing.parted("changes", vars(self) | plain)
        np.savez(content := io.BytesIO(), **arrays)
        return content.getvalue()

    @classmethod
    def unpacked(cls, content: bytes) -> Self:
        arrays, kinds = dict(np.load(io.BytesIO(content))), get_type_hints(cls)
        fields = {name: packing.joined(f"changes.{name}", kind, arrays) for name, kind in kinds.items()}
        fields.update({name: pl.read_ipc(fields[name].tobytes()) for name in _TABLES if fields[name] is not None})
        return cls(**fields)
