"""The rows that an import cannot use: counted by reason, and written out so that they can be mended."""

from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from endcap.data import exports
from endcap.data.columns import shown
from endcap.data.importing.rows import REASON, VALUE, Rows
from endcap.data.importing.sheet import BROKEN, LINE
from endcap.data.importing.summary import Summary
from endcap.errors import InvalidInput


@dataclass(frozen=True)
class Rejects:
    summary: Summary
    path: Path | None
    _tables: list[pl.DataFrame] = field(default_factory=list)

    def add(self, name: str, rows: Rows) -> None:
        """Raises InvalidInput if most of the sheet is rejected, since then the rest is probably misread too."""
        if (rejected := rows.rejected).is_empty():
            return
        self.summary.rejected += len(rejected)
        examples = {}
        firsts = rejected.group_by(REASON, maintain_order=True).agg(pl.len(), pl.first(LINE, VALUE))
        for reason, count, line, value in firsts.sort("len", descending=True, maintain_order=True).rows():
            self.summary.rejected_by_reason[reason] += count
            examples[reason] = f"line {line}" + (f": {shown(value)}" if value else "")
            self.summary.examples.setdefault(reason, f"{Path(name).name}, {examples[reason]}")
        ours = {LINE: "rejected_line", REASON: "rejected_reason", BROKEN: "rejected_text"}
        table = rejected.drop(VALUE, *ours.values(), strict=False).with_columns(rejected_file=pl.lit(name))
        first = ("rejected_file", ours[LINE], ours[REASON])
        self._tables.append(table.rename(ours, strict=False).select(*first, pl.exclude(first)))
        if len(rejected) > len(rows.accepted):
            self.write()
            reason, example = next(iter(examples.items()))
            where = f" They are listed in {self.path}." if self.path else ""
            raise InvalidInput(
                f"nothing was imported, because {len(rejected):,} of {len(rejected) + len(rows.accepted):,} rows "
                f"are rejected, most often since {reason} ({example}). If a column is mistaken, use --map.{where}"
            )

    def write(self) -> None:
        if self.path and self._tables:
            with exports.replacing(self.path) as file:
                exports.spreadsheet_safe(pl.concat(self._tables, how="diagonal").lazy()).sink_csv(file)
            self.summary.rejects_file = str(self.path)
