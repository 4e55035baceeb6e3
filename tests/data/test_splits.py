import numpy as np
import polars as pl
import pytest

from endcap.data.holdout import Holdout, Slices
from endcap.data.splits import SPLITS
from endcap.errors import InvalidInput
from tests.evaluation.cases import TABLE_3_4, log_of, rows_of, truth_of
from tests.support import dataset_of


def slices_of(log, catalogue=None, **holdout):
    return Slices(lambda: dataset_of(log, catalogue), Holdout(**holdout))


def test_the_dissertations_table_3_4():
    slices = slices_of(TABLE_3_4, share=0.25)
    (validation,), (test,) = slices.validation, slices.test
    assert [row[:2] for row in rows_of(validation.past)] == [("1", "2"), ("1", "3"), ("2", "1")]
    assert truth_of(validation) == {("1", "1")}  # row 4 repeats row 1, so it is dropped
    assert truth_of(test) == {("2", "3")}


def test_the_time_split_matches_one_made_with_sets(small_shop):
    log = small_shop[0].select("customer_id", "product_id", pl.col("timestamp").dt.epoch("s")).rows()
    cut = sorted(time for *_, time in log)[round(0.9 * len(log))]
    past = {(customer, product) for customer, product, time in log if time < cut}
    customers, products = map(set, zip(*past, strict=True))
    later = {(c, p) for c, p, time in log if time >= cut and c in customers and p in products}
    (split,) = slices_of(small_shop[0], share=0.1).test
    assert truth_of(split) == later - past
    assert rows_of(split.past) == sorted(row for row in log if row[2] < cut)


def test_a_last_day_larger_than_the_share_leaves_a_validation_slice():
    log = log_of(*((f"c{n}", f"p{(n + day) % 20}", day) for day in range(4) for n in range(20)))
    slices = slices_of(log)
    assert (slices.test.future.event_count, slices.validation.future.event_count) == (20, 20)


def test_the_customer_split_holds_back_each_customers_newest_moments():
    log = log_of(
        *(("long", product, day) for day, product in enumerate("abcdefgh")),
        *(("basket", product, day) for day, product in [(20, "g"), (21, "a"), (21, "b"), (21, "c")]),
        *(("once", product, 30) for product in "gh"),
    )
    (split,) = slices_of(log, split="customer", share=0.25).test
    assert truth_of(split) == {("long", "g"), ("long", "h"), ("basket", "a"), ("basket", "b"), ("basket", "c")}


def test_the_random_split_takes_its_share_from_every_period_and_keeps_repeats_together(small_shop):
    test = slices_of(small_shop[0], split="random", share=0.2).test
    held, kept = rows_of(test.dataset.where(test.held)), rows_of(test.past)
    assert test.future.event_count / 15_000 == pytest.approx(0.2, abs=0.005)
    assert not {row[:2] for row in held} & {row[:2] for row in kept}
    middle = np.median([time for *_, time in held + kept])
    assert np.mean([time < middle for *_, time in held]) == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("split", SPLITS)
def test_a_split_ignores_the_order_of_the_file(small_shop, split):
    logs = (small_shop[0], small_shop[0].sample(fraction=1, shuffle=True, seed=1))
    first, second = (truth_of(*slices_of(log, split=split).test) for log in logs)
    assert first == second != set()


@pytest.mark.parametrize("split", SPLITS)
def test_no_pair_is_in_two_of_training_validation_and_test(small_shop, split):
    slices = slices_of(small_shop[0], split=split, share=0.1)
    parts = [{row[:2] for row in rows_of(slices.validation.past)}, truth_of(*slices.validation), truth_of(*slices.test)]
    assert all(parts)
    assert len(set.union(*parts)) == sum(map(len, parts))


def test_events_without_times_are_split_at_random(small_shop):
    log = small_shop[0].drop("timestamp")
    assert truth_of(*slices_of(log).test) == truth_of(*slices_of(log, split="random").test) != set()


@pytest.mark.parametrize("holdout", [{"split": "customer"}, {"replay": 3}])
def test_what_needs_times_says_so(small_shop, holdout):
    with pytest.raises(InvalidInput, match="timestamp"):
        list(slices_of(small_shop[0].drop("timestamp"), **holdout).test)


def test_guests_and_returned_purchases_are_not_truth():
    log = [
        *log_of(("ann", "a", 0), ("bob", "b", 0), ("bob", "c", 0), ("ann", "b", 5), ("ann", "c", 5)),
        {**log_of(("ann", "c", 6))[0], "type": "return"},
        *({**row, "visitor_id": "v"} for row in log_of((None, "a", 0), (None, "b", 5))),
    ]
    assert truth_of(*slices_of(log, share=0.49).test) == {("ann", "b")}


def test_a_replay_foresees_a_product_that_a_single_cut_never_knew():
    early = [(name, "old", day) for name in ("ann", "bob") for day in range(4)]
    log = log_of(*early, ("ann", "news", 10), ("bob", "news", 11))
    assert list(slices_of(log, share=0.2).test) == []
    (step,) = slices_of(log, share=0.2, replay=2).test
    assert truth_of(step) == {("bob", "news")}


def test_each_step_of_a_replay_knows_all_that_came_before_it_and_nothing_else(small_shop):
    test = slices_of(small_shop[0], share=0.2, replay=4).test
    log, steps = rows_of(test.dataset), list(test)
    sizes = [len(step.past.histories.events) for step in steps]
    assert sizes == pytest.approx([12_000, 12_750, 13_500, 14_250], abs=15)
    for step, size in zip(steps, [*sizes[1:], len(log)], strict=True):
        assert rows_of(step.past) == [row for row in log if row[2] <= step.past.now]
        window = sorted(log, key=lambda row: row[2])[len(step.past.histories.events) : size]
        assert truth_of(step) <= {row[:2] for row in window}


def test_a_sample_keeps_its_customers_whole_truth(small_shop):
    everyone, sample = (truth_of(*slices_of(small_shop[0], sample=limit).test) for limit in (10_000, 25))
    chosen = {customer for customer, _ in sample}
    assert len(chosen) == 25
    assert sample == {pair for pair in everyone if pair[0] in chosen}


def test_buying_what_was_only_viewed_is_foreseeable_and_viewing_it_again_is_not():
    steps = [("a", "view"), ("b", "view"), ("c", "purchase"), ("d", "view")] + [("d", "view")] * 3
    steps += [("a", "purchase"), ("b", "view"), ("c", "purchase")]
    log = [
        {"customer_id": "1", "product_id": product, "type": kind, "timestamp": 1_700_000_000 + moment}
        for moment, (product, kind) in enumerate(steps)
    ]
    (split,) = slices_of(log, share=0.3).test
    assert truth_of(split) == {("1", "a")}


def test_a_few_timed_events_leave_an_untimed_log_split_at_random(small_shop):
    log = small_shop[0].with_columns(timestamp=pl.when(pl.int_range(pl.len()) % 7_000 == 0).then("timestamp"))
    assert slices_of(log).test.future.event_count / 15_000 == pytest.approx(0.05, abs=0.005)
