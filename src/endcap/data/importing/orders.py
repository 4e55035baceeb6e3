"""Events from rows: whole orders, products found in the catalogue, and cancellations that undo purchases."""

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import polars as pl

from endcap.data import events
from endcap.data.columns import padded, shown
from endcap.data.events import ACTORS, PURCHASE, RETURN
from endcap.data.importing.catalogue import Catalogue
from endcap.data.importing.ids import WHOLE, without_float_suffix
from endcap.data.importing.layouts import Layout
from endcap.data.importing.mapping import CONTEXT, PRODUCT_NAMES

_LINE = ("order_id", "product_id")
_KEPT = pl.Schema({"order_id": pl.String(), "product_id": pl.String(), "kept": pl.Float64()})
_SIGNED = pl.when(pl.col("type") == RETURN).then(-pl.col("quantity")).when(pl.col("type") == PURCHASE).then("quantity")
_CANCELLED = (
    r"(?i)^\s*(wc-|(fully|order|payment|checkout).)?"
    r"(cancell?ed|refunded|returned|void(ed)?|failed|declined|expired|trash|draft)(.by.*)?\s*$"
)
_STANDING = (
    r"(?i)^\s*(wc-|partially.)?"
    r"(paid|pending|authori[sz]ed|open|on.hold|processing|confirmed"
    r"|(un)?shipped|(un)?fulfilled|delivered|completed?|refunded|)\s*$"
)
_STATUSES = ("status", "payment_status")
_TYPES = {
    **dict.fromkeys(
        ["buy", "bought", "order", "payment", "placed order", "purchased", "sale", "transaction"], PURCHASE
    ),
    **dict.fromkeys(["cancel", "canceled", "cancellation", "cancelled", "refund", "refunded", "returned"], RETURN),
    **dict.fromkeys(["add to cart", "add-to-cart", "add_to_cart", "addtocart"], "cart"),
    "": PURCHASE,
}
_NOBODY = ["0", "-1", "", "guest", "anonymous", "null", "none", "nan", "na", "n/a", r"\n"]


@dataclass(frozen=True)
class Orders:
    events: pl.LazyFrame
    kept: pl.DataFrame
    """How much the customer still has of each order and product that had a cancellation or a return."""
    skipped: dict[str, int]
    """How many rows are not events, by reason."""
    notes: list[str]


def read(rows: pl.DataFrame, layout: Layout, guests: Collection[str], catalogue: Catalogue) -> Orders:
    if guests and "customer_id" in rows.columns:
        rows = rows.with_columns(pl.col("customer_id").replace([*{*guests, *(f"{name}.0" for name in guests)}], None))
    rows = rows.with_columns(without_float_suffix(rows[n]) for n in (*PRODUCT_NAMES[:2], *ACTORS) if n in rows.columns)
    if "type" in rows.columns:
        written = rows["type"].drop_nulls().unique()
        meant = written.str.normalize("NFKC").str.to_lowercase().str.strip_chars().str.strip_chars_end(".")
        rows = rows.with_columns(pl.col("type").replace(written, meant.replace(_TYPES)))
    notes = list(_doubts(rows))
    rows = _with_order_fields(_with_cancelled(rows), layout)
    rows, fees = _without(rows, rows.get_column("fee", default=None))
    rows, nameless = _without(rows, ~events.has_actor(rows))
    # The key is of the product as the source names it, so a line stays the same line when the catalogue changes.
    names = [name for name in PRODUCT_NAMES if name in rows.columns]
    keyed = events.keyed(rows.with_columns(product_id=pl.coalesce(names)))
    as_named = keyed.clear()
    if names != ["product_id"]:
        found = _found(rows, catalogue)
        if "cancelled" in keyed.columns:
            # An import from before the catalogue stored these lines under their SKU or title.
            as_named = keyed.filter(found.is_not_null() & ~keyed["product_id"].is_in(found.unique().implode()))
        keyed = keyed.with_columns(product_id=found.fill_null(keyed["product_id"]))
        if found.has_nulls() and ("title" in names or found.null_count() < len(found)):
            notes.append(_unmatched(found))
    kept = pl.DataFrame(schema=_KEPT)
    cancelled = 0
    if "cancelled" in keyed.columns:
        kept = pl.concat([_kept(keyed), _kept(as_named)])
        keyed = _with_credited_purchases(_net_of_returns(keyed))
        keyed, cancelled = _without(keyed, keyed["cancelled"])
    skipped = {"fee or discount": fees, "guest without an order or a visitor": nameless, "cancelled": cancelled}
    whole = events.completed(_with_context(keyed.lazy())).select(*events.SCHEMA)
    return Orders(whole, kept, {reason: count for reason, count in skipped.items() if count}, notes)


