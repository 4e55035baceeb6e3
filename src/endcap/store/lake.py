"""Every event and every product update, kept for good and counted once."""

import re
import secrets
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

import polars as pl

from endcap.compute.blocks import Here
from endcap.data import events, products, visitors
from endcap.data.columns import padded
from endcap.store.counting import IMPORTED, OF_A_PRODUCT, counted
from endcap.store.forgotten import NONE, Forgotten, Tombstones
from endcap.store.location import Location
from endcap.store.manifest import Snapshot
from endcap.store.product_log import superseded
from endcap.store.reject_files import RejectFiles
from endcap.store.repeats import KeyIndex, among, unseen
from endcap.store.sources import Sources
from endcap.store.table import DELETE, PURGE, Table

_SNAPSHOT_SECONDS = 86_400
_EXACT_ROWS = 20_000_000
Frame = pl.DataFrame | pl.LazyFrame
# What a shop system has `unpublished` is kept apart from `hidden`, so that its next export unhides nothing.
_IMPORTED_FIELDS = {"skus": pl.List(pl.String), "unpublished": pl.Boolean()}
_UPDATES = pl.Schema({**products.SCHEMA, **_IMPORTED_FIELDS, "import_id": pl.String(), "written": pl.Int64()})


@dataclass(frozen=True)
class Counts:
    events: int
    customers: int
    products: int
    estimated: bool = False


