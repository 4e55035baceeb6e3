import signal

import pytest
from grpc import StatusCode

from endcap.errors import Corrupt, InvalidInput, NotFound
from endcap.runtime import channels, transfer
from endcap.store import live as redis_live
from endcap.training.job import Job, Run
from endcap.training.recipe import Recipe
from endcap.v1 import parameters_pb2 as pb
from endcap.v1.parameters_pb2_grpc import ParameterServiceStub
from tests.services.running import exported, failed_or_degraded, ids, live, load, status
from tests.support import contents, endcap, publish, until

pytestmark = pytest.mark.slow
CUSTOMERS = [f"c{number}" for number in range(40)]


def test_publishing_and_rolling_back_under_load_fail_no_request_and_mix_no_versions(client, served_store):
    versions = [served_store.promoted("main").version]
    with load(client, CUSTOMERS) as outcomes:
        for factors in (8, 40, 16):
            versions.append(publish(served_store, factors=factors))
            until(lambda: getattr(outcomes[-1][1], "model_version", None) == versions[-1])
        assert client.roll_back() == versions[-2]
        until(lambda: getattr(outcomes[-1][1], "model_version", None) == versions[-2])
    assert not failed_or_degraded(outcomes)
    expected = {version: exported(served_store, CUSTOMERS, version=version) for version in versions}
    assert {response.model_version for _, response in outcomes} == set(versions)
    assert all(ids(response) == expected[response.model_version][customer] for customer, response in outcomes)


def test_a_version_goes_live_only_when_every_shard_has_it(deployment, client, served_store):
    before, frozen = client.recommend().model_version, deployment.members["shard-1"].process.child
    frozen.send_signal(signal.SIGSTOP)
    try:
        version = publish(served_store, factors=12)
        until(lambda: [version in shard.versions for shard in client.status().shards] == [True, True])
        assert until(lambda: client.recommend("c1")).model_version == before
    finally:
        frozen.send_signal(signal.SIGCONT)
    live(client, version)


def test_a_model_larger_than_a_message_is_downloaded_whole(deployment, client, served_store, tmp_path):
    version = publish(served_store, alias="wide", factors=1024, iterations=1)
    stored = served_store.versions.location.folder / version
    expected = {
        path.relative_to(stored): data for path, data in contents(stored).items() if path.name != "verdict.json"
    }
    assert max(map(len, expected.values())) > transfer.CHUNK_BYTES
    server = deployment.members["param-server"].address
    assert client.download(tmp_path / "a", alias="wide") == version
    assert endcap("models", "download", version, "--out", tmp_path / "b", "--server", server).code == 0
    for folder in (tmp_path / "a", tmp_path / "b"):
        assert {path.relative_to(folder): data for path, data in contents(folder).items()} == expected
    with pytest.raises(InvalidInput, match="not empty"):
        client.download(tmp_path / "a")
    with pytest.raises(NotFound):
        client.download(tmp_path / "c", version="../promotions")
    assert not (tmp_path / "c").exists()


def test_a_damaged_version_is_refused_and_the_one_before_keeps_serving(client, served_store):
    before, job = client.recommend().model_version, Job.new(served_store, Recipe(model="als", tune=False), "main")
    Run(served_store, job).fit()
    path = served_store.versions.location.folder / job.id / "shapes/als/factors/vectors.npy"
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(Corrupt, match="vectors"):
        client.promote(job.id)
    served_store.promotions.change("main", lambda before: before.to(job.id))  # as if it was damaged afterwards
    live(client, publish(served_store, alias="later", model="popular"), "later")
    response = client.recommend("c1")
    assert (response.model_version, response.degraded) == (before, False)


def test_old_versions_are_deleted_from_the_store_the_shards_and_redis(deployment, client, served_store):
    versions = [publish(served_store, model="popular") for _ in range(6)]
    live(client, versions[-1])
    in_use = set(client.status().aliases.values())
    spared = {version for stack in served_store.promotions.aliases().values() for version in stack[:2]}
    until(lambda: {each.version for each in client.versions()} == {*versions[1:], *spared})
    until(lambda: all(set(shard.versions) == in_use for shard in client.status().shards))
    with redis_live.connect(deployment.redis_url) as redis:
        until(lambda: {key.decode().split(":")[-1] for key in redis.keys("default:*:customers:*")} == in_use)


def test_invalid_requests_get_the_right_status(deployment):
    with channels.channel(deployment.members["param-server"].address) as channel:
        server = ParameterServiceStub(channel)
        with status(StatusCode.NOT_FOUND, "nothing"):
            server.Promote(pb.PromoteRequest(version="nothing"))
        with status(StatusCode.FAILED_PRECONDITION, "no earlier version"):
            server.Rollback(pb.RollbackRequest(alias="never"))
        with status(StatusCode.INVALID_ARGUMENT, "index"):
            list(server.Download(pb.DownloadRequest(slice=pb.Slice(index=2, count=2))))
        with status(StatusCode.INVALID_ARGUMENT, "node"):
            server.Heartbeat(pb.HeartbeatRequest())
