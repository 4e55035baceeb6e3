"""Executors that are processes of their own, and can be lost."""

import os
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from endcap.store.published import Published
from endcap.training.job import Job, Run
from endcap.training.recipe import Recipe
from tests.models.support import same_model
from tests.spark.cases import InBlocks
from tests.support import until

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(900)]


def train(store, master, *options, **environment):
    command = [sys.executable, "-m", "endcap", "train", f"--data={store.url}", "--no-tune", f"--spark={master}"]
    return psutil.Popen([*command, *options], env=os.environ | environment, stderr=subprocess.PIPE, text=True)


def executors(driver):
    found = []
    for child in driver.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            found += [child] * any(word.endswith("CoarseGrainedExecutorBackend") for word in child.cmdline())
    return found


@pytest.mark.parametrize(("name", "iterations"), [("als", 20), ("bpr", 24)])
def test_a_killed_executor_does_not_change_the_model(shop_store, tmp_path, name, iterations):
    options = [f"--model={name}", f"--set=iterations={iterations}"]
    driver = train(shop_store, "local-cluster[2,1,1024]", *options, SPARK_WORKER_DIR=str(tmp_path))
    try:
        # Past the first checkpoints, so that what is lost is rebuilt from those, and from the lake.
        until(lambda: len(shop_store.work.names()) > 4 or driver.poll() is not None, 600)
        victim, _ = executors(driver)
        victim.kill()
        assert not shop_store.versions.all()
        _, said = driver.communicate()
    finally:
        driver.terminate() if driver.poll() is None else None
    assert driver.returncode == 0, said
    job = Job.new(shop_store, Recipe(model=name, settings={"iterations": iterations}, tune=False), "main")
    ours = Published(shop_store, shop_store.promoted("main"))
    undisturbed = Published(shop_store, Run(shop_store, job, engine=InBlocks(2)).fit())
    assert same_model(ours.model, undisturbed.model)
    assert [ours.bucket(number) == undisturbed.bucket(number) for number in range(2)] == [True, True]


def test_a_job_that_gets_no_executor_says_so(shop_store):
    too_large = {"ENDCAP_SPARK": '{"start_seconds": 3, "conf": {"spark.executor.cores": 8}}'}
    driver = train(shop_store, "local-cluster[1,1,1024]", "--model=popular", **too_large)
    assert "error: no Spark executor started in 3 s" in driver.communicate()[1]
    assert driver.returncode == 1
