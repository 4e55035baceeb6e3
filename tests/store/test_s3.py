import gzip
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from deltalake import DeltaTable

from endcap.store import table
from endcap.store.location import Location
from endcap.store.store import Store
from tests import servers, traces
from tests.support import endcap, events, publish

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", autouse=True)
def _s3():
    with servers.s3("shop") as variables, pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in variables.items():
            patch.setenv(name, value)
        yield


def test_a_store_on_s3_exports_the_same_lists_as_one_on_disk(small_shop):
    log, catalogue = small_shop
    bucket = Location("s3://shop")
    bucket.write("in/orders/early.csv.gz", gzip.compress(log[:9_000].write_csv().encode()))
    bucket.write("in/orders/all.csv", log.write_csv().encode())
    bucket.write("in/orders-elsewhere.csv", b"not,orders")
    bucket.write("in/products 1.csv", catalogue.write_csv().encode())
    for data, out in (("s3://shop/my store", "s3.csv"), ("local", "local.csv")):
        summary = endcap("import", "events", "s3://shop/in/orders", "--data", data, "--json").json
        assert (summary["read"], summary["added"]) == (len(log) + 9_000, len(log))
        assert endcap("import", "products", "s3://shop/in/prod*.csv", "--data", data, "--json").json["added"] == 400
        trained = endcap("train", "--model", "als", "--no-tune", "--set", "factors=8", "--data", data)
        assert trained.code == 0, trained.err
        assert (
            endcap("export", "--out", out, "--data", data, "--json").json["customers"] == log["customer_id"].n_unique()
        )
    assert Path("s3.csv").read_text() == Path("local.csv").read_text()
    assert "there is no CSV" in endcap("import", "events", "s3://shop/in/nothing.csv").err


def test_concurrent_writers_compaction_and_undo_work_on_s3(monkeypatch):
    def write(number):
        batch = events(*({"order_id": str(n), "product_id": "p"} for n in (number, number + 1)))
        return Store("s3://shop/busy").lake.import_events(batch, f"import-{number}")

    with ThreadPoolExecutor(4) as pool:
        added = list(pool.map(write, range(4)))
    assert sum(added) == 5
    monkeypatch.setattr(table, "SMALL_FILES", 2)
    lake = Store("s3://shop/busy").lake
    lake.compact()
    assert len(DeltaTable("s3://shop/busy/default/lake/events").file_uris()) == 1
    assert lake.undo("import-0") == added[0] > 0
    assert lake.counts().events == 5 - added[0]


def test_forgetting_leaves_no_object_with_the_id():
    def traced():
        copy, place = Location(tempfile.mkdtemp(dir=".")), Location(store.url)
        for name in place.names():
            copy.write(name, place.read(name))
        return traces.in_files(copy.folder, "zoe@example.org")

    store = Store("s3://shop/private")
    store.lake.import_events(events(*({"customer_id": name, "product_id": "p"} for name in ("al", "zoe@example.org"))))
    publish(store, model="popular")
    assert len(traced()) == 2
    assert endcap("forget", "--customer", "zoe@example.org", "--data", store.url, "--json").json["events"] == 1
    assert (traced(), store.lake.counts().events) == (set(), 1)
