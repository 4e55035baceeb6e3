"""One closed deployment: two shops and a broken one, with keys and mutual TLS."""

import os
from contextlib import ExitStack, contextmanager

import polars as pl
import pytest

from endcap.runtime import keys
from endcap.store.location import Location
from endcap.store.store import Store
from tests.access import certificates
from tests.access.closed import Closed
from tests.services.running import running
from tests.support import filled, publish

TENANTS = {
    name: {"retraining": {f"{name}-nightly": {"schedule": "0 3 * * *", "model": "popular", "tune": False}}} | own
    for name, own in {"shoes": {}, "books": {"trials": 2, "rate_limits": {"write": 0.001}}}.items()
}


@contextmanager
def standard_error_to(path):
    """For the processes that are started meanwhile."""
    before = os.dup(2)
    with path.open("ab") as file:
        os.dup2(file.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(before, 2)
        os.close(before)


@pytest.fixture(scope="package")
def closed(tmp_path_factory, small_shop):
    folder = tmp_path_factory.mktemp("closed")
    stores = {name: Store(str(folder / "store"), name) for name in TENANTS}
    for name, store in stores.items():  # the same customers, so that a mix-up shows in the products
        renamed = (table.with_columns(product_id=f"{name}-" + pl.col("product_id")) for table in small_shop)
        publish(filled(store, *renamed), factors=8)
    Location(str(folder / "store/broken/promotions/main")).write("0000000001.json", b"damaged")
    made = {(name, role): keys.create(folder / "keys", name, role)[1] for name in TENANTS for role in keys.ROLES}
    keys.create(folder / "keys", "shoes", keys.INTERNAL, "first")
    certificates.issue(certificates.authority(folder / "authority"), folder / "tls")
    settings = {
        "tenants": TENANTS | {"broken": {}},
        "keys_dir": str(folder / "keys"),
        "tls_dir": str(folder / "tls"),
        "tls_name": certificates.NAME,
        "require_client_certificate": True,
        "check_seconds": 2,
        "log_level": "info",
    }
    with ExitStack() as stack:
        with standard_error_to(folder / "log"):
            deployment = stack.enter_context(running(stores["shoes"], shards=1, **settings))
        yield Closed(deployment, stores, made, folder)
