"""Every step of training gives over several blocks what it gives over one. No Java is needed for that."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from endcap import defaults, models
from endcap.compute.blocks import Here
from endcap.compute.routes import Routes
from endcap.compute.tally import Tally
from endcap.data.events import as_events
from endcap.data.holdout import Holdout, Slices
from endcap.data.prefilter import Prefilter
from endcap.evaluation import scoring
from endcap.store.published import Published
from endcap.store.store import Store
from endcap.training.engine import HERE
from endcap.training.job import Job, Run
from endcap.training.recipe import Recipe
from tests.models.support import VARIANTS
from tests.spark.cases import EXACT, InBlocks, assert_agree, awkward, fitted
from tests.support import events, filled


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    return awkward(Store(str(tmp_path_factory.mktemp("store"))))


@pytest.fixture(scope="module")
def whole(lake):
    return HERE.dataset(lake, lake.lake.snapshot(), defaults.WEIGHTS)


@pytest.fixture(scope="module")
def cut(lake):
    return InBlocks(3).dataset(lake, lake.lake.snapshot(), defaults.WEIGHTS)


def scored(dataset, name, settings, **holdout):
    held = Slices(lambda: dataset, Holdout(**holdout)).test
    return scoring.score(lambda _, past: models.fit(name, settings, past), held, 10)


@given(st.lists(st.lists(st.integers(0, 50)), min_size=1).filter(any), st.floats(0, 1))
def test_tallies_add_up_to_numpys_quantiles(parts, share):
    tally = Here(parts).total(lambda part: Tally.of(np.array(part, np.int64)))
    assert tally.quantile(share) == pytest.approx(np.quantile(np.concatenate(parts), share))


def test_a_block_is_sent_only_the_vectors_that_it_names():
    ways = Routes.of(Here([np.array([7, 1, 7]), np.array([], int), np.array([9, 0])]), np.array([0, 2, 2, 10]))
    held = Here(np.split(np.arange(10) * 10, [2, 2]))
    assert [part.tolist() for part in ways.fetch(held).collect()] == [[10, 70], [], [0, 90]]


def test_the_blocks_hold_the_same_histories(whole, cut, lake):
    assert len(lake.lake.events().collect()) < len(lake.lake.rows().collect())
    assert (cut.event_count, cut.total(len), cut.now) == (whole.event_count, len(whole.histories), whole.now)
    for block in cut.blocks.collect():
        ours = block.histories.take(np.arange(len(block.customers)))
        assert np.array_equal(ours.events, whole.histories.take(whole.customers.find(block.customers.names)).events)


def test_the_slices_of_a_snapshot_leave_out_what_came_later_and_the_forgotten(shop_store, small_shop):
    snapshot = shop_store.lake.snapshot()
    shop_store.lake.add_live_events(events({"customer_id": "late", "product_id": "p1"}))
    shop_store.lake.forgotten.add("customer_id", ["c1"])
    theirs = len(small_shop[0].filter(customer_id="c1"))
    assert InBlocks(4).dataset(shop_store, snapshot, defaults.WEIGHTS).event_count == 15_000 - theirs < 15_000


@pytest.mark.parametrize("variant", EXACT)
def test_a_model_is_the_same_to_rounding(whole, cut, variant):
    assert_agree(fitted(*VARIANTS[variant], cut), fitted(*VARIANTS[variant], whole), whole)


def test_the_hybrid_has_the_same_sources_and_traits(whole, cut):
    ours, theirs = (fitted(*VARIANTS["hybrid"], dataset) for dataset in (cut, whole))
    assert_agree(ours, theirs, whole)
    np.testing.assert_allclose(ours.head.ranker.traits.table, theirs.head.ranker.traits.table, atol=1e-4)
    np.testing.assert_allclose(ours.head.ranker.blend.weights, theirs.head.ranker.blend.weights, atol=0.05)


@pytest.mark.parametrize(("name", "room"), [("bpr", 2**28), ("taxonomy", 2**28), ("bpr", 30_000)])
def test_bpr_is_as_good_even_if_negatives_come_in_stripes(whole, cut, monkeypatch, name, room):
    monkeypatch.setattr("endcap.models.epochs.ROOM", room)
    ours, theirs = (scored(dataset, name, {}, share=0.2).values("ndcg").mean() for dataset in (cut, whole))
    assert ours == pytest.approx(theirs, rel=0.08)


@pytest.mark.parametrize("holdout", [{"sample": 100}, {"split": "random"}, {"split": "customer"}, {"replay": 3}])
def test_the_same_customers_are_scored_alike(whole, cut, holdout):
    ours, theirs = (scored(dataset, "popular", {}, **holdout) for dataset in (cut, whole))
    assert all(getattr(ours, name).equals(getattr(theirs, name)) for name in ("turns", "pairs", "lists"))


def test_the_prefilter_counts_over_all_blocks(whole, cut):
    prefilter = Prefilter(min_customers=30, since="2023-03-01T00:00:00")
    assert prefilter(cut).event_count == prefilter(whole).event_count < 0.8 * whole.event_count


def test_the_buckets_give_the_same_lists(lake, monkeypatch):
    monkeypatch.setattr("endcap.store.buckets._EVENTS_PER_BUCKET", 3_000)
    runs = (Run(lake, Job.new(lake, Recipe(model="als", tune=False), "main"), engine=e) for e in (InBlocks(3), HERE))
    ids = pl.Series([f"c{number}" for number in range(900)])
    ours, theirs = (pl.concat(Published(lake, run.fit()).recommendations(ids, 5)).sort(pl.nth(0, 1)) for run in runs)
    np.testing.assert_allclose(ours["score"], theirs["score"], atol=1e-3)


@pytest.mark.parametrize("variant", VARIANTS)
def test_most_blocks_may_be_empty(store, small_shop, variant):
    log = small_shop[0].filter(pl.col("customer_id").is_in(["c1", "c2"])).with_columns(context=pl.lit('{"a": "b"}'))
    filled(store, log, small_shop[1].head(3))
    name, settings = VARIANTS[variant]
    job = Job.new(store, Recipe(model=name, settings=settings, tune=False), "main")
    assert Run(store, job, engine=InBlocks(5)).publish() == "published"


def test_a_job_outlasts_the_files_that_it_began_with(store, small_shop):
    """Executors read the lake again when one of them is lost, as one machine does for the orders."""
    for part in small_shop[0].iter_slices(750):
        store.lake.import_events(as_events(part))
    old = list(Path(store.url).glob("*/lake/events/*.parquet"))

    def compact(activity, _):
        while activity == "fitting" and old:
            store.lake.compact()
            old.pop().unlink()

    job = Job.new(store, Recipe(model="knn", settings={"basket": "order"}, tune=False), "main")
    assert (Run(store, job, compact).fit().events, old) == (store.lake.counts().events, [])
