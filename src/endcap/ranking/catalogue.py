"""What filters and rules need to know of each product now. It is live state, and no part of a model version."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import accumulate

import numpy as np
import polars as pl

from endcap.compute import Array
from endcap.ranking.filters import AVAILABLE, Criteria

_CACHED_MASKS = 32


@dataclass(frozen=True)
class Vocabulary:
    """A code for each label, whatever its case and spacing. Code 0 stands for no label."""

    nested: bool = False
    """Whether a label is a path, so that "A" covers "A > B"."""
    codes: Mapping[str, int] = field(default_factory=lambda: {"": 0})
    covered: Mapping[str, tuple[int, ...]] = field(default_factory=dict)

    def coding(self, labels: pl.Series) -> tuple[Vocabulary, Array]:
        """The vocabulary that has these labels too, and the code of each."""
        labels = labels.cast(pl.String).fill_null("")
        plain = {label: self._plain(label) for label in labels.unique().to_list()}
        grown = self._with(set(plain.values()).difference(self.codes))
        codes = {label: grown.codes[name] for label, name in plain.items()}
        return grown, labels.replace_strict(codes, return_dtype=pl.Int32).to_numpy().astype(np.int32)

    def table(self, labels: Iterable[str]) -> Array:
        """For each code, whether one of the labels covers it."""
        table = np.zeros(len(self.codes), bool)
        table[[code for label in labels for code in self.covered.get(self._plain(label), ())]] = True
        return table

    def _with(self, new: set[str]) -> Vocabulary:
        if not new:
            return self
        codes = {name: code for code, name in enumerate(sorted(new), len(self.codes))}
        added: dict[str, list[int]] = {}
        for name, code in codes.items():
            for label in accumulate(name.split(">"), "{}>{}".format) if self.nested else [name]:
                added.setdefault(label, []).append(code)
        covered = {label: (*self.covered.get(label, ()), *more) for label, more in added.items()}
        return Vocabulary(self.nested, {**self.codes, **codes}, {**self.covered, **covered})

    def _plain(self, label: str) -> str:
        levels = label.casefold().split(">") if self.nested else [label.casefold()]
        return ">".join(filter(None, (" ".join(level.split()) for level in levels)))


@dataclass(frozen=True, eq=False)
class Catalogue:
    """Each array has an entry for each product index, but `tags` has one for each pair of a product and a tag."""

    categories: Array
    brands: Array
    prices: Array
    available: Array
    hidden: Array
    tagged: Array
    """The product that each of `tags` belongs to."""
    tags: Array
    vocabularies: tuple[Vocabulary, Vocabulary, Vocabulary]
    """Of the categories, the brands and the tags."""
    _masks: dict[tuple[Criteria, ...], Array] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def blank(cls, count: int) -> Catalogue:
        """Products of which nothing is known. They count as available."""
        codes, none = np.zeros(count, np.int32), np.zeros(0, np.int32)
        flags = np.ones(count, bool), np.zeros(count, bool)
        vocabularies = Vocabulary(nested=True), Vocabulary(), Vocabulary()
        return cls(codes, codes, np.full(count, np.nan), *flags, none, none, vocabularies)

    def __len__(self) -> int:
        return len(self.prices)

    def updated(self, products: Array, rows: pl.DataFrame) -> Catalogue:
        """With these products' whole current rows. It grows to hold them."""
        blank = Catalogue.blank(max(len(self), int(products.max(initial=-1)) + 1))

        def column(name: str, values: Array) -> Array:
            result = np.concatenate([getattr(self, name), getattr(blank, name)[len(self) :]])
            result[products] = values
            return result

        pairs = rows.select("tags", product=pl.Series(products, dtype=pl.Int32)).explode("tags").drop_nulls()
        labels = rows["category"], rows["brand"], pairs["tags"]
        vocabularies, codes = zip(*map(Vocabulary.coding, self.vocabularies, labels), strict=True)
        kept = ~np.isin(self.tagged, products, kind="table")
        return Catalogue(
            column("categories", codes[0]),
            column("brands", codes[1]),
            column("prices", rows["price"].cast(pl.Float64).to_numpy()),
            column("available", rows["available"].fill_null(True).to_numpy()),
            column("hidden", rows["hidden"].fill_null(False).to_numpy()),
            np.concatenate([self.tagged[kept], pairs["product"].to_numpy()]),
            np.concatenate([self.tags[kept], codes[2]]),
            vocabularies,
        )

    def eligible(self, criteria: tuple[Criteria, ...] = (AVAILABLE,)) -> Array:
        """For each product, whether it meets all the criteria and is not hidden. Callers must not change it."""
        mask = self._masks.pop(criteria, None)
        if mask is None:
            mask = ~self.hidden
            for each in criteria:
                self._narrow(mask, each)
        self._masks[criteria] = mask  # as the newest
        for oldest in list(self._masks)[:-_CACHED_MASKS]:
            self._masks.pop(oldest, None)
        return mask

    def _narrow(self, mask: Array, criteria: Criteria) -> None:
        for name, vocabulary in zip(("categories", "brands", "tags"), self.vocabularies, strict=True):
            if wanted := getattr(criteria, name):
                mask &= self._having(name, vocabulary.table(wanted))
            if unwanted := getattr(criteria, f"excluded_{name}"):
                mask &= ~self._having(name, vocabulary.table(unwanted))
        if criteria.min_price is not None:
            mask &= self.prices >= criteria.min_price
        if criteria.max_price is not None:
            mask &= self.prices <= criteria.max_price
        if criteria.availability in ("available", "unavailable"):
            mask &= self.available == (criteria.availability == "available")

    def _having(self, name: str, table: Array) -> Array:
        found: Array = table.take(getattr(self, name))
        if name != "tags":
            return found
        having = np.zeros(len(self), bool)
        having[self.tagged[found]] = True
        return having
