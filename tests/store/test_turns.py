import threading
import time

import polars as pl

from endcap.store.location import Location
from endcap.store.table import Table
from endcap.store.turns import holder

SCHEMA = pl.Schema({"writer": pl.String()})


def test_a_slow_writer_gets_its_turn_among_quick_ones_and_leaves_no_litter(tmp_path):
    place, done, attempts = Location(str(tmp_path / "table")), threading.Event(), []
    quick = Table(place, SCHEMA)

    def keep_appending():
        for _ in range(2_000):
            if not done.is_set():
                quick.append(lambda rows: pl.LazyFrame({"writer": ["quick"]}))

    def slowly(rows):
        """Takes until a quick writer has committed, or has plainly stood back."""
        attempts.append(seen := quick_commits())
        assert len(attempts) < 6
        deadline = time.monotonic() + 1
        while quick_commits() == seen and (time.monotonic() < deadline or not holder(place)):
            time.sleep(0.01)
        return pl.LazyFrame({"writer": ["slow"]})

    def quick_commits():
        return Table(place, SCHEMA).commit()

    (thread := threading.Thread(target=keep_appending)).start()
    try:
        assert Table(place, SCHEMA).append(slowly) == 1
    finally:
        done.set()
        thread.join()
    rows = quick.rows().collect()
    assert (len(attempts) > 1, rows["writer"].to_list().count("slow"), holder(place)) == (True, 1, None)
    assert len(list(place.folder.glob("*.parquet"))) == len(rows)


def test_the_claim_of_a_killed_writer_lapses(tmp_path):
    place = Location(str(tmp_path / "table"))
    place.write("_turn", f"killed {time.time() + 0.2}".encode())
    assert Table(place, SCHEMA).append(lambda rows: pl.LazyFrame({"writer": ["next"]})) == 1


def test_a_few_new_rows_do_not_rewrite_a_large_file(tmp_path):
    table = Table(Location(str(tmp_path / "table")), SCHEMA)
    table.append(lambda rows: pl.select(writer=pl.int_range(50_000).hash().cast(str)).lazy())
    (large,) = table.location.folder.glob("*.parquet")
    for _ in range(40):
        table.append(lambda rows: pl.LazyFrame({"writer": ["quick"]}))
        table.compact()
    assert sum(path.stat().st_size for path in table.location.folder.glob("*.parquet")) < 1.2 * large.stat().st_size
