from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from endcap.data import activity
from tests.support import dataset_of, events

START = datetime(2024, 1, 1, tzinfo=UTC)


def event(day, kind="purchase", quantity=1, product="a", **fields):
    time = START + timedelta(days=day)
    return {"customer_id": "c", "product_id": product, "timestamp": time, "type": kind, "quantity": quantity} | fields


def named(dataset, matrix):
    return dict(zip(dataset.products.names.gather(matrix.columns), matrix.values.tolist(), strict=True))


def later(dataset, *rows, imported):
    table = events(*rows).with_columns(import_id=pl.lit("import" if imported else None, pl.String))
    records = activity.records(table.select(activity.columns()))
    return dataset.encoding.histories(1, np.zeros(len(records), np.int32), records)


@pytest.mark.parametrize(
    ("log", "strength", "owned"),
    [
        ([event(0), event(1, quantity=5)], 2, 6),
        ([event(0), event(1, "view"), event(2, "cart"), event(3, "wish")], 1.7, 1),
        ([event(0, quantity=4), event(1, "return", 1)], 0.75, 3),
        ([event(0), event(0, "return")], None, None),
        ([event(0), event(1, "return", 9), event(2)], 1, 1),
        ([event(0, "return"), event(1)], 1, 1),
        ([event(0, "view"), event(1), event(2, "return")], 0.1, None),
        ([event(0, quantity=0.1), event(1, quantity=0.2), event(2, "return", 0.3)], None, None),
    ],
)
def test_weights_add_up_and_a_return_undoes_its_share_down_to_zero(log, strength, owned):
    dataset = dataset_of(log)
    assert named(dataset, dataset.histories.strengths()).get("a") == pytest.approx(strength)
    assert named(dataset, dataset.histories.owned).get("a") == pytest.approx(owned)


def test_weights_fade_with_age_and_end_at_the_window():
    dataset = dataset_of([event(0, product="old"), event(10, product="mid"), event(20, product="new")])
    now = int((START + timedelta(days=20)).timestamp())
    assert named(dataset, dataset.histories.strengths(now, 10)) == pytest.approx({"old": 0.25, "mid": 0.5, "new": 1})
    assert named(dataset, dataset.histories.strengths(now, window_days=15)) == {"mid": 1, "new": 1}


def test_where_nothing_is_bought_a_reader_has_what_they_opened():
    dataset = dataset_of([event(0, "view")])
    assert named(dataset, dataset.histories.owned) == {"a": 1}


def test_joining_counts_each_event_once():
    dataset = dataset_of([event(0), event(0, "view", product="b")])
    assert dataset.histories.joined(later(dataset, event(0), imported=True)) is dataset.histories
    recent = later(dataset, event(1, product="b"), event(2, product="unknown"), imported=False)
    joined = dataset.histories.joined(recent)
    assert named(dataset, joined.owned) == {"a": 1, "b": 1}
    assert joined.joined(recent) is joined


def test_an_imported_line_supersedes_the_live_one_in_a_history():
    dataset = dataset_of([event(0, "view"), event(0, product="b")])
    live = later(dataset, event(1, order_id="o", event_id="e"), imported=False)
    joined = dataset.histories.joined(live).joined(later(dataset, event(1, quantity=3, order_id="o"), imported=True))
    assert named(dataset, joined.owned)["a"] == 3
    assert joined.joined(live) is joined


def test_a_long_history_keeps_its_newest_events():
    dataset = dataset_of([event(day, product=product) for day, product in enumerate("dbca")])
    assert set(named(dataset, dataset.histories.newest(2).owned)) == {"c", "a"}
