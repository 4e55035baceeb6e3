import pytest

from endcap.errors import Unavailable
from endcap.v1.model_pb2 import Shard
from endcap.v1.parameters_pb2 import HeartbeatRequest
from endcap_param_server.fleet import SILENCE_SECONDS, Fleet


class Scene:
    def __init__(self, target):
        self.now = 0.0
        self.fleet = Fleet(drain_seconds=2, clock=lambda: self.now)
        self.promote(target)

    def settle(self):
        self.fleet.hear(HeartbeatRequest(node="first", leaving=True))
        self.now += SILENCE_SECONDS

    def promote(self, version, prepared=True):
        self.fleet.aim({"main": version})
        self.fleet.prepared = {version} if prepared else set()

    def shard(self, name, index, count, *versions, **flags):
        self.now += 0.001
        shard = Shard(index=index, count=count, address=name, versions=versions)
        return self.fleet.hear(HeartbeatRequest(node=name, shard=shard, **flags))

    def router(self, **serving):
        return self.fleet.hear(HeartbeatRequest(node="router", serving=serving))


@pytest.fixture
def scene():
    """Two shards that serve v1."""
    scene = Scene("v1")
    scene.settle()
    assert scene.shard("a", 0, 2, "v1").live == {"main": ""}
    assert scene.shard("b", 1, 2, "v1").live == {"main": "v1"}
    return scene


def addresses(plan):
    return [list(replicas.addresses) for replicas in plan.slices]


def test_the_flip_waits_for_every_replica_and_for_the_customers(scene):
    scene.shard("a2", 0, 2, "v1")
    scene.promote("v2")
    scene.shard("a", 0, 2, "v1", "v2")
    assert scene.shard("b", 1, 2, "v1", "v2").live == {"main": "v1"}
    scene.promote("v2", prepared=False)
    assert scene.shard("a2", 0, 2, "v1", "v2").live == {"main": "v1"}
    scene.promote("v2")
    assert scene.router(main="v1").live == {"main": "v2"}


def test_the_old_version_is_held_until_no_router_can_be_using_it(scene):
    scene.promote("v2")
    for serving, seconds, wanted in (("v1", 60, ["v1", "v2"]), ("v2", 2, ["v1", "v2"]), ("v2", 60, ["v2"])):
        scene.shard("a", 0, 2, "v1", "v2")
        scene.shard("b", 1, 2, "v1", "v2")
        scene.now += seconds
        assert scene.router(main=serving).wanted == wanted


def test_only_shards_that_are_present_and_loaded_get_requests(scene):
    assert addresses(scene.shard("a2", 0, 2)) == [["a"], ["b"]]
    assert addresses(scene.shard("a2", 0, 2, "v1")) == [["a", "a2"], ["b"]]
    assert addresses(scene.shard("a", 0, 2, "v1", leaving=True)) == [["a2"], ["b"]]
    scene.now += SILENCE_SECONDS
    assert addresses(scene.shard("a2", 0, 2, "v1")) == [["a2"], []]
    assert scene.fleet.missing() == 1


def test_a_new_set_of_shards_takes_over_once_it_is_whole(scene):
    scene.shard("x", 0, 3, "v1")
    assert addresses(scene.shard("y", 1, 3, "v1")) == [["a"], ["b"]]
    assert addresses(scene.shard("z", 2, 3, "v1")) == [["x"], ["y"], ["z"]]


def test_a_retiring_set_serves_until_the_new_one_is_whole(scene):
    scene.shard("x", 0, 3, "v1")
    scene.shard("y", 1, 3, "v1")
    scene.shard("z", 2, 3)
    plan = scene.shard("a", 0, 2, "v1", retiring=True)
    assert (plan.relieved, addresses(plan)) == (False, [["a"], ["b"]])
    scene.shard("z", 2, 3, "v1")
    scene.shard("late", 1, 2, "v1")  # the newest shard, of a set that is not staying
    plan = scene.shard("a", 0, 2, "v1", retiring=True)
    assert (plan.relieved, addresses(plan)) == (True, [["x"], ["y"], ["z"]])


def test_retiring_replicas_do_not_relieve_each_other(scene):
    scene.shard("a2", 0, 2, "v1")
    assert scene.shard("a", 0, 2, "v1", retiring=True).relieved
    assert not scene.shard("a2", 0, 2, "v1", retiring=True).relieved
    scene.shard("a3", 0, 2, "v1")
    assert addresses(scene.shard("a2", 0, 2, "v1", retiring=True)) == [["a3"], ["b"]]


def test_a_shard_that_nobody_uses_is_relieved_at_once_but_not_by_a_parameter_server_that_has_just_started(scene):
    assert scene.shard("x", 0, 3, "v1", retiring=True).relieved
    assert not Scene("v1").shard("x", 0, 3, "v1", retiring=True).relieved


def test_after_a_restart_nobody_is_told_to_drop_what_is_being_served():
    scene = Scene("v2")
    scene.now += 60  # before the first report gets through
    assert "v1" in scene.shard("a", 0, 2, "v1").wanted
    with pytest.raises(Unavailable):
        scene.router(main="v1")
    scene.shard("b", 1, 2, "v1")
    plan = scene.router(main="v1")
    assert (plan.live, addresses(plan)) == ({"main": "v1"}, [["a"], ["b"]])


def test_a_live_version_that_can_no_longer_be_loaded_does_not_block_the_next():
    scene = Scene("v2")
    scene.settle()
    scene.router(main="v1")
    scene.shard("a", 0, 2, "v2")
    assert scene.shard("b", 1, 2, "v2").live == {"main": "v2"}


def test_aliases_whose_live_versions_are_all_gone_flip_together():
    scene = Scene("v2")
    scene.fleet.aim({"main": "v2", "other": "w2"})
    scene.fleet.prepared = {"v2", "w2"}
    scene.settle()
    scene.router(main="v1", other="w1")
    assert scene.shard("a", 0, 1, "v2", "w2").live == {"main": "v2", "other": "w2"}


def test_after_a_restart_with_a_shard_down_the_others_still_get_requests():
    scene = Scene("v1")
    scene.settle()
    scene.shard("a", 0, 2, "v1")
    assert addresses(scene.router(main="v1")) == [["a"], []]


def test_a_restarted_shard_replaces_the_one_that_had_its_address(scene):
    plan = scene.fleet.hear(HeartbeatRequest(node="a-again", shard=Shard(index=0, count=2, address="a")))
    assert (addresses(plan), len(scene.fleet.shards())) == ([[], ["b"]], 2)
