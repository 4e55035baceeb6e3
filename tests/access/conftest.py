"""One closed deployment: two shops and a broken one, with keys and mutual TLS."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl
import pytest

from endcap.cli.deployment import Deployment
from endcap.runtime import keys
from endcap.store.store import Store
from tests.access import certificates
from tests.services.running import running
from tests.support import filled, publish

TENANTS = {"shoes": {}, "books": {"trials": 2, "rate_limits": {"write": 0.001}}}


@dataclass
class Closed:
    deployment: Deployment
    stores: dict[str, Store]
    keys: dict[tuple[str, str], str]
    folder: Path

    def client(self, tenant, role="admin", **options):
        return self.deployment.client(**{"key": self.keys[tenant, role], **self.tls, **options})

    @property
    def tls(self):
        return {"tls_dir": self.folder / "tls", "tls_name": certificates.NAME}

    def log(self):
        return (self.folder / "log").read_text()


@pytest.fixture(scope="package")
def closed(tmp_path_factory, small_shop):
    folder = tmp_path_factory.mktemp("closed")
    stores = {name: Store(str(folder / "store"), name) for name in TENANTS}
    for name, store in stores.items():  # the same customers, so that a mix-up shows in the products
        renamed = (table.with_columns(product_id=f"{name}-" + pl.col("product_id")) for table in small_shop)
        publish(filled(store, *renamed), factors=8)
    made = {(name, role): keys.create(folder / "keys", name, role)[1] for name in TENANTS for role in keys.ROLES}
    keys.create(folder / "keys", "shoes", keys.INTERNAL, "first")
    certificates.issue(certificates.authority(folder / "authority"), folder / "tls")
    settings = {
        "tenants": TENANTS,
        "keys_dir": str(folder / "keys"),
        "tls_dir": str(folder / "tls"),
        "tls_name": certificates.NAME,
        "require_client_certificate": True,
        "log_level": "info",
    }
    with running(stores["shoes"], shards=1, **settings) as deployment:
        yield Closed(deployment, stores, made, folder)
