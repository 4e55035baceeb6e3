import numpy as np
import polars as pl
import pytest
from grpc import StatusCode

from endcap import Client
from endcap.errors import InvalidInput, NotFound
from endcap.runtime import channels
from endcap.store.published import Published
from endcap.v1.recommender_pb2 import RecommendRequest
from endcap.v1.recommender_pb2_grpc import RecommenderServiceStub
from endcap.v1.shard_pb2 import GetVectorsRequest, SearchRequest
from endcap.v1.shard_pb2_grpc import ShardServiceStub
from tests.services.running import exported, ids, live, running, status
from tests.support import endcap, events, publish, until

pytestmark = pytest.mark.slow


def test_one_shard_three_shards_and_export_give_the_same_lists(client, served_store, shop_store):
    publish(shop_store, factors=24)
    expected = exported(served_store)
    assert len(expected) > 500
    with running(shop_store, shards=1) as single, single.client() as one_shard:
        for customer, products in expected.items():
            assert ids(client.recommend(customer)) == ids(one_shard.recommend(customer)) == products


def test_each_product_is_in_exactly_one_shard(deployment, served_store):
    manifest = served_store.promoted("main")
    everything = GetVectorsRequest(version=manifest.version, products=np.arange(400, dtype=np.int32).tobytes())
    vectors, held = Published(served_store, manifest).model.shapes["als"].vectors, []
    for index in range(3):
        with channels.channel(deployment.members[f"shard-{index}"].address) as channel:
            (answer,) = ShardServiceStub(channel).GetVectors(iter([everything]))
        products = np.frombuffer(answer.products, np.int32)
        assert 80 < len(products) < 190
        assert answer.vectors["als"] == vectors[products].tobytes()
        held += products.tolist()
    assert sorted(held) == list(range(400))


def test_a_list_has_everything_but_what_the_customer_bought(client, small_shop):
    log, catalogue = small_shop
    bought = set(log.filter(customer_id="c1")["product_id"])
    assert bought
    assert sorted(ids(client.recommend("c1", n=1000))) == sorted(set(catalogue["product_id"]) - bought)


@pytest.mark.parametrize("customer", ["stranger", "", "{0}:*\n'é"])
def test_someone_unknown_gets_best_sellers_labelled_as_such(client, small_shop, customer):
    counts = small_shop[0].group_by("product_id").agg(buyers=pl.col("customer_id").n_unique())
    response = client.recommend(customer)
    assert ids(response) == counts.sort("buyers", "product_id", descending=[True, False])["product_id"][:10].to_list()
    assert {product.reason for product in response.products} == {"best seller"}
    assert (response.fallback, response.degraded) == (True, False)
    assert not client.recommend("c1").fallback


def test_the_next_request_reflects_a_purchase_and_its_return(client):
    before = ids(client.recommend("c2"))
    client.track("c2", before[0])
    assert before[0] not in ids(client.recommend("c2", n=1000))
    client.track("c2", before[0], "return")
    assert ids(client.recommend("c2")) == before


def test_a_new_customer_is_folded_in_as_export_folds_them_in(client, served_store):
    known = served_store.lake.counts().events
    for product in ("p3", "p13", "p23"):
        client.track("newcomer", product)
    response = client.recommend("newcomer")
    assert not response.fallback
    assert sum(int(product[1:]) % 10 == 3 for product in ids(response)) >= 7  # the aisle that they shop in
    until(lambda: served_store.lake.counts().events >= known + 3 and not client.status().undrained_events)
    assert ids(response) == ids(client.recommend("newcomer")) == exported(served_store, ["newcomer"])["newcomer"]


def test_an_import_beside_the_services_takes_effect(client, served_store):
    first = ids(client.recommend("c4"))[0]
    served_store.lake.import_events(events({"customer_id": "c4", "product_id": first}))
    until(lambda: first not in ids(client.recommend("c4")))
    assert ids(client.recommend("c4")) == exported(served_store, ["c4"])["c4"]


def test_undoing_an_import_takes_back_only_its_own_events(client, served_store):
    first, second, third = ids(client.recommend("c9"))[:3]
    client.track("c9", first)
    served_store.lake.import_events(events({"customer_id": "c9", "product_id": second}))
    served_store.lake.import_events(events({"customer_id": "c9", "product_id": third}), "mistake")
    until(lambda: third not in ids(client.recommend("c9", n=1000)))
    served_store.lake.undo("mistake")
    until(lambda: third in ids(client.recommend("c9", n=1000)))
    assert not {first, second} & set(ids(client.recommend("c9", n=1000)))


def test_several_aliases_are_live_at_once(client, served_store):
    version = publish(served_store, alias="plain", model="popular")
    live(client, version, "plain")
    assert client.recommend("c5", alias="plain").model_version == version
    assert client.recommend("c5").model_version == served_store.promoted("main").version != version
    with pytest.raises(NotFound, match="main, plain"):
        client.recommend("c5", alias="other")


def test_the_command_line_gives_the_same_answer_from_the_server_and_from_the_store(deployment, served_store):
    served = endcap("recommend", "--customer", "c6", "--server", deployment.members["router"].address, "--json").json
    stored = endcap("recommend", "--customer", "c6", "--data", served_store.url, "--json").json
    assert served.pop("attribution_token") != stored.pop("attribution_token")
    assert served == stored
    assert set(served["products"][0]) == {"product_id", "score", "reason"}


@pytest.mark.parametrize(
    "fields",
    [
        {"n": 0},
        {"n": -1},
        {"n": 1001},
        {"customer_id": "x" * 257},
        {"alias": "../a"},
        {"context": {"a": "x" * 100_000}},
        {"visitor_id": "x" * 257},
        {"product_ids": ["p1"] * 1001},
        {"product_ids": [], "placement": "similar"},
        {"page_token": "nonsense"},
        {"filter": {"brands": ["a"] * 1001}},
    ],
)
def test_an_invalid_request_names_its_field(deployment, fields):
    with channels.channel(deployment.members["router"].address) as channel:
        with status(StatusCode.INVALID_ARGUMENT, next(iter(fields))):
            RecommenderServiceStub(channel).Recommend(RecommendRequest(**fields))
        assert len(RecommenderServiceStub(channel).Recommend(RecommendRequest()).products) == 10


def test_a_shard_refuses_arrays_that_do_not_fit(deployment, served_store):
    version = served_store.promoted("main").version
    with channels.channel(deployment.members["shard-0"].address) as channel:
        shard = ShardServiceStub(channel)
        usual = {"sources": ["als"], "vectors": {"als": bytes(128)}}
        wrong = {"vectors": {"als": bytes(8)}, "sources": ["other"], "lengths": [0]}
        arrays = {"excluded": b"abc", "only": b"\xff" * 4, "wanted": bytes(8), "criteria": b"[1"}
        for name, value in (wrong | arrays).items():
            fields = {"queries": usual | {name: value}} if name in wrong else {"queries": usual, name: value}
            with status(StatusCode.INVALID_ARGUMENT, name):
                next(shard.Search(iter([SearchRequest(version=version, n=1, **fields)])))
        with status(StatusCode.NOT_FOUND):
            next(shard.Search(iter([SearchRequest(version="other", n=1)])))


def test_calling_the_wrong_service_says_so(deployment):
    with Client(deployment.members["ingest"].address) as wrong, pytest.raises(InvalidInput, match="not the router"):
        wrong.recommend("c1")
