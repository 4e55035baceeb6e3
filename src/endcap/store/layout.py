"""A model as named files: plain arrays, Parquet and JSON. The store and the wire both carry these."""

import io
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import polars as pl
from pydantic import BaseModel

from endcap.compute import Array, packing
from endcap.data.encoding import Encoding
from endcap.data.ids import Ids
from endcap.freshness.basis import Basis
from endcap.ranking.catalogue import Catalogue
from endcap.ranking.learning import Trend
from endcap.ranking.model import SHAPES, Head, Shapes, Source
from endcap.ranking.priors import Priors
from endcap.ranking.ranker import Ranker
from endcap.ranking.rhythm import Rhythm

Files = dict[str, bytes]
HEAD = "head/"


class _Description(BaseModel):
    weights: Mapping[str, float]
    has_purchases: bool
    sources: Mapping[str, Source]
    trend: Trend | None


def head_files(head: Head) -> Files:
    encoding = head.encoding
    description = _Description(
        weights=encoding.weights, has_purchases=encoding.has_purchases, sources=head.sources, trend=head.trend
    )
    files = {
        "head/head.json": description.model_dump_json(indent=2).encode(),
        "head/products.parquet": parquet(encoding.products.names.to_frame("product_id")),
        **_array_files("head/best-sellers", head.best_sellers.arrays()),
        **_array_files("head/trending", head.trending.arrays()),
        **_array_files("head/rhythm", head.rhythm.arrays()),
    }
    if head.ranker:
        files |= {
            "head/labels.parquet": parquet(head.ranker.labels),
            **_array_files("head/ranker", head.ranker.arrays()),
        }
    return files


def read_head(folder: Path) -> Head:
    description = _Description.model_validate_json((folder / "head/head.json").read_bytes())
    products = Ids(pl.read_parquet(folder / "head/products.parquet", glob=False).to_series())
    encoding = Encoding(products, description.weights, description.has_purchases)
    ranker = None
    if arrays := _arrays(folder / "head/ranker"):
        ranker = Ranker.from_arrays(arrays, pl.read_parquet(folder / "head/labels.parquet", glob=False).rechunk())
    best_sellers, trending = (
        Priors.from_arrays(_arrays(folder / "head" / name)) for name in ("best-sellers", "trending")
    )
    rhythm = Rhythm.from_arrays(_arrays(folder / "head/rhythm"))
    catalogue = Catalogue.blank(len(products))
    return Head(encoding, description.sources, best_sellers, trending, rhythm, catalogue, ranker, description.trend)


def shape_files(shapes: Shapes) -> Files:
    parts = (_array_files(f"shapes/{name}/{shape.kind}", shape.arrays()) for name, shape in shapes.items())
    return {name: content for part in parts for name, content in part.items()}


def read_shapes(folder: Path) -> Shapes:
    return {path.parent.name: SHAPES[path.name].from_arrays(_arrays(path)) for path in folder.glob("shapes/*/*")}


def basis_files(basis: Basis) -> Files:
    return _array_files("basis", packing.parted("basis", basis))


def read_basis(folder: Path) -> Basis:
    basis: Basis = packing.joined("basis", Basis, _arrays(folder / "basis"))
    return basis


def parquet(table: pl.DataFrame) -> bytes:
    content = io.BytesIO()
    table.rechunk().write_parquet(content)
    return content.getvalue()


def _array_files(folder: str, arrays: Mapping[str, Array]) -> Files:
    files = {}
    for name, array in arrays.items():
        content = io.BytesIO()
        np.save(content, array, allow_pickle=False)
        files[f"{folder}/{name}.npy"] = content.getvalue()
    return files


def _arrays(folder: Path) -> dict[str, np.ndarray]:
    # Copy-on-write, because numba would compile every kernel again for read-only arrays.
    return {path.stem: np.asarray(np.load(path, mmap_mode="c")) for path in folder.glob("*.npy")}
