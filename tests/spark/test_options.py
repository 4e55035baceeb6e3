import sys

import pytest

from endcap.errors import InvalidInput
from endcap.spark import properties
from endcap.spark.properties import Address
from endcap.spark.settings import SparkSettings
from tests.support import endcap

TEMPLATE = "metadata: {namespace: shop}\nspec: {containers: [{image: endcap-spark}]}"


@pytest.mark.parametrize(
    ("words", "naming"),
    [
        (["train", "--spark=lcoal"], "--spark takes local[N]"),
        (["train", "--spark=k8s"], "--server"),
        (["train", "--executors=3"], "add --spark"),
        (["train", "--spark=local", "--executor-memory-mb=4"], "executor_memory_mb"),
        (["train", "--spark=local", "--deadline-seconds=4"], "--server"),
        (["train", "--spark=k8s://https://127.0.0.1:1"], "spark.executor_template"),
        (["train", "--spark=local", "--model=nothing"], "no model called"),
    ],
)
def test_a_mistake_is_named_before_spark_starts(shop_store, words, naming):
    outcome = endcap(*words, "--data", shop_store.url)
    assert (outcome.code, naming in outcome.err) == (2, True), outcome.err


def test_without_the_extra_only_spark_is_missing(shop_store, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyspark", None)
    words = ["train", "--model=popular", "--data", shop_store.url]
    assert 'pip install ".[spark]"' in endcap(*words, "--spark=local").err
    assert endcap(*words).code == 0


def test_a_driver_beyond_loopback_authenticates_unless_told_not_to():
    def of(master, **address):
        chosen = properties.of(master, SparkSettings(), Address("0.0.0.0", **address))
        return chosen["spark.driver.bindAddress"], chosen.get("spark.authenticate")

    assert of("local[2]") == ("127.0.0.1", None)
    assert of("spark://master:7077", advertised="driver") == ("0.0.0.0", "true")
    assert of("spark://master:7077", advertised="driver", allow_unauthenticated=True) == ("0.0.0.0", None)
    with pytest.raises(InvalidInput, match="advertised_host"):
        of("spark://master:7077")


def test_an_executors_pod_has_the_memory_that_was_asked_for(tmp_path):
    (tmp_path / "pod.yaml").write_text(TEMPLATE)
    settings = SparkSettings(executor_template="pod.yaml").sized(executors=5, executor_memory_mb=3_000)
    chosen = properties.of("k8s://https://127.0.0.1:1", settings, Address())
    assert (
        sum(int(chosen[f"spark.executor.{part}"].removesuffix("m")) for part in ("memory", "memoryOverhead")) == 3_000
    )
    assert (chosen["spark.executor.instances"], chosen["spark.kubernetes.namespace"]) == ("5", "shop")
