import json
from datetime import UTC, datetime

import polars as pl
import pytest
from grpc import StatusCode

from endcap import Event, Product
from endcap.errors import InvalidInput
from endcap.runtime import channels
from endcap.v1 import ingest_pb2 as pb
from endcap.v1.ingest_pb2_grpc import IngestServiceStub
from tests.services.running import status
from tests.support import endcap, events, until

pytestmark = pytest.mark.slow


@pytest.fixture
def ingest(deployment):
    with channels.channel(deployment.members["ingest"].address) as channel:
        yield IngestServiceStub(channel)


@pytest.fixture
def drained(client, served_store):
    def rows(customer):
        until(lambda: client.status().undrained_events == 0)
        return served_store.lake.events().filter(customer_id=customer).collect()

    return rows


def test_every_field_reaches_the_lake_as_it_was_sent(client, drained):
    fields = {
        "customer_id": "-9007199254740993",
        "product_id": ' "007"\n\u2028é ',
        "visitor_id": "null",
        "order_id": "NA",
        "timestamp": datetime(2024, 2, 29, 12, 0, 1, 250_000, UTC),
        "type": "wish",
        "quantity": 0.25,
        "price": 19.99,
        "event_id": "e-1",
        "attribution_token": "token",
    }
    client.write_events([Event(**fields, context={"device": "phone"})])
    (row,) = drained(fields["customer_id"]).to_dicts()
    assert {name: row[name] for name in fields} == fields
    assert json.loads(row["context"]) == {"device": "phone"}


def test_a_retry_counts_once_and_a_second_purchase_twice(client, drained):
    batch = [Event(customer_id="retrier", product_id="p1"), Event(customer_id="retrier", product_id="p1")]
    assert [client.write_events(batch), client.write_events(batch)] == [2, 0]
    assert len(drained("retrier")) == 2


def test_a_stream_acknowledges_each_batch(ingest, drained):
    batches = [[Event(customer_id="streamer", product_id="p1", event_id=f"s{i}") for i in range(n)] for n in (2, 5, 5)]
    acknowledged = ingest.StreamEvents(pb.StreamEventsRequest(events=batch) for batch in batches)
    assert [(each.accepted, each.repeated) for each in acknowledged] == [(2, 0), (3, 2), (0, 5)]
    assert len(drained("streamer")) == 5


def test_an_import_of_an_order_supersedes_its_live_events(client, served_store, drained):
    client.track("buyer", "p1", order_id="order-1", quantity=1)
    assert drained("buyer")["quantity"].to_list() == [1]
    line = {"customer_id": "buyer", "product_id": "p1", "order_id": "order-1", "quantity": 3}
    served_store.lake.import_events(events(line))
    assert drained("buyer")["quantity"].to_list() == [3]


@pytest.mark.parametrize(
    ("fields", "naming"),
    [
        ({"product_id": ""}, "product_id"),
        ({"customer_id": ""}, "customer_id"),
        ({"product_id": "x" * 257}, "product_id"),
        ({"quantity": float("inf")}, "quantity"),
        ({"timestamp": {"seconds": 1_700_000_000_000}}, "timestamp"),
    ],
)
def test_one_invalid_event_refuses_the_whole_batch(ingest, drained, fields, naming):
    good = {"customer_id": "refused", "product_id": "p1"}
    with status(StatusCode.INVALID_ARGUMENT, "events[1]", naming):
        ingest.WriteEvents(pb.WriteEventsRequest(events=[Event(**good), Event(**good | fields)]))
    assert drained("refused").is_empty()


@pytest.mark.parametrize("size", [0, 10_001])
def test_a_batch_has_a_stated_size(ingest, size):
    batch = [Event(customer_id="many", product_id="p1")] * size
    with status(StatusCode.INVALID_ARGUMENT, "10,000"):
        list(ingest.StreamEvents(iter([pb.StreamEventsRequest(events=batch)])))


def test_an_oversized_request_is_refused(client):
    with pytest.raises(InvalidInput, match="32 MiB"):
        client.write_products([Product(product_id="big", description="x" * 40 * 2**20)])


def test_products_are_updated_field_by_field(client, ingest, served_store):
    assert client.write_products([Product(product_id="new", title="Mug", price=4, tags={"values": ["a", "b"]})]) == 1
    updates = [Product(product_id="new", price=0, available=False), Product(product_id="new", price=0)]
    acknowledged = ingest.StreamProducts(pb.StreamProductsRequest(products=[update]) for update in updates)
    assert [each.changed for each in acknowledged] == [1, 0]
    row = served_store.lake.products().filter(pl.col("product_id") == "new").collect()
    assert row.select("title", "price", "available", "tags").row(0) == ("Mug", 0, False, ["a", "b"])


def test_track_from_the_command_line(deployment, drained):
    server = deployment.members["ingest"].address
    sent = endcap(
        "track", "--customer", "typed", "--product", "p9", "--type", "view", "--server", server, "--json"
    ).json
    assert drained("typed").select("product_id", "type", "event_id").rows() == [("p9", "view", sent["event_id"])]
