"""The trainer's Spark drivers, from the chart's template and under its RBAC. The tests play the kubelet by hand."""

import json
import sys

import pytest

from endcap import Recipe
from endcap.cli.deployment import Member
from endcap.cli.private_redis import private_redis, program
from endcap.cli.processes import Process, stop
from endcap.client import Client
from endcap.errors import InvalidInput
from endcap.runtime.jobs import Jobs
from endcap.runtime.settings import Settings
from endcap.store.store import Store
from endcap.training.job import Job, Run
from endcap.v1 import trainer_pb2 as pb
from tests.cluster.release import Release
from tests.servers import free_ports
from tests.services.running import kill
from tests.support import filled, until

pytestmark = pytest.mark.cluster
START_SECONDS = 6


class Bench:
    def __init__(self, release, store, redis_url):
        self.release, self.store, self.cluster = release, store, release.cluster
        self.jobs, self.path = Jobs(Settings(redis_url=redis_url)), f"/api/v1/namespaces/{release.namespace}/pods"
        (template := release.folder / "driver.yaml").write_text(release.file("spark", "driver.yaml"))
        port, nobody = free_ports(2)
        environment = {
            "KUBECONFIG": str(self.cluster.kubeconfig(release.namespace, "endcap-trainer")),
            "ENDCAP_DATA": store.url,
            "ENDCAP_REDIS_URL": redis_url,
            "ENDCAP_PARAM_SERVER": f"127.0.0.1:{nobody}",
            "ENDCAP_REDELIVERY_SECONDS": "1",
            "ENDCAP_SPARK": json.dumps({"driver_template": str(template), "start_seconds": START_SECONDS}),
        }
        process = Process([sys.executable, "-m", "endcap", "serve", "trainer", f"--port={port}"], environment)
        self.trainer = Member(process, f"127.0.0.1:{port}", 0, Settings())

    def submit(self, **size):
        with Client(self.trainer.address) as client:
            return client.submit(Recipe(model="popular", no_tune=True), spark=pb.SparkSize(**size))

    def driver(self, job):
        return until(lambda: self.release.all("pods").get(f"endcap-{job}"))

    def report(self, job, phase, **state):
        self.driver(job)
        status = {"name": "main", "image": "endcap", "imageID": "", "ready": False, "restartCount": 0, "state": state}
        body = {"status": {"phase": phase, "containerStatuses": [status] if state else []}}
        self.cluster.call("PATCH", f"{self.path}/endcap-{job}/status", body)

    def ended(self, job):
        """Once its pods have gone too."""
        with Client(self.trainer.address) as client:
            last = list(client.watch(job))[-1]
        until(lambda: not self.cluster.pods(self.release.namespace, f"endcap/job={job}"))
        return last

    def described(self, job):
        return Job.model_validate_json(self.driver(job)["spec"]["containers"][0]["args"][0])


@pytest.fixture(scope="module")
def bench(cluster, tmp_path_factory, small_shop):
    folder, release = tmp_path_factory.mktemp("drivers"), Release(cluster, "dev", {"spark": {"enabled": True}})
    release.install()
    with private_redis(program(), folder / "redis") as (url, _):
        bench = Bench(release, filled(Store(str(folder / "store")), *small_shop), url)
        try:
            until(bench.trainer.ready, 120)
            yield bench
        finally:
            stop([bench.trainer.process])


@pytest.mark.parametrize("end", [kill, lambda process: stop([process])], ids=["killed", "stopped"])
def test_the_next_trainer_finds_the_driver_and_publishes_its_version(bench, end):
    job = bench.submit(executors=7, executor_memory_mb=2_048)
    bench.report(job, "Running")
    first, described = bench.driver(job)["metadata"]["uid"], bench.described(job)
    assert (described.spark.executors, described.spark.executor_cores, described.spark.executor_memory_mb) == (
        7,
        2,
        2_048,
    )
    end(bench.trainer.process)
    Run(bench.store, described).judge()
    bench.trainer.process.start()
    until(bench.trainer.ready, 120)
    assert bench.driver(job)["metadata"]["uid"] == first
    bench.report(job, "Succeeded")
    assert bench.ended(job).result.version == job == bench.store.promoted("main").version


def test_a_driver_that_never_starts_fails_the_job_with_the_kubelets_reason(bench):
    job = bench.submit()
    bench.report(job, "Pending", waiting={"reason": "ImagePullBackOff", "message": "no such tag"})
    expected = f"did not start in {START_SECONDS} s; the driver's pod: ImagePullBackOff: no such tag"
    assert expected in bench.ended(job).error


def test_a_driver_that_never_ends_fails_the_job_at_its_deadline_and_takes_its_executors_along(bench):
    job = bench.submit(deadline_seconds=5)
    bench.report(job, "Running")
    assert bench.driver(job)["spec"]["activeDeadlineSeconds"] <= 6
    executor = bench.release.spark_pod("executor")
    executor["metadata"]["labels"]["endcap/job"] = job
    bench.cluster.call("POST", bench.path, executor)
    bench.jobs.update(job, pb.JOB_STATE_RUNNING, {"activity": "fitting"})
    assert (
        bench.ended(job).error == "it passed its deadline of 5 s while fitting; an executor's pod: no node has taken it"
    )
    assert bench.store.versions.find(job) is None


def test_a_driver_that_runs_out_of_memory_says_so(bench):
    job = bench.submit()
    bench.report(job, "Failed", terminated={"reason": "OOMKilled", "exitCode": 137})
    assert "OOMKilled with exit code 137" in bench.ended(job).error


def test_a_cancelled_job_loses_its_driver(bench):
    bench.report(job := bench.submit(), "Running")
    with Client(bench.trainer.address) as client:
        client.cancel(job)
    assert bench.ended(job).state == pb.JOB_STATE_CANCELLED


def test_a_deleted_driver_is_started_again_but_not_for_ever(bench):
    job = bench.submit()
    for _ in range(3):
        bench.driver(job)
        bench.cluster.call("DELETE", f"{bench.path}/endcap-{job}")
    assert "deleted 3 times" in bench.ended(job).error


def test_a_refusal_is_passed_on_at_once(bench):
    accounts = f"/api/v1/namespaces/{bench.release.namespace}/serviceaccounts"
    bench.cluster.call("DELETE", f"{accounts}/endcap-spark-driver")
    try:
        assert 'serviceaccount "endcap-spark-driver" not found' in bench.ended(bench.submit()).error
    finally:
        bench.release.install()


def test_a_size_beyond_the_limits_is_refused(bench):
    with pytest.raises(InvalidInput, match="executor_memory_mb"):
        bench.submit(executor_memory_mb=100)
