"""The trainer and the evaluator, through Celery."""

import sys

import pytest

from endcap import Event
from endcap import Recipe as Request
from endcap.cli.processes import Process, stop
from endcap.errors import InvalidInput, NotFound
from endcap.runtime.jobs import Jobs
from endcap.runtime.settings import Settings
from endcap.store import live
from endcap.training.job import Job
from endcap.training.recipe import Recipe
from endcap.v1 import trainer_pb2 as pb
from endcap_trainer.beat import TICK
from tests.services.running import kill, running
from tests.support import endcap, publish, until

pytestmark = pytest.mark.slow
QUICK = Request(model="popular", no_tune=True)
SMALL = Request(model="als", settings={"factors": 16})
LONG = Request(model="als", settings={"iterations": 400, "factors": 128}, no_tune=True)
ENDLESS = Request(model="als", settings={"iterations": 10_000, "factors": 512}, no_tune=True)


@pytest.fixture(scope="module")
def deployment(served_store):
    retraining = {"often": {"after_events": 2, "model": "popular", "tune": False}}
    with running(served_store, shards=1, redelivery_seconds=1, check_seconds=0.2, retraining=retraining) as deployment:
        yield deployment


@pytest.fixture
def second_trainer(deployment):
    trainer = deployment.members["trainer"].process
    second = Process([sys.executable, "-m", "endcap", "serve", "trainer", "--port=0"], trainer.environment)
    with live.connect(deployment.redis_url) as redis:
        until(lambda: sum(client["cmd"] == "brpop" for client in redis.client_list()) == 3)
    yield
    stop([second])


def ended(client, job_id):
    return list(client.watch(job_id))[-1]


def await_fitting(client, job_id):
    assert any(job.activity == "fitting" for job in client.watch(job_id))


def test_a_job_tunes_evaluates_and_goes_live(client):
    job = ended(client, client.submit(SMALL))
    assert job.state == pb.JOB_STATE_SUCCEEDED
    assert job.result.settings["factors"] == 16
    assert job.result.evaluation.scores.ndcg > 1.5 * job.result.evaluation.best_sellers.ndcg
    assert client.recommend("c1").model_version == job.job_id
    assert client.evaluate(SMALL) == job.result.evaluation


def test_train_from_the_command_line_goes_through_the_trainer(deployment, client):
    server = deployment.members["trainer"].address
    trained = endcap("train", "--server", server, "--model", "als", "--no-tune", "--set", "factors=8", "--json").json
    assert (trained["settings"]["factors"], trained["events"]) == (8, 15_000)
    assert client.recommend("c1").model_version == trained["model_version"]


def test_a_cancelled_job_publishes_nothing_and_frees_the_worker(client, served_store):
    started, queued = (client.submit(ENDLESS) for _ in range(2))
    await_fitting(client, started)
    assert [client.cancel(job).state for job in (queued, started)] == [pb.JOB_STATE_CANCELLED] * 2
    after = client.submit(QUICK, "after")
    assert ended(client, after).state == client.cancel(after).state == pb.JOB_STATE_SUCCEEDED
    assert not served_store.versions.find(started)
    assert not served_store.versions.find(queued)
    until(lambda: [run.outcome for run in client.runs(limit=2)] == ["cancelled"] * 2)


def test_a_step_that_is_delivered_again_takes_effect_once(deployment, client, served_store):
    jobs = Jobs(Settings(redis_url=deployment.redis_url))
    job = Job.new(served_store, Recipe(model="popular", tune=False), "twice")
    jobs.submit(job)
    jobs.enqueue(job, "fit")
    assert ended(client, job.id).state == pb.JOB_STATE_SUCCEEDED
    later = publish(served_store, "twice", "popular")
    jobs.enqueue(job, "publish")
    ended(client, client.submit(QUICK, "after"))  # by then the queue is empty
    assert served_store.promotions.versions("twice") == [later, job.id]


def test_a_stopped_trainer_hands_its_step_back(deployment, client):
    job, trainer = client.submit(LONG), deployment.members["trainer"]
    await_fitting(client, job)
    trainer.process.child.terminate()
    assert trainer.process.child.wait() == 0
    trainer.process.start()
    until(trainer.ready)
    with deployment.client() as fresh:
        assert ended(fresh, job).state == pb.JOB_STATE_SUCCEEDED


