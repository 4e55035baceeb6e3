"""Executors that are processes of their own, and can be lost."""

from contextlib import suppress

import psutil
import pytest

from endcap.errors import NotReady
from endcap.progress import silent
from endcap.spark import properties
from endcap.spark.engine import Spark
from endcap.spark.session import session
from endcap.spark.settings import SparkSettings
from endcap.store.published import Published
from endcap.training.job import Job, Run
from endcap.training.recipe import Recipe
from tests.models.support import same_model
from tests.spark.cases import InBlocks

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(900)]


def local_cluster(store, seconds, **conf):
    chosen = properties.of("local-cluster[2,1,1024]", SparkSettings(conf=conf), properties.Address())
    return session(chosen, store.work, seconds)


def executors():
    found = []
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            found += [child] * any(word.endswith("CoarseGrainedExecutorBackend") for word in child.cmdline())
    return found


def test_killed_executors_do_not_change_the_model(shop_store, monkeypatch):
    """Past the first checkpoints they lose everything, so it is made again from those and from the lake."""
    monkeypatch.setattr("endcap.spark.blocks._LONGEST_LINEAGE", 12)

    def made(name, engine, progress=silent):
        job = Job.new(shop_store, Recipe(model=name, settings={"iterations": 5}, tune=False), "main")
        return Published(shop_store, Run(shop_store, job, progress, engine).fit())

    def kill(activity, done):
        if (activity, done) == ("fitting", 0.8):
            killed.append(victims := executors()[: 2 - len(killed)])
            for victim in victims:
                victim.kill()

    killed = []
    with local_cluster(shop_store, 600) as cluster:
        for name in ("als", "bpr"):
            ours, undisturbed = made(name, Spark(cluster, 1_000_000), kill), made(name, InBlocks(2))
            assert same_model(ours.trained, undisturbed.trained)
            assert all(ours.bucket(number) == undisturbed.bucket(number) for number in range(2))
        assert len(cluster.scratch.names()) > 4
    assert list(map(len, killed)) == [2, 1]


def test_a_job_that_gets_no_executor_says_so(shop_store):
    too_large = local_cluster(shop_store, 3, **{"spark.executor.cores": 8})
    with pytest.raises(NotReady, match="no Spark executor started in 3 s"), too_large:
        pass
