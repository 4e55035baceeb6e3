import pytest

from endcap.store.store import Store
from tests.services.running import running
from tests.support import filled, publish


@pytest.fixture(scope="module")
def served_store(tmp_path_factory, small_shop):
    """The small shop with a published model, shared by the tests of one file."""
    store = filled(Store(str(tmp_path_factory.mktemp("store"))), *small_shop)
    publish(store, factors=24)
    return store


@pytest.fixture(scope="module")
def deployment(served_store):
    """Every service, with three shards."""
    with running(served_store, shards=3) as deployment:
        yield deployment


@pytest.fixture
def client(deployment):
    with deployment.client() as client:
        yield client