def test_the_step_of_a_killed_trainer_is_delivered_again(deployment, client, served_store):
    job, trainer = client.submit(LONG, "killed"), deployment.members["trainer"]
    await_fitting(client, job)
    kill(trainer.process)
    trainer.process.start()
    until(trainer.ready)
    with deployment.client() as fresh:
        assert ended(fresh, job).state == pb.JOB_STATE_SUCCEEDED
    assert served_store.promotions.versions("killed") == [job]


def test_a_step_that_outlasts_the_visibility_timeout_runs_once_and_other_jobs_wait(deployment, client, second_trainer):
    jobs, long = Jobs(Settings(redis_url=deployment.redis_url)), client.submit(ENDLESS, "long")
    await_fitting(client, long)
    waiting = client.submit(QUICK, "waiting")
    with live.connect(deployment.redis_url) as redis, redis.monitor() as monitor:
        commands = (entry["command"] for entry in monitor.listen())
        for _ in range(2):  # the other trainer was handed it, and then again
            assert any(command.startswith("SET") and f"{long}:fit taken" in command for command in commands)
    assert (jobs.count(long, "unfinished", 0), jobs.get(waiting).state) == (1, pb.JOB_STATE_QUEUED)
    client.cancel(long)
    assert ended(client, waiting).state == pb.JOB_STATE_SUCCEEDED


def test_an_idle_worker_takes_the_next_job_after_redis_restarts(deployment, client):
    kill(deployment.redis)
    deployment.redis.start()
    until(lambda: client.status().HasField("undrained_events"))
    assert ended(client, client.submit(QUICK, "after")).state == pb.JOB_STATE_SUCCEEDED


def test_a_failed_job_says_why(deployment, client, served_store):
    job = Job.new(served_store, Recipe(model="als", tune=False), "main")
    Jobs(Settings(redis_url=deployment.redis_url)).submit(job.model_copy(update={"recipe": Recipe(model="retired")}))
    failed = ended(client, job.id)
    assert failed.state == pb.JOB_STATE_FAILED
    assert "no model called 'retired'" in failed.error
    assert (client.runs()[0].outcome, client.runs()[0].error) == ("failed", failed.error)


def test_a_run_that_the_queue_has_lost_does_not_stay_running(client, served_store):
    served_store.runs.record(Job.new(served_store, Recipe(model="als"), "main").report("running"))
    until(lambda: "lost" in client.runs()[0].error)


def test_bad_requests_are_refused_at_once(client):
    for call in (client.submit, client.evaluate):
        with pytest.raises(InvalidInput, match="no model called"):
            call(Request(model="magic"))
        with pytest.raises(InvalidInput, match="factor is unknown"):
            call(Request(model="als", settings={"factor": 3}))
    with pytest.raises(InvalidInput, match="alias"):
        client.submit(alias="../up")
    for call in (client.cancel, lambda job: ended(client, job)):
        with pytest.raises(NotFound):
            call("unknown")


def test_evaluate_from_the_command_line_agrees_with_the_store(deployment, served_store):
    command = ("evaluate", "--model", "als", "--no-tune", "--min-customers", 20, "--since", "2023-03-01", "--json")
    remote = ("--server", deployment.members["evaluator"].address)
    served, local = (endcap(*command, *where).json["als"] for where in (remote, ("--data", served_store.url)))
    assert served["scores"] == {name: local["scores"][name] for name in served["scores"]}
    assert "--replay needs the store" in endcap(*command, *remote, "--replay", 3).err


def test_new_events_start_one_run_however_many_ticks_there_are(deployment, client):
    def runs():
        return [(run.cause, run.outcome) for run in client.runs("often")]

    until(lambda: runs() == [("schedule", "published")])
    client.write_events(Event(customer_id="new", product_id=product) for product in ("p1", "p2"))
    until(lambda: runs()[0] == ("events", "published"))
    jobs = Jobs(Settings(redis_url=deployment.redis_url))
    for _ in range(5):
        jobs.celery.send_task(TICK, queue="trainer")
    ended(client, client.submit(QUICK, "after"))  # by then they have been taken
    assert len(runs()) == 2
    assert client.recommend("new", alias="often").model_version == client.runs("often")[0].job_id
