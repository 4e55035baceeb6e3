"""Helpers for tests that run the real services."""

import threading
from contextlib import contextmanager

import grpc
import polars as pl
import pytest

from endcap.cli.deployment import deployed
from endcap.runtime.settings import Settings
from endcap.store.published import Published
from tests.support import until


@contextmanager
def running(store, shards, **settings):
    chosen = {"trials": 4, "drain_seconds": 0.2, "deadline_seconds": 8, **settings}
    with deployed(Settings(data=store.url, **chosen), port=0, shards=shards) as deployment:
        deployment.wait_until_ready(120)
        yield deployment


def exported(store, customers=None, n=10, version=None, alias="main"):
    """Each customer's product ids, straight from the store."""
    manifest = store.versions.manifest(version) if version else store.promoted(alias)
    tables = Published(store, manifest).recommendations(None if customers is None else pl.Series(customers), n)
    return dict(pl.concat(tables).group_by("customer_id").agg("product_id").rows())


def ids(response):
    return [product.product_id for product in response.products]


def live(client, version, alias="main"):
    until(lambda: client.status().aliases.get(alias) == version)


def kill(process):
    process.child.kill()
    process.child.wait()


@contextmanager
def status(code, *naming):
    with pytest.raises(grpc.RpcError) as caught:
        yield
    assert caught.value.code() == code, caught.value.details()
    assert all(part in caught.value.details() for part in naming), caught.value.details()


@contextmanager
def load(client, customers, threads=3, limit=100_000):
    """Ask for lists until the block ends. Yields each customer with their response or error."""
    outcomes, done = [], threading.Event()

    def ask():
        while not done.is_set() and len(outcomes) < limit:
            customer = customers[len(outcomes) % len(customers)]
            try:
                outcomes.append((customer, client.recommend(customer)))
            except Exception as error:
                outcomes.append((customer, error))

    workers = [threading.Thread(target=ask) for _ in range(threads)]
    for worker in workers:
        worker.start()
    try:
        until(lambda: outcomes)
        yield outcomes
    finally:
        done.set()
        for worker in workers:
            worker.join()


def failed_or_degraded(outcomes):
    return [outcome for _, outcome in outcomes if isinstance(outcome, Exception) or outcome.degraded]
