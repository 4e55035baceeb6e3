import pytest

from endcap.errors import InvalidInput
from endcap.runtime.broker import Broker
from endcap.runtime.settings import Settings
from endcap.store.redis_url import RedisUrl


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("redis://cache", ("server", [("cache", 6379)], "", 0, False)),
        ("rediss://[::1]:7000/2", ("server", [("::1", 7000)], "", 2, True)),
        ("unix:///run/my%20redis.sock", ("socket", [], "/run/my redis.sock", 0, False)),
        ("rediss+sentinel://a, b:1/shop/4", ("sentinel", [("a", 26379), ("b", 1)], "shop", 4, True)),
        ("redis+cluster://a,b/", ("cluster", [("a", 6379), ("b", 6379)], "", 0, False)),
    ],
)
def test_each_form_is_read(url, expected):
    read = RedisUrl.parse(url)
    assert (read.kind, read.hosts, read.name, read.db, read.encrypted) == expected


def test_a_password_comes_from_the_url_a_file_or_a_variable(tmp_path, monkeypatch):
    (tmp_path / "secret").write_bytes(b"a@/b\r\n")
    monkeypatch.setenv("SECRET", "a@/b")
    for url in ("redis://me:a@%2Fb@h", "redis://me@h?password_file=secret", "redis://me@h?password_env=SECRET"):
        assert RedisUrl.parse(url).access() == {"username": "me", "password": "a@/b"}
        assert "a@/b" not in repr(RedisUrl.parse(url))


@pytest.mark.parametrize(
    ("url", "naming"),
    [
        ("localhost:6379", "looks like"),
        ("redis://:hush/hush@h", "percent-encode"),
        ("redis://:hush@a,b", "redis://HOST"),
        ("redis+sentinel://:hush@a", "/NAME"),
        ("redis+cluster://a/1", "cluster://HOST"),
        ("redis://h?pasword=hush", "only options"),
        ("redis://h?ca_file=ca.crt", "rediss"),
        ("rediss://h?ca_file=missing", "ca_file"),
        ("redis://h?password_file=missing", "password_file"),
        ("redis://h?password_env=hush", "password_env"),
    ],
)
def test_a_wrong_url_is_explained_without_its_password(url, naming):
    with pytest.raises(InvalidInput, match=naming) as caught:
        RedisUrl.parse(Settings(redis_url=url).redis_url).access()
    assert "hush" not in str(caught.value)


def test_where_a_replica_may_take_over_it_must_have_the_event():
    urls = ("redis://h", "redis+sentinel://h/shop", "redis+cluster://h")
    assert [Settings(redis_url=url).redis_replicas for url in urls] == [0, 1, 1]
    assert Settings(redis_url=urls[2], redis_replicas=0).redis_replicas == 0


def test_the_job_queue_needs_its_own_redis_beside_a_cluster():
    with pytest.raises(InvalidInput, match="set broker_url"):
        Broker.at(Settings(redis_url="redis+cluster://h").broker)
