import os
from pathlib import Path

import pytest
from hypothesis import settings

from benchmarks.shops import shop
from endcap.cli.private_redis import private_redis, program
from endcap.store import live
from endcap.store.store import Store
from tests.support import dataset_of, filled

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

os.environ["PATH"] += os.pathsep + str(Path(__file__).parents[1] / ".tools/bin")
for name in [name for name in os.environ if name.startswith("ENDCAP_")]:
    del os.environ[name]


@pytest.fixture(autouse=True)
def _away_from_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def small_shop():
    return shop(customers=600, products=400, events=15_000)


@pytest.fixture(scope="session")
def dataset(small_shop):
    return dataset_of(*small_shop)


@pytest.fixture
def store(tmp_path):
    return Store(str(tmp_path / "store"))


@pytest.fixture
def shop_store(store, small_shop):
    return filled(store, *small_shop)


@pytest.fixture
def redis_server(tmp_path):
    """The URL and the process of a real Redis."""
    with private_redis(program(), tmp_path / "redis") as running:
        yield running


@pytest.fixture
def redis(redis_server):
    with live.connect(redis_server[0]) as client:
        yield client
