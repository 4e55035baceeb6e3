"""Which of a sheet's columns holds which field."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from endcap.data.columns import shown
from endcap.data.events import ACTORS
from endcap.data.importing.layouts import LAYOUTS, Layout, folded
from endcap.data.importing.options import Kind
from endcap.data.importing.sheet import Score
from endcap.errors import InvalidInput

CONTEXT = "context."
PRODUCT_NAMES = ("product_id", "sku", "title")
_NEEDED: Mapping[Kind, Sequence[Sequence[str]]] = {"events": [PRODUCT_NAMES, ACTORS], "products": [["product_id"]]}

_HINTS = {"customer_id": "cust|buyer|client|mail", "timestamp": "date|time", "quantity": "qty|quantity|units"}


@dataclass(frozen=True)
class ColumnMap:
    layout: Layout
    columns: Mapping[str, str]
    """The sheet's column for each field that has one."""

    def fields(self, batch: pl.DataFrame) -> pl.DataFrame:
        """The batch under the names of the fields, with those that its layout derives."""
        spelled = {folded(name): name for name in reversed(batch.columns)}

        def column(name: str) -> pl.Expr:
            if name not in spelled:
                return pl.lit(None, pl.String)
            return pl.col(f"\x00{spelled[name]}").cast(pl.String).str.strip_chars().str.to_lowercase()

        fields = pl.DataFrame({field: batch[name] for field, name in self.columns.items()})
        if not (derived := self.layout.derived(column)):
            return fields
        absent = (pl.lit(None, pl.String).alias(field) for field in self.layout.names if field not in self.columns)
        # A column that the user names for a field that the layout does not look for is taken as it is.
        derived = {f: e for f, e in derived.items() if f not in self.columns or self.layout.names.get(f)}
        whole = fields.hstack(batch.rename(lambda name: f"\x00{name}")).with_columns(absent)
        return whole.with_columns(**derived).select(*{**self.columns, **derived})


def recognise(header: Sequence[str], kind: Kind, chosen: Mapping[str, str]) -> ColumnMap:
    """By the columns' usual names, except where the user has `chosen`."""
    layout = _layout(header, kind)
    for field, name in chosen.items():
        if field not in layout.names and not (kind == "events" and field.startswith(CONTEXT)):
            raise InvalidInput(f"--map: {kind} have no field {field!r}, only: {', '.join(layout.names)}")
        if name and not _named(header, folded(name)):
            raise InvalidInput(f"there is no column {name!r} for {field}; {_choose(header, field)}")
    columns = {f: name if name in header else _named(header, folded(name))[0] for f, name in chosen.items() if name}
    free = [name for name in header if name not in columns.values()]
    if kind == "events" and {"sku", "title"} & set(columns):
        chosen = {"product_id": "", **chosen}
    for field, names in layout.names.items():
        own = [field] if field in free and names and not layout.name else []
        matches = own or next(filter(None, (_named(free, name) for name in names.split())), [])
        if field in chosen or not matches or (field == "time_of_day" and not _has_room_for_time(columns, matches[0])):
            continue
        if twins := [name for name in free if name in (*matches[1:], f"{matches[0]} (2)")]:
            raise InvalidInput(f"both {matches[0]!r} and {twins[0]!r} could be {field}; {_choose(header, field)}")
        columns[field] = matches[0]
    if kind == "events" and "product_id" not in chosen and {"product_id", "sku"} <= columns.keys():
        name = columns["product_id"]
        if folded(name) in ("product", "item"):  # beside a SKU, that is a title or a line's number
            del columns["product_id"]
        elif folded(name) == "itemid" and "order_id" in columns:
            raise InvalidInput(
                f"{name!r} could be the id of a product or of an order's line: "
                f"say --map 'product_id={name}' or --map 'sku={columns['sku']}'"
            )
    if kind == "events" and "product_id" in columns:
        columns = {field: name for field, name in columns.items() if field in chosen or field not in PRODUCT_NAMES[1:]}
    if "context" in columns:
        columns = {field: name for field, name in columns.items() if field in chosen or not field.startswith(CONTEXT)}
    for group in [*_NEEDED[kind], *([["timestamp"]] if "time_of_day" in columns else [])]:
        if not columns.keys() & set(group):
            raise InvalidInput(f"no column is recognised as {' or '.join(group)}; {_choose(header, group[0])}")
    return ColumnMap(layout, columns)


def overlooked(header: Sequence[str], mapping: ColumnMap, chosen: Mapping[str, str]) -> Iterator[str]:
    """A note for each main field that has no column, if an unused one looks like it."""
    for field, hint in _HINTS.items():
        if field in mapping.layout.names and field not in {*mapping.columns, *chosen}:
            unused = [name for name in header if name not in mapping.columns.values() and re.search(hint, folded(name))]
            if unused:
                advice = (
                    f"If it is {' or '.join(map(shown, unused[:3]))}, undo this import and add --map {field}=COLUMN."
                )
                yield f"No column is recognised as {field}. {advice}"


def header_score(kind: Kind, chosen: Mapping[str, str]) -> Score:
    usual = {name for layout in LAYOUTS[kind] for names in layout.names.values() for name in names.split()}
    known = usual | {folded(name) for name in chosen.values() if name}

    def score(row: Sequence[str]) -> int:
        names = known.intersection(folded(cell) for cell in row if len(cell) < 100)
        # Values can be words such as `order` and `email` too, but they do not outvote a header with Endcap's own names.
        return len(names) * (10 if "product_id" in row else 1)

    return score


def _layout(header: Sequence[str], kind: Kind) -> Layout:
    names = set(map(folded, header))
    *systems, plain = LAYOUTS[kind]
    fitting = (layout for layout in systems if all(names.intersection(mark.split()) for mark in layout.marks))
    return plain if "product_id" in header else next(fitting, plain)


def _has_room_for_time(columns: Mapping[str, str], time: str) -> bool:
    day = columns.get("timestamp", time)
    return day != time and "date" in folded(day) and "time" not in folded(day)


def _named(header: Sequence[str], name: str) -> list[str]:
    return [column for column in header if folded(column) == name]


def _choose(header: Sequence[str], field: str) -> str:
    listed = ", ".join(map(shown, header[:40])) + (", …" if len(header) > 40 else "")
    return f"the header has {listed}. Say which with --map {field}=COLUMN"
