"""Every model, through three real shards."""

import numpy as np
import polars as pl
import pytest
from grpc import StatusCode

from endcap.models import ALGORITHMS
from endcap.runtime import channels
from endcap.store.published import Published
from endcap.store.store import Store
from endcap.v1.shard_pb2 import SearchRequest
from endcap.v1.shard_pb2_grpc import ShardServiceStub
from tests.models.support import VARIANTS, furnished_shop
from tests.services.running import exported, ids, status
from tests.support import endcap, filled, publish, until

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def served_store(tmp_path_factory):
    """Each model under its own name."""
    store = filled(Store(str(tmp_path_factory.mktemp("store"))), *furnished_shop())
    for name in ALGORITHMS:
        publish(store, alias=name, model=name, **VARIANTS[name][1])
    return store


@pytest.mark.parametrize("name", ALGORITHMS)
def test_the_shards_give_the_lists_and_scores_of_export(client, served_store, name):
    customers = pl.Series(["a stranger", *(f"c{number}" for number in range(60))])
    table = pl.concat(Published(served_store, served_store.promoted(name)).recommendations(customers, 10))
    for customer in customers:
        served = [(each.product_id, each.score, each.reason) for each in client.recommend(customer, 10, name).products]
        assert served == table.filter(customer_id=customer).select("product_id", "score", "reason").rows()


@pytest.mark.parametrize("name", ["hybrid", "bpr", "taxonomy", "knn", "content"])
def test_a_new_customers_first_purchase_shapes_their_next_list(client, served_store, name):
    customer = f"new to {name}"
    client.track(customer, "p3")
    response = client.recommend(customer, alias=name)
    assert not response.fallback
    assert sum(int(product[1:]) % 10 == 3 for product in ids(response)) >= 6  # the same aisle
    # The purchase goes on to move what trends, so the router is asked again each time.
    until(lambda: exported(served_store, [customer], alias=name)[customer] == ids(client.recommend(customer, 10, name)))


@pytest.mark.parametrize(("name", "key", "value"), [("trending", "category", "Floor 2"), ("context", "region", "r1")])
def test_a_requests_context_reaches_the_shards(deployment, client, served_store, name, key, value):
    served = ids(client.recommend(alias=name, context={key: value}))
    assert served != ids(client.recommend(alias=name))
    for place in (["--data", served_store.url], ["--server", deployment.members["router"].address]):
        answer = endcap("recommend", "--alias", name, "--context", f"{key}={value}", "--json", *place).json
        assert [each["product_id"] for each in answer["products"]] == served


def test_a_shard_skips_columns_that_it_lacks_and_refuses_a_query_that_does_not_fit(deployment, served_store):
    def search(columns, weights):
        query = {"columns": np.array(columns, np.int32).tobytes(), "values": np.ones(weights, np.float32).tobytes()}
        request = SearchRequest(
            version=served_store.promoted("knn").version,
            n=3,
            queries={"sources": ["knn"], "lengths": [len(columns)], **query},
        )
        return next(ShardServiceStub(channel).Search(iter([request])))

    with channels.channel(deployment.members["shard-0"].address) as channel:
        assert search([-1, 5, 400], 3) == search([5], 1) != search([], 0)
        with status(StatusCode.INVALID_ARGUMENT, "as many columns and values"):
            search([1, 2], 1)