def returns(kept: pl.DataFrame, stored: pl.LazyFrame, arriving: pl.LazyFrame) -> pl.DataFrame:
    """The events that bring each order's purchases, `stored` or `arriving`, down to what was `kept`."""
    if kept.is_empty():
        return pl.DataFrame(schema=events.SCHEMA)
    imported = pl.col("imported")
    both = [
        stored.select(*events.SCHEMA, imported=pl.col("import_id").is_not_null()),
        arriving.with_columns(imported=True),
    ]
    least = kept.lazy().group_by(_LINE).min()
    lines = pl.concat(both).join(least, on=_LINE, maintain_order="left").filter(_SIGNED.is_not_null())
    # Live returns are left out, because those made here will supersede them.
    live_purchase = (pl.col("type") == PURCHASE) & ~imported.any().over(*_LINE, "type")
    lines = lines.filter(imported | live_purchase).unique("key", keep="first").sort("key")
    due = lines.group_by(_LINE).agg(
        pl.col("customer_id", "visitor_id", "price", "kept").first(),
        pl.col("timestamp").max(),
        quantity=_SIGNED.sum() - pl.col("kept").first(),
        event_id=pl.format(
            "return:{}:{}", pl.col("key").filter(pl.col("type") == PURCHASE).min(), pl.col("kept").first()
        ),
    )
    return events.as_events(due.filter(pl.col("quantity") > 1e-9).with_columns(type=pl.lit(RETURN)).collect())


def _without(rows: pl.DataFrame, unwanted: pl.Series | None) -> tuple[pl.DataFrame, int]:
    if unwanted is None or not unwanted.any():
        return rows, 0
    return rows.filter(~unwanted.fill_null(False)), int(unwanted.sum())


def _with_cancelled(rows: pl.DataFrame) -> pl.DataFrame:
    """With a `cancelled` column, if any row can be. A return is not, whatever status it has."""
    signs = {
        "cancelled": pl.col("cancelled"),
        **{name: pl.col(name).str.contains(_CANCELLED) for name in _STATUSES},
        "cancelled_at": pl.col("cancelled_at"),
        "returned": pl.lit(False),
    }
    given = [sign.fill_null(False) for name, sign in signs.items() if name in rows.columns]
    if not given:
        return rows
    cancelled = pl.any_horizontal(given) & (pl.col("type") != RETURN)
    return rows.with_columns(events.completed(rows.lazy()).select(cancelled=cancelled).collect())


