import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import polars as pl
import pytest
from deltalake import DeltaTable

from endcap.data.products import SCHEMA, as_products
from endcap.errors import Unavailable
from endcap.store import parts, repeats
from endcap.store.lake import Counts
from endcap.store.location import Location
from endcap.store.store import Store
from endcap.store.table import SMALL_FILES, Table
from tests.support import contents, events


def line(order, product="p", **fields):
    return {"order_id": order, "customer_id": "c", "product_id": product, **fields}


def orders(rows):
    return sorted(rows.collect()["order_id"])


def update(store, import_id=None, **fields):
    return store.lake.update_products(as_products(pl.DataFrame([{"product_id": "p", **fields}])), import_id)


def test_reading_an_empty_lake_creates_nothing(store, tmp_path):
    assert store.lake.counts() == Counts(0, 0, 0)
    assert store.lake.products().collect().schema == SCHEMA
    assert store.lake.undo("none") == store.lake.import_events(events(line("a")).clear()) == 0
    assert not list(tmp_path.iterdir())


def test_overlapping_imports_count_once_and_identical_lines_twice(store):
    assert store.lake.import_events(events(line("a"), line("b"), line("b"))) == 3
    assert store.lake.import_events(events(line("b"), line("c"), line("b"))) == 1
    assert orders(store.lake.events()) == ["a", "b", "b", "c"]


def test_an_import_with_nothing_new_writes_nothing(store):
    store.lake.import_events(events(line("a")))
    before = contents(store.url)
    assert store.lake.import_events(events(line("a"))) == 0
    assert contents(store.url) == before


def test_a_live_event_counts_once_within_and_between_batches(store):
    batch = events(line("a", event_id="e"), line("b", event_id="e"))
    assert [store.lake.add_live_events(batch), store.lake.add_live_events(batch)] == [1, 0]
    assert orders(store.lake.events()) == ["a"]


def test_imported_lines_supersede_live_ones_whichever_came_first(store):
    store.lake.add_live_events(events(line("a", event_id="1", quantity=5), line("a", "other", event_id="2")))
    store.lake.import_events(events(line("a", quantity=2), line("b", quantity=3)))
    store.lake.add_live_events(events(line("b", event_id="3", quantity=7)))
    counted = store.lake.events().select("order_id", "product_id", "quantity").collect().rows()
    assert sorted(counted) == [("a", "other", 1), ("a", "p", 2), ("b", "p", 3)]
    assert orders(store.lake.arrivals(after=1)) == ["a", "b", "b"]


def test_a_writer_that_is_overtaken_chooses_again(tmp_path):
    ours, theirs = (Table(Location(str(tmp_path / "table")), pl.Schema({"n": pl.Int64})) for _ in range(2))

    def next_number(rows):
        return rows.select(n=pl.len().cast(pl.Int64))

    for _ in range(2):  # before the table exists, and after
        rivals = [next_number]

        def overtaken(rows, rivals=rivals):
            if rivals:
                theirs.append(rivals.pop())
            return next_number(rows)

        ours.append(overtaken)
    assert sorted(ours.rows().collect().rows()) == [(0, 1), (1, 2), (2, 3), (3, 4)]


def test_concurrent_writers_add_each_event_once(store):
    def write(start):
        return Store(store.url).lake.import_events(events(*(line(f"{n:02}") for n in range(start, start + 10))))

    with ThreadPoolExecutor(6) as pool:
        assert sum(pool.map(write, range(0, 30, 5))) == 35
    assert orders(store.lake.events()) == [f"{n:02}" for n in range(35)]


def test_compaction_keeps_rows_snapshots_and_arrivals(store):
    names, snapshots = [f"{n:02}" for n in range(SMALL_FILES)], []
    for name in names:
        store.lake.add_live_events(events(line(name)))
        update(store, title=name, tags=[name])
        snapshots.append(store.lake.snapshot())
    store.lake.compact()
    store.lake.import_events(events(line("new")))
    assert len(DeltaTable(f"{store.url}/default/lake/events").file_uris()) == 2
    assert orders(store.lake.events()) == [*names, "new"]
    assert orders(store.lake.events(snapshots[2])) == names[:3]
    assert orders(store.lake.arrivals(snapshots[2].events, snapshots[4].events)) == names[3:5]
    assert store.lake.products(snapshots[2]).select("title", "tags").collect().row(0) == ("02", ["02"])
    assert store.lake.products().collect()["title"][0] == names[-1]


def test_the_catalogue_is_updated_field_by_field(store):
    assert update(store, title="Mug", price=4, available=False) == 1
    assert update(store, price=5) == 1
    assert update(store, title="Mug") == update(store) == 0
    assert store.lake.products().select("title", "price", "available").collect().rows() == [("Mug", 5, False)]


