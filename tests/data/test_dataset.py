from datetime import UTC, datetime

import polars as pl
import pytest

from endcap.data.ids import Ids, hash_of
from tests.support import dataset_of


def test_the_order_of_the_events_makes_no_difference(small_shop, dataset):
    shuffled = dataset_of(*(table.sample(fraction=1, shuffle=True, seed=1) for table in small_shop))
    assert shuffled.histories.events.tolist() == dataset.histories.events.tolist()
    assert shuffled.customers.names.equals(dataset.customers.names)


def test_visitors_and_guest_orders_get_rows_but_are_not_customers():
    actors = [{"customer_id": "1", "visitor_id": "2"}, {"visitor_id": "1"}, {"order_id": "1"}, {"order_id": "1"}]
    dataset = dataset_of([{"product_id": "p", **actor} for actor in actors])
    assert dataset.customers.names.to_list() == ["1"]
    assert sorted(dataset.histories.strengths().values.tolist()) == [1, 1, 2]


@pytest.mark.parametrize("stray", [datetime(2025, 6, 1), datetime(2999, 1, 1)])  # noqa: DTZ001
def test_a_stray_late_event_does_not_move_now(small_shop, dataset, stray):
    log = small_shop[0]
    assert dataset.now == log["timestamp"].max().replace(tzinfo=UTC).timestamp()
    assert (
        dataset_of(pl.concat([log, log.head(1).with_columns(timestamp=stray, order_id=pl.lit("x"))])).now == dataset.now
    )


def test_hashes_are_those_that_stored_data_was_written_with():
    assert Ids.of(pl.Series(["0"])).hashes.tolist() == [hash_of("0")] == [1838281907459330133]
    names = pl.Series([f"é{number}" for number in range(50)])
    assert sorted(Ids.of(names).hashes) == sorted(map(hash_of, names))


def test_a_stray_purchase_does_not_turn_a_publisher_into_a_shop(small_shop):
    kinds = pl.when(pl.int_range(pl.len()) == 0).then(pl.lit("purchase")).otherwise(pl.lit("view"))
    histories = dataset_of(small_shop[0].with_columns(type=kinds)).histories
    assert histories.owned.columns.tolist() == histories.strengths().columns.tolist()


def test_empty_levels_are_no_categories():
    catalogue = pl.DataFrame({"product_id": ["a", "b"], "category": [" > ", "Home >  > Cups"]})
    categories = dataset_of([{"customer_id": "c", "product_id": "a"}], catalogue).details.categories
    assert categories.rows() == [(1, "Home"), (1, "Home > Cups")]