class Lake:
    def __init__(self, location: Location) -> None:
        self._events = Table(location / "events", pl.Schema({**events.SCHEMA, "import_id": pl.String()}))
        self._products = Table(location / "products", _UPDATES)
        self._keys = KeyIndex(self._events)
        self.sources = Sources(location / "sources")
        self.reject_files = RejectFiles(location / "rejects")
        self.forgotten = Forgotten(location / "forgotten")

    def import_events(self, batch: Frame, import_id: str | None = None, *, dry_run: bool = False) -> int:
        """Add the events that no earlier import brought, all or none, and count them."""
        marked = batch.lazy().with_columns(import_id=pl.lit(import_id or new_import_id()))

        def new(rows: pl.LazyFrame) -> pl.LazyFrame:
            return self.forgotten.screened(unseen(marked, partial(among, rows.filter(IMPORTED))))

        return _append(self._events, new, dry_run)

    def add_live_events(self, batch: pl.DataFrame) -> int:
        """Add the events that the lake has never seen, and count them."""
        marked = batch.lazy().with_columns(import_id=pl.lit(None, pl.String))
        return self._events.append(
            lambda _: self.forgotten.follow_links(marked).screened(unseen(marked, self._keys.has))
        )

    def update_products(self, updates: Frame, import_id: str | None = None, *, dry_run: bool = False) -> int:
        """Set the fields that are not null, and count the products that this adds or changes."""
        marked = padded(updates.lazy(), _UPDATES).with_columns(
            import_id=pl.lit(import_id, pl.String), written=pl.lit(int(time.time()), pl.Int64)
        )

        def changes(log: pl.LazyFrame) -> pl.LazyFrame:
            touched = _catalogue(log.join(marked, on="product_id", how="semi"))
            before = marked.join(touched, on="product_id", how="left", suffix="_was", coalesce=False)
            fields = (*products.FIELDS, *_IMPORTED_FIELDS)
            differs = (pl.col(f).is_not_null() & pl.col(f).ne_missing(pl.col(f"{f}_was")) for f in fields)
            return before.filter(pl.any_horizontal(differs))

        return _append(self._products, changes, dry_run)

    def imports(self) -> pl.DataFrame:
        """Each import that still has rows, oldest first: its `import_id`, `kind` and number of `rows`."""
        tallies = (
            table.rows().filter(IMPORTED).group_by("import_id").agg(kind=pl.lit(kind), rows=pl.len())
            for kind, table in (("events", self._events), ("products", self._products))
        )
        return pl.concat(tallies).sort("import_id").collect()

    def undo(self, import_id: str) -> int:
        """Remove the rows that an import added, and count them."""
        return self._events.delete("import_id", import_id) + self._products.delete("import_id", import_id)

    def erased_since(self, commit: int) -> bool:
        """Whether files of events were deleted after that commit, to forget somebody."""
        return self._events.deleted_since(commit, [PURGE])

    def replaced(self, message: str) -> bool:
        """Whether an error's message names a file that the lake no longer uses, as an hour after a compaction."""
        names = re.findall(r"part-[\w-]+\.parquet", message)
        return any(not (self._events.lists(name) or self._products.lists(name)) for name in names)

    def undone_since(self, commit: int) -> bool:
        """Whether an import of events was undone after that commit."""
        return self._events.deleted_since(commit, [DELETE])

    def purge(self) -> Tombstones:
        """Erase the forgotten from every snapshot. Returns the tombstones that this has honoured."""
        tombstones = self.forgotten.follow_links(self._events.rows())
        self._events.purge(self.forgotten.edit)
        return tombstones

    def snapshot(self) -> Snapshot:
        return Snapshot(events=self._events.commit(), products=self._products.commit())

    def rows(self, after: int = 0, until: int | None = None) -> pl.LazyFrame:
        """What later commits than `after` added, as it came: superseded events and bare sign-ins too."""
        pending = self.forgotten.pending()  # first, or the rows could be from before a purge that has just ended
        rows = self._events.rows(until).filter(pl.col("commit") > after)
        return self.forgotten.screened(rows) if pending else rows

    def arrivals(self, after: int, until: int | None = None) -> pl.LazyFrame:
        """The events that later commits than `after` added, with the superseded ones."""
        return self.rows(after, until).filter(OF_A_PRODUCT)

    def news(self, after: int) -> pl.LazyFrame:
        """What customers' histories have gained since commit `after`: their own events, and those they have claimed."""
        rows = self.rows()
        signed_in = rows.filter(pl.col("commit") > after).select("visitor_id").drop_nulls().unique().collect()
        shared = rows.filter(pl.col("visitor_id").is_in(signed_in.to_series().implode()))
        claims = visitors.claims(shared if len(signed_in) else rows.clear())
        lately = claims.filter(pl.col("claimed") > after)["key"]
        new = (pl.col("commit") > after) | (pl.col("key").is_in(lately.implode()) if len(lately) else False)
        return visitors.attributed(rows.filter(new, OF_A_PRODUCT), claims).drop_nulls("customer_id")

    def events(self, snapshot: Snapshot | None = None) -> pl.LazyFrame:
        """The events that count."""
        return counted(Here([self.rows(until=snapshot.events if snapshot else None)])).collect()[0]

    def slices(self, snapshot: Snapshot, count: int) -> list[pl.LazyFrame]:
        """`rows` in `count` parts, which other machines can read. Each reads only its own stretch of the files."""
        pending, stored = self.forgotten.pending(), self._events.rows()
        screen = (self.forgotten.tombstones() if pending else NONE).edit(stored)
        size = stored.select(pl.len()).collect().item() // count + 1
        frozen = pl.col("commit") <= snapshot.events
        return [screen.apply(stored.slice(part * size, size).filter(frozen)) for part in range(count)]

    def products(self, snapshot: Snapshot | None = None) -> pl.LazyFrame:
        return _catalogue(self._products.rows(snapshot.products if snapshot else None)).select(*products.SCHEMA)

    def changed_products(self, after: int, until: int) -> pl.LazyFrame:
        """The whole rows of products that later commits than `after` changed, with when each was first written."""
        log = self._products.rows(until)
        if after:
            log = log.join(log.filter(pl.col("commit") > after), on="product_id", how="semi")
        firsts = log.group_by("product_id").agg(first_commit=pl.min("commit"), first_written=pl.min("written"))
        return _as_served(log).join(firsts, on="product_id", maintain_order="left")

    def named_products(self, product_ids: Collection[str]) -> pl.LazyFrame:
        return _as_served(self._products.rows().filter(pl.col("product_id").is_in(list(product_ids))))

    def rewritten(self, since: Snapshot) -> bool:
        """Whether any rows have been removed since then."""
        return self._events.deleted_since(since.events) or self._products.deleted_since(since.products)

    def skus(self) -> pl.LazyFrame:
        """Each `sku` that an imported catalogue has named, and the `product_id` that it belongs to now."""
        named = self._products.rows().sort("commit").select("product_id", sku="skus").explode("sku")
        return named.drop_nulls().unique("sku", keep="last")

    def size(self, snapshot: Snapshot) -> int:
        """How many `rows` it had. Unlike `counts`, this does not hold the events in memory."""
        return int(self.rows(until=snapshot.events).select(pl.len()).collect().item())

    def counts(self, exact_rows: int = _EXACT_ROWS) -> Counts:
        """An exact count takes about 110 bytes a row. Beyond `exact_rows`, it estimates in fixed memory."""
        estimated = self.size(self.snapshot()) > exact_rows
        rows = self.rows().filter(OF_A_PRODUCT) if estimated else self.events()
        distinct = pl.Expr.approx_n_unique if estimated else pl.Expr.n_unique
        named = pl.concat([rows.select("product_id"), self._products.rows().select("product_id")])
        counting = (
            rows.select(pl.len()),
            rows.drop_nulls("customer_id").select(distinct(pl.col("customer_id"))),
            named.select(distinct(pl.col("product_id"))),
        )
        events, customers, products = (each.collect(engine="streaming").item() for each in counting)
        return Counts(events, customers, products, estimated)

    def collapse_products(self) -> None:
        """The catalogue stays as it is, in every snapshot of the last day."""
        self._products.rewrite(partial(superseded, before=time.time() - _SNAPSHOT_SECONDS))

    def compact(self) -> None:
        self._events.compact()
        self._products.compact()


def new_import_id() -> str:
    """Ids sort by time."""
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}{secrets.token_hex(2)}"


def _append(table: Table, choose: Callable[[pl.LazyFrame], pl.LazyFrame], dry_run: bool) -> int:
    return int(choose(table.rows()).select(pl.len()).collect().item()) if dry_run else table.append(choose)


def _as_served(log: pl.LazyFrame) -> pl.LazyFrame:
    return _catalogue(log).with_columns(pl.col("hidden") | pl.col("unpublished")).select(*products.SCHEMA)


def _catalogue(log: pl.LazyFrame) -> pl.LazyFrame:
    return products.latest(log.sort("commit").drop("commit"))
