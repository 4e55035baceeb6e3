"""Real Spark, through the commands that a user runs."""

from contextlib import nullcontext

import numpy as np
import polars as pl
import pytest

from endcap import defaults, models
from endcap.errors import EndcapError, Unavailable
from endcap.spark import properties
from endcap.spark.engine import Spark
from endcap.spark.session import explaining, session
from endcap.spark.settings import SparkSettings
from endcap.store.location import Location
from endcap.store.store import Store
from endcap.training.engine import HERE
from tests.models.support import VARIANTS, same_model
from tests.spark.cases import InBlocks, assert_agree, awkward, fitted
from tests.support import endcap

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    return awkward(Store(str(tmp_path_factory.mktemp("store"))))


@pytest.fixture(scope="module")
def cluster(lake):
    with session(properties.of("local[2]", SparkSettings(), properties.Address()), lake.work, 120) as cluster:
        yield cluster
    assert not any(name.startswith("spark-") for name in lake.work.names())


@pytest.fixture(scope="module")
def spread(cluster, lake):
    return dataset_on(Spark(cluster, 1_000_000), lake)


@pytest.fixture
def command(cluster, lake, monkeypatch):
    """Run a command, whose `--spark` gets the session that is already open."""
    monkeypatch.setattr("endcap.spark.session.session", lambda *_: nullcontext(cluster))
    return lambda *words: endcap(*words, "--data", lake.url, "--json").json


def dataset_on(engine, store):
    return engine.dataset(store, store.lake.snapshot(), defaults.WEIGHTS)


def test_train_and_export_give_the_lists_of_one_machine(command):
    lists = {}
    for alias, where in {"there": ["--spark=local[2]"], "here": []}.items():
        command("train", "--model=als", "--set=iterations=2", "--no-tune", f"--alias={alias}", *where)
        command("export", f"--alias={alias}", f"--out={alias}.parquet", *where)
        lists[alias] = pl.read_parquet(f"{alias}.parquet").sort("customer_id", "rank")
    assert lists["there"]["customer_id"].equals(lists["here"]["customer_id"])
    np.testing.assert_allclose(lists["there"]["score"], lists["here"]["score"], atol=1e-3)
    assert (lists["there"]["product_id"] == lists["here"]["product_id"]).mean() > 0.99


@pytest.mark.cluster
def test_evaluate_gives_the_scores_of_one_machine_and_a_report(command, tmp_path):
    words = ["evaluate", "--model=knn", "--no-tune", "--sample=200"]
    ours, theirs = command(*words, "--spark=local[2]", "--report=report.html"), command(*words)
    assert ours["knn"]["scores"] == pytest.approx(theirs["knn"]["scores"], rel=1e-3)
    assert "knn" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(("name", "settings"), [("knn", {"basket": "order"}), ("taxonomy", {"iterations": 2})])
def test_spark_gives_exactly_what_its_blocks_give_in_one_process(spread, lake, name, settings):
    assert same_model(*(models.fit(name, settings, each) for each in (spread, dataset_on(InBlocks(2), lake))))


@pytest.mark.cluster
@pytest.mark.timeout(900)
def test_the_hybrid_too(spread, lake):
    assert same_model(*(fitted(*VARIANTS["hybrid"], each) for each in (spread, dataset_on(InBlocks(2), lake))))


@pytest.mark.cluster
@pytest.mark.timeout(900)
def test_a_hundred_iterations_end(spread, lake, cluster):
    whole, settings = dataset_on(HERE, lake), {"iterations": 100, "factors": 16}
    assert_agree(models.fit("als", settings, spread), models.fit("als", settings, whole), whole)
    assert len(cluster.context._jsc.getPersistentRDDs()) < 20


def test_a_long_lineage_is_cut_and_a_changed_checkpoint_is_refused(cluster, monkeypatch):
    monkeypatch.setattr("endcap.spark.blocks._LONGEST_LINEAGE", 2)
    numbers = cluster.spread([1, 2])
    for _ in range(3):
        numbers = numbers.map(lambda number: 2 * number).keep()
    for name in cluster.scratch.names():
        cluster.scratch.write(name, b"something else")
    with pytest.raises(EndcapError, match=r"checkpoint .* is missing or damaged"), explaining():
        numbers.collect()


def test_many_blocks_are_reduced_in_their_order(cluster, monkeypatch):
    monkeypatch.setattr("endcap.spark.blocks._FAN_IN", 2)
    assert cluster.spread("abcde").total(str.upper) == "ABCDE"


def test_a_failure_on_an_executor_is_one_line(cluster):
    with pytest.raises(Unavailable, match=r"^cannot use the store at /dev/null/x: .*$"), explaining():
        cluster.spread([0]).map(lambda _: Location("/dev/null/x").write("name", b"")).collect()
    with pytest.raises(EndcapError, match=r"^Spark failed: ZeroDivisionError: .*zero$"), explaining():
        cluster.spread([0]).map(lambda number: 1 / number).collect()
