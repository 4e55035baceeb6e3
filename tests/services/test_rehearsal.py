import subprocess
import sys

import polars as pl
import pytest

from endcap.data.products import as_products
from tests.support import events, publish

# In a process of its own, where no kernel is loaded yet.
SCRIPT = """
import gc, sys
from endcap.ranking.placements import KINDS
from endcap.runtime.offline import Offline
from endcap.runtime.settings import Settings
from endcap.store.published import Published
from endcap.store.store import Store
from endcap_model_server.rehearsal import rehearse
from endcap_model_server.shard import Slice

def loaded():
    kernels = [each for each in gc.get_objects() if type(each).__name__ == "CPUDispatcher"]
    return {(each.__name__, kind) for each in kernels for kind in each.signatures}

store = Store(sys.argv[1])
published = Published(store, store.promoted("main"))
rehearse(published.trained.head)
Slice.of(published.model)
list(published.customers(None))  # what only a reader of the store does
before = loaded()
rules = {"max_per_category": 1, "boost": [{"brands": ["Brand 1"], "by": 2}], "pin": {1: "p7"}}
router = Offline(store, Settings(placements={"ruled": rules}).placements)
for n in (1, 10):
    router.page(*KINDS, "ruled", customer_id="c1", product_ids="p1", filter={"max_price": 30}, n=n)
router.rerank(["p1", "p2"], customer_id="c1")
router.explain("p2", customer_id="c1")
print(sorted(map(str, loaded() - before)))
"""


@pytest.mark.parametrize(("model", "settings"), [("als", {}), ("hybrid", {"blend": "fixed"})])
def test_no_request_waits_for_a_kernel(shop_store, model, settings):
    publish(shop_store, model=model, **settings)
    shop_store.lake.update_products(as_products(pl.DataFrame({"product_id": ["new"], "title": ["Product of aisle1"]})))
    shop_store.lake.import_events(events({"customer_id": "c1", "product_id": "new", "timestamp": "2024-01-01"}))
    assert subprocess.check_output([sys.executable, "-c", SCRIPT, shop_store.url], text=True) == "[]\n"
