"""An import: read and check all of a source, then add it to the lake in one commit."""

from __future__ import annotations

import codecs
from collections.abc import Collection, Iterator
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import polars as pl

from endcap import defaults
from endcap.data import products
from endcap.data.columns import shown
from endcap.data.events import RETURN
from endcap.data.importing import catalogue, files, formats, orders, rows
from endcap.data.importing.mapping import ColumnMap, header_score, overlooked, recognise
from endcap.data.importing.options import Kind, Options
from endcap.data.importing.rejects import Rejects
from endcap.data.importing.sheet import Sheet
from endcap.data.importing.summary import Summary
from endcap.errors import InvalidInput, NotFound
from endcap.progress import Progress, silent
from endcap.store.lake import Lake, new_import_id
from endcap.store.sources import Source

if TYPE_CHECKING:
    from endcap.data.importing.sql import Database


class Import:
    def __init__(self, lake: Lake, kind: Kind, source: str, options: Options, progress: Progress = silent) -> None:
        self._lake, self._kind, self._source, self._progress = lake, kind, source, progress
        self._database = _database(source, options)
        name = self._database.name if self._database else source if "://" in source else str(Path(source).absolute())
        self._identity = repr((kind, name, options.query, options.sheet))
        self._before = lake.sources.recall(self._identity) or Source(name=name)
        columns, guests = self._before.columns | dict(options.columns), options.guests or self._before.guests
        self._options = replace(options, columns=columns, guests=guests)
        self._watermark: dict[str, Any] | None = None
        self._id = new_import_id()
        self._summary = Summary(name)
        self._catalogue = catalogue.Catalogue(lake.products(), lake.skus())

    def run(
        self, *, dry_run: bool = False, rejects: Path | None = None, weighed: Collection[str] = tuple(defaults.WEIGHTS)
    ) -> Summary:
        """Rejected rows go to the file `rejects`, or to one in the current folder."""
        summary = self._summary
        set_aside = Rejects(summary, None if dry_run else rejects or Path(f"{files.REJECTS_PREFIX}{self._id}.csv"))
        accepted = self._accepted(set_aside)
        if self._kind == "events":
            try:
                self._add_events(accepted, dry_run, weighed)
            finally:
                if summary.rejects_file:
                    self._lake.reject_files.scrub(self._lake.forgotten.tombstones())
        else:
            self._add_products(accepted, dry_run)
        summary.skipped = summary.skipped_by_reason.total()
        summary.already_known = summary.read - summary.added - summary.skipped - summary.rejected
        if not dry_run:
            summary.import_id = self._id if summary.added or summary.undone else None
            self._remember()
            self._lake.compact()
        return summary

    def _accepted(self, rejects: Rejects) -> Iterator[tuple[pl.DataFrame, ColumnMap]]:
        def count(more: int) -> None:
            self._summary.read += more
            self._progress(f"read {self._summary.read:,} rows", 0)

        for sheet in self._sheets():
            with files.reading(sheet.name):
                mapping = recognise(sheet.columns, self._kind, self._options.columns)
                read = rows.read(sheet, self._kind, mapping, self._options, count)
                if rejects.path and self._kind == "events" and len(read.rejected):
                    people = (mapping.columns.get(field) for field in ("customer_id", "visitor_id"))
                    self._lake.reject_files.remember(rejects.path, list(filter(None, people)))
                rejects.add(sheet.name, read)
            self._summary.files += 1
            if mapping.columns not in self._summary.mappings:
                self._summary.mappings.append(dict(mapping.columns))
                self._summary.notes += overlooked(sheet.columns, mapping, self._options.columns)
            yield read.accepted, mapping
        rejects.write()
        self._progress("saving", 0.5)

    def _sheets(self) -> Iterator[Sheet]:
        if self._database:
            yield self._from_watermark(self._database)
            return
        score = header_score(self._kind, self._options.columns)
        with TemporaryDirectory(prefix="endcap-") as scratch:
            for path, name in files.found(self._source, Path(scratch)):
                with files.reading(name):
                    sheet = formats.sheet(path, name, self._options, score, Path(scratch))
                yield sheet

    def _from_watermark(self, database: Database) -> Sheet:
        from endcap.data.importing.sql import Watermark

        if not self._options.watermark:
            return database.sheet()
        if mark := database.watermark(self._options.watermark):
            self._watermark = asdict(mark)
        since = Watermark(**self._before.watermark) if self._before.watermark else None
        unchanged = (self._before.columns, self._before.guests) == (self._options.columns, self._options.guests)
        if not (since and since.column == self._options.watermark and unchanged):
            return database.sheet()
        columns = recognise(database.columns, self._kind, self._options.columns).columns
        fields = ("order_id", "timestamp", "customer_id", "visitor_id") if self._kind == "events" else ("product_id",)
        return database.sheet(since, [columns[field] for field in fields if field in columns])

    def _add_events(
        self, sheets: Iterator[tuple[pl.DataFrame, ColumnMap]], dry: bool, weighed: Collection[str]
    ) -> None:
        summary = self._summary
        parts = [orders.read(table, mapping.layout, self._options.guests, self._catalogue) for table, mapping in sheets]
        for part in parts:
            summary.skipped_by_reason.update(part.skipped)
            summary.notes += [note for note in part.notes if note not in summary.notes]
        batch, kept = pl.concat([part.events for part in parts]), pl.concat([part.kept for part in parts])
        summary.first, summary.last = batch.select(first=pl.min("timestamp"), last=pl.max("timestamp")).collect().row(0)
        if any("type" in mapping for mapping in summary.mappings):
            types = batch.select(pl.col("type").unique()).collect().to_series()
            if others := sorted(set(types) - {*weighed, RETURN}):
                named = ", ".join(map(shown, others[:10]))
                summary.notes.append(f"These types count as views until the settings weigh them: {named}.")
                if not {*weighed, RETURN} & set(types):
                    summary.notes.append("If these rows are purchases, undo this import and add --map type=")
        returns = orders.returns(kept, self._lake.events(), batch)
        added = self._lake.import_events(pl.concat([batch, returns.lazy()]), self._id, dry_run=dry)
        summary.undone = min(len(returns), added)
        summary.added = added - summary.undone

    def _add_products(self, sheets: Iterator[tuple[pl.DataFrame, ColumnMap]], dry: bool) -> None:
        parts = []
        for table, mapping in sheets:
            parts.append(catalogue.updates(table, mapping.layout, self._catalogue))
            if merged := len(table) - len(parts[-1]):
                self._summary.skipped_by_reason["variant or repeat, merged into its product"] += merged
        self._summary.added = self._lake.update_products(
            products.latest(pl.concat(parts).lazy()), self._id, dry_run=dry
        )

    def _remember(self) -> None:
        source = Source(
            name=self._before.name,
            columns=dict(self._options.columns),
            guests=self._options.guests,
            watermark=self._watermark,
            imports=(*self._before.imports, *filter(None, [self._summary.import_id])),
        )
        if source != self._before:
            self._lake.sources.remember(self._identity, source)


def undo(lake: Lake, import_id: str) -> int:
    """Remove what an import added, and count the rows."""
    if import_id not in lake.imports()["import_id"]:
        raise NotFound(f"there is no import {import_id!r}: see `endcap import list`")
    lake.sources.forget(import_id)
    return lake.undo(import_id)


def _database(source: str, options: Options) -> Database | None:
    if "://" in source and not source.startswith("s3://"):
        from endcap.data.importing.sql import Database

        return Database(source, options)
    if options.table or options.query or options.watermark:
        raise InvalidInput("--table, --query and --watermark need a database URL, such as sqlite:///shop.db")
    try:
        "".encode(codecs.lookup(options.encoding).name)
    except LookupError:
        raise InvalidInput(f"--encoding: {options.encoding!r} is not an encoding, as cp1252 and utf-16 are") from None
    return None