def test_undo_removes_one_import_and_restores_what_it_covered(store):
    store.lake.add_live_events(events(line("a", event_id="1", quantity=5)))
    store.lake.import_events(events(line("a"), line("b")), "wrong")
    store.lake.import_events(events(line("c")), "right")
    update(store, title="Mug")
    update(store, "typo", title="Mugg")
    assert store.lake.imports().rows() == [("right", "events", 1), ("typo", "products", 1), ("wrong", "events", 2)]
    assert [store.lake.undo(name) for name in ("wrong", "typo", "wrong", "' or ''='")] == [2, 1, 0, 0]
    assert sorted(store.lake.events().select("order_id", "quantity").collect().rows()) == [("a", 5), ("c", 1)]
    assert store.lake.products().collect()["title"].to_list() == ["Mug"]


def test_collapsing_the_product_log_changes_no_catalogue_and_no_undo(store, monkeypatch):
    update(store, title="Mug", price=1)
    update(store, brand="Acme", price=2)
    for price in range(3, 9):
        update(store, price=price)
    update(store, "sale", price=0.5)
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 86_400 + 60)
    update(store, title="Cup")
    frozen = store.lake.snapshot()
    update(store, title="Beaker")
    before = store.lake.changed_products(0, store.lake.snapshot().products).collect()
    store.lake.collapse_products()
    assert len(pl.read_delta(f"{store.url}/default/lake/products")) == 6
    assert store.lake.changed_products(0, store.lake.snapshot().products).collect().equals(before)
    assert (store.lake.products(frozen).collect()["title"][0], store.lake.rewritten(frozen)) == ("Cup", False)
    store.lake.undo("sale")
    assert store.lake.products().select("title", "brand", "price").collect().rows() == [("Beaker", "Acme", 8)]


def test_a_drain_knows_what_others_have_added_and_undone(store):
    def batch(*names):
        return events(*(line(name, event_id=name) for name in names))

    other, names = Store(store.url).lake, [str(number) for number in range(12)]
    assert [store.lake.add_live_events(batch(*names[:count])) for count in range(1, 13)] == [1] * 12
    other.import_events(batch("imported"), "mistake")
    other.add_live_events(batch("theirs"))
    assert store.lake.add_live_events(batch("imported", "theirs", *names)) == 0
    other.undo("mistake")
    assert store.lake.add_live_events(batch("imported", "theirs", *names)) == 1


def test_a_compacted_file_is_on_disk_before_the_log_names_it(store, monkeypatch):
    for number in range(SMALL_FILES):
        store.lake.add_live_events(events(line(str(number))))
    synced = {}
    monkeypatch.setattr(parts, "sync", lambda paths: synced.update(dict.fromkeys(paths, store.lake.snapshot().events)))
    store.lake.compact()
    (merged,) = DeltaTable(f"{store.url}/default/lake/events").file_uris()
    assert synced[Path(merged)] == SMALL_FILES


def test_an_undo_is_not_missed_once_the_log_has_expired(store):
    store.lake.import_events(events(line("1")), "mistake")
    followed = store.lake.snapshot().events
    store.lake.undo("mistake")
    store.lake.add_live_events(events(line("2")))
    delta = DeltaTable(folder := f"{store.url}/default/lake/events")
    delta.create_checkpoint()
    for entry in Path(folder, "_delta_log").iterdir():
        os.utime(entry, (time.time() - 3 * 86_400,) * 2)
    delta.cleanup_metadata()
    assert Store(store.url).lake.undone_since(followed)
    assert not Store(store.url).lake.undone_since(delta.version() - 1)


def test_a_full_scratch_disk_makes_a_drain_forget_no_event(store):
    first, second = (events(line(name, event_id=name)) for name in "12")
    assert (store.lake.add_live_events(first), store.lake.add_live_events(second)) == (1, 1)
    with mock.patch.object(repeats, "_spilled", side_effect=OSError("full")), pytest.raises(Unavailable, match="full"):
        store.lake.add_live_events(first)
    assert store.lake.add_live_events(first) == 0


def test_a_write_that_fails_midway_leaves_no_file(tmp_path, monkeypatch):
    """It could hold the rows of somebody whom a purge has just erased."""

    def failing(rows, path, **options):
        path.write_text("ada")
        raise FileNotFoundError

    monkeypatch.setattr(pl.LazyFrame, "sink_parquet", failing)
    with pytest.raises(Unavailable):
        Table(Location(str(tmp_path)), pl.Schema({"name": pl.String})).append(lambda _: pl.LazyFrame({"name": ["ada"]}))
    assert not list(tmp_path.glob("part-*"))


def test_a_large_lake_is_counted_by_estimate(shop_store):
    exact, estimate = shop_store.lake.counts(), shop_store.lake.counts(exact_rows=100)
    assert (exact.estimated, estimate.estimated, estimate.events) == (False, True, exact.events)
    assert (estimate.customers, estimate.products) == pytest.approx((exact.customers, exact.products), rel=0.05)
