import polars as pl
import pytest

from endcap.data.augmentation import augmented
from endcap.data.events import as_events
from tests.evaluation.cases import TABLE_3_4, log_of
from tests.support import events

FIRSTS = ["customer_first", "product_first", "pair_first"]


def test_the_dissertations_table_3_4():
    table = augmented(events(*TABLE_3_4))
    assert table["share_earlier"].to_list() == pytest.approx([0, 0.17, 0.33, 0.5, 0.67, 0.83], abs=0.005)
    rows = {"customer_first": [0, 1, 0, 0, 0, 1], "product_first": [0, 1, 2, 0, 1, 2], "pair_first": [0, 1, 2, 0, 4, 5]}
    for name, firsts in rows.items():
        assert table[name].to_list() == table["timestamp"].gather(firsts).to_list()


def test_no_first_date_changes_when_later_events_arrive(small_shop):
    log = as_events(small_shop[0])
    early = pl.col("timestamp") < log["timestamp"].median()
    assert augmented(log).filter(early)[FIRSTS].equals(augmented(log.filter(early))[FIRSTS])


def test_ties_share_a_place_and_what_is_unknown_is_null():
    guest = {**log_of((None, "a", 1))[0], "visitor_id": "v"}
    table = augmented(
        events(*log_of(("ann", "a", 0), ("bob", "b", 0)), guest, {"customer_id": "ann", "product_id": "a"})
    )
    assert table["share_earlier"].to_list() == pytest.approx([0, 0, 2 / 3, None])
    assert table.select(pl.col(FIRSTS).is_null()).rows()[2:] == [(True, False, True), (True, True, True)]
