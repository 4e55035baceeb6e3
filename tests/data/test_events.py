from datetime import UTC, datetime
from itertools import product

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from endcap.data.events import SCHEMA, as_events
from endcap.errors import InvalidInput
from tests.support import events

LINE = {"order_id": "o1", "customer_id": "c", "product_id": "p", "timestamp": "2024-01-31 14:05:00"}


def keys(*rows):
    return events(*rows)["key"].to_list()


def test_an_event_defaults_to_one_purchase():
    table = events({"customer_id": "c", "product_id": "p"})
    assert table.schema == SCHEMA
    assert table.select("type", "quantity", "timestamp").row(0) == ("purchase", 1, None)


def test_a_negative_quantity_is_a_return():
    table = events(LINE | {"quantity": -2, "type": " Purchase"}, LINE | {"quantity": 3, "type": "VIEW"})
    assert table.select("type", "quantity").rows() == [("return", 2), ("view", 3)]


def test_an_event_id_is_the_whole_identity():
    first, again, other = keys(
        LINE | {"event_id": "e"}, LINE | {"event_id": "e", "product_id": "q"}, LINE | {"event_id": "f"}
    )
    assert first == again != other
    assert keys(LINE | {"event_id": "e"}) == [first]


def test_identical_lines_are_distinct_and_keep_their_keys_in_a_longer_export():
    assert len(set(keys(LINE, LINE, LINE))) == 3
    assert set(keys(LINE)) < set(keys(LINE, LINE)) < set(keys(LINE, LINE | {"product_id": "q"}, LINE))


def test_time_is_part_of_the_identity_only_without_an_order():
    later = {"timestamp": "2024-01-31 15:05:00"}
    assert keys(LINE) == keys(LINE | later)
    assert keys(LINE | {"order_id": None}) != keys(LINE | later | {"order_id": None})


def test_an_empty_or_absent_field_is_the_same_event():
    assert keys(LINE) == keys(LINE | {"visitor_id": "", "event_id": "", "type": None, "quantity": 1})


def test_ids_do_not_run_into_each_other():
    assert keys({"customer_id": "ab", "product_id": "c"}) != keys({"customer_id": "a", "product_id": "bc"})
    assert keys({"customer_id": "a", "product_id": "p"}) != keys({"visitor_id": "a", "product_id": "p"})


def test_every_way_of_placing_two_ids_is_a_different_event():
    fields = ("customer_id", "visitor_id", "order_id", "product_id")
    placings = [ids for ids in product([None, "1", "2"], repeat=4) if ids[3] and any(ids[:3])]
    assert len({keys(dict(zip(fields, ids, strict=True)))[0] for ids in placings}) == len(placings)


@given(st.permutations([LINE | {"quantity": n % 3 + 1, "product_id": "pq"[n % 2]} for n in range(8)]))
def test_keys_do_not_depend_on_the_order_of_the_lines(lines):
    ordered = sorted(lines, key=lambda line: (line["product_id"], line["quantity"]))
    assert events(*lines).sort("key").equals(events(*ordered).sort("key"))


@pytest.mark.parametrize(
    "time", ["2024-01-31 14:05:00", "2024-01-31T15:05:00+01:00", "2024-01-31T14:05:00Z", 1706709900, "1706709900000"]
)
def test_times_are_read_as_utc(time):
    assert events(LINE | {"timestamp": time})["timestamp"][0] == datetime(2024, 1, 31, 14, 5, tzinfo=UTC)


def test_whole_floats_are_ids_without_a_suffix():
    assert events({"customer_id": 17850.0, "product_id": -3}).select("customer_id", "product_id").row(0) == (
        "17850",
        "-3",
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"product_id": ""}, "row 2: product_id is empty"),
        ({"product_id": "p" * 257}, "row 2: product_id must be text of up to 256"),
        ({"customer_id": "", "order_id": None}, "row 2: an event needs"),
        ({"timestamp": "01/02/2024"}, "row 2: timestamp must be"),
        ({"price": "nan"}, "row 2: price must be"),
        ({"context": "[1]"}, "row 2: context must be"),
        ({"timestamp": "ada@example.com"}, "not '<email>'"),
    ],
)
def test_the_first_wrong_row_is_named(change, message):
    with pytest.raises(InvalidInput, match=message):
        events(LINE, LINE | change)


def test_no_rows_are_no_events():
    assert as_events(pl.DataFrame({"customer_id": [], "product_id": []})).equals(pl.DataFrame(schema=SCHEMA))