def _with_order_fields(rows: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    """Give every line of an order what only its first line says."""
    if "order_id" not in rows.columns:
        return rows
    order = pl.col("order_id")
    shared = [n for n in rows.columns if n in ("customer_id", "timestamp") or n.startswith(CONTEXT)]
    continues = pl.lit(layout.status_on_first_line)
    filled = []
    for name in (name for name in shared if rows[name].has_nulls()):
        lacking = rows["order_id"].filter(rows[name].is_null()).unique()
        known = rows.select("order_id", name).filter(order.is_in(lacking.implode())).drop_nulls()
        if len(known := known.unique("order_id", keep="first")):
            value = order.replace_strict(known["order_id"], known[name], default=None)
            filled.append(pl.col(name).fill_null(value))
            continues |= pl.col(name).is_null() & value.is_not_null()
    if "cancelled" in rows.columns:
        has_status = pl.any_horizontal(False, *(pl.col(n).is_not_null() for n in _STATUSES if n in rows.columns))
        ended = rows.filter("cancelled" if layout.status_on_first_line else pl.col("cancelled") & ~continues)
        inherits = continues & ~has_status & order.is_in(ended["order_id"].implode()).fill_null(False)
        filled.append(pl.col("cancelled") | inherits)
    return rows.with_columns(filled)


def _found(rows: pl.DataFrame, catalogue: Catalogue) -> pl.Series:
    given = padded(rows.lazy(), pl.Schema(dict.fromkeys(PRODUCT_NAMES, pl.String()))).select(PRODUCT_NAMES).collect()
    return given["product_id"].fill_null(catalogue.by_sku(given["sku"])).fill_null(catalogue.by_title(given["title"]))


def _kept(rows: pl.DataFrame) -> pl.DataFrame:
    lines = padded(events.completed(rows.lazy()), pl.Schema({"returned": pl.Float64()})).drop_nulls("order_id")
    returned = pl.col("returned").abs().fill_null(0)
    affected = lines.filter(pl.col("cancelled") | (returned > 0)).select(_LINE)
    standing = ~pl.col("cancelled") & (pl.col("type") == PURCHASE)
    bought, credited = (pl.col("quantity").filter(which).sum() for which in (standing, pl.col("type") == RETURN))
    # A returned quantity and a return's own line are two accounts of the same goods.
    kept = (bought - pl.max_horizontal(returned.filter(standing).sum(), credited)).clip(0)
    return lines.join(affected, on=_LINE, how="semi").group_by(_LINE).agg(kept=kept).collect()


def _net_of_returns(rows: pl.DataFrame) -> pl.DataFrame:
    """A line without an order cannot be found again to return part of it, so it is stored as what was kept."""
    if "returned" not in rows.columns:
        return rows
    rows = padded(rows.lazy(), pl.Schema({"order_id": pl.String(), "quantity": pl.Float64()})).collect()
    alone = pl.col("order_id").is_null() & (pl.col("returned") != 0).fill_null(False)
    left = pl.col("quantity").fill_null(1) - pl.col("returned").abs()
    quantity = pl.when(alone).then(left).otherwise("quantity")
    return rows.with_columns(quantity=quantity, cancelled=pl.col("cancelled") | (alone & (left <= 0)))


def _with_credited_purchases(rows: pl.DataFrame) -> pl.DataFrame:
    """A cancelled line stays if its order also has a return of it, which would else undo some other purchase."""
    lines = events.completed(rows.lazy())
    credits = lines.filter(pl.col("type") == RETURN).select(_LINE).unique().with_columns(credited=True)
    marked = lines.join(credits, on=_LINE, how="left", maintain_order="left")
    return rows.with_columns(marked.select(pl.col("cancelled") & pl.col("credited").is_null()).collect())


def _with_context(rows: pl.LazyFrame) -> pl.LazyFrame:
    if not (names := [name for name in rows.collect_schema() if name.startswith(CONTEXT)]):
        return rows
    members = (
        pl.when(pl.col(name).is_not_null()).then(
            pl.struct(pl.col(name).cast(pl.String).alias(name.removeprefix(CONTEXT)))
            .struct.json_encode()
            .str.slice(1)
            .str.head(-1)
        )
        for name in names
    )
    joined = pl.concat_str(members, separator=",", ignore_nulls=True).replace("", None)
    return rows.with_columns(context="{" + joined + "}")


def _unmatched(found: pl.Series) -> str:
    matched = len(found) - found.null_count()
    note = f"{matched:,} of {len(found):,} lines match a product in the catalogue; the rest keep their SKU or title."
    advice = " That is few: undo this import, import this shop's products, and then import its orders again."
    return note if matched > found.null_count() else note + advice


def _doubts(rows: pl.DataFrame) -> Iterator[str]:
    if "customer_id" in rows.columns:
        sample = rows["customer_id"].gather_every(len(rows) // 50_000 + 1)
        for name, count in sample.filter(sample.str.to_lowercase().is_in(_NOBODY)).value_counts().rows():
            if count >= max(5, len(sample) / 20):
                share = f"{count / len(sample):.0%} of the rows have the customer id {name!r}"
                yield f"{share}. If that means a guest, undo this import and add --guest {json.dumps(name)}."
        if sample.str.contains(r"^[1-9]\d*\.0$").sum() > sample.count() / 2:
            other = rows["customer_id"].filter(~rows["customer_id"].str.contains(WHOLE))[0]
            kept = f"Customer ids keep their .0, because some are not whole numbers, such as {shown(other)}."
            yield f"{kept} If that means a guest, undo this import and name it with --guest."
    for names in (rows[name] for name in PRODUCT_NAMES[1:] if name in rows.columns):
        if len(long := names.filter(names.str.contains("\n", literal=True))):
            yield f"A {names.name} spans lines: {shown(long[0])}. If a stray quote took in other rows, they are lost."
    for status in (rows[name] for name in _STATUSES if name in rows.columns):
        if partly := status.str.contains("(?i)partially.refunded").sum():
            yield f"{partly:,} rows are partly refunded. Where no column says which line it was, all lines still count."
        words = status.drop_nulls().unique().sort()
        if len(unknown := words.filter(~words.str.contains(_CANCELLED) & ~words.str.contains(_STANDING))):
            yield f"These statuses are not taken as cancelled: {', '.join(map(shown, unknown[:10]))}."
