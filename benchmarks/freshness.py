"""Time from an acknowledged change to its effect on other customers, under load: `python -m benchmarks.freshness`.

The shop is generated, and the window of live events is full before the clock starts, which is the slowest case.
"""

import argparse
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle

import grpc
import numpy as np
import polars as pl

from benchmarks.arrivals import offer
from benchmarks.shops import shop
from endcap import Client, Event, Product
from endcap.cli.deployment import deployed
from endcap.data.events import as_events
from endcap.data.products import as_products
from endcap.freshness import window
from endcap.runtime.settings import Settings
from endcap.store.store import Store
from endcap.training.job import Job, Run
from endcap.training.recipe import Recipe
from endcap.v1.ingest_pb2 import WriteEventsRequest
from endcap.v1.ingest_pb2_grpc import IngestServiceStub
from endcap.v1.recommender_pb2 import RecommendRequest
from endcap.v1.recommender_pb2_grpc import RecommenderServiceStub

BATCH, SPARES, PATIENCE = 50, 2_000, 120
Effect = Callable[[], bool]
Change = Callable[[Client, int], Effect]


def trend(client: Client, number: int) -> Effect:
    """The `trending` placement is the router's own, and a stranger's `for-you` comes from the shards."""
    product_id = f"spare{4 * number}"
    client.track(f"probe{number}", product_id)
    return lambda: all(
        client.recommend(placement=placement, filter={"product_ids": [product_id]}).products[0].score > 0
        for placement in ("trending", "for-you")
    )


def price(client: Client, number: int) -> Effect:
    product_id = f"spare{4 * number + 1}"
    client.write_products([Product(product_id=product_id, price=10**6 + number)])
    return lambda: any(
        each.reason != "best seller"  # which would be the router filling in for a shard that has not heard yet
        for each in client.recommend(filter={"min_price": 10**6 + number}).products
    )


def new_product(client: Client, number: int) -> Effect:
    client.write_products([Product(product_id=f"new{number}", title=f"Novelty of aisle{number % 20}")])
    return lambda: any(
        each.reason.startswith("like Novelty")
        for each in client.recommend(placement="similar", product_ids=[f"new{number}"]).products
    )


def neighbours(client: Client, number: int) -> Effect:
    first, second = f"spare{4 * number + 2}", f"spare{4 * number + 3}"
    client.write_events(Event(order_id=f"probe{number}", product_id=each) for each in (first, second))
    return lambda: client.recommend(placement="bought-together", product_ids=[first]).products[0].product_id == second


def delays(client: Client, changes: list[Change], seconds: float, poll: float) -> dict[str, list[float]]:
    """One change at a time, so that watching for effects is not itself the load."""
    found, end, random = defaultdict(list), time.perf_counter() + seconds, np.random.default_rng(0)
    for number, change in zip(range(SPARES // 4), cycle(changes)):
        if time.perf_counter() > end:
            break
        time.sleep(random.uniform(0, 0.2))  # so that changes fall anywhere between two heartbeats
        effect, start = change(client, number), time.perf_counter()
        while not effect() and time.perf_counter() < start + PATIENCE:
            time.sleep(poll)
        found[change.__name__].append(time.perf_counter() - start)
    return found


def prepare(store: Store, products: int, events: int) -> pl.DataFrame:
    """Train, fill the window, and return more events for the load."""
    log, catalogue = shop(events // 7, products, events + window.EVENTS)
    log = log.sort("timestamp")
    store.lake.import_events(as_events(log.head(events)))
    spares = pl.select(product_id=pl.format("spare{}", pl.int_range(SPARES)))
    store.lake.update_products(as_products(pl.concat([catalogue, spares], how="diagonal")))
    Run(store, Job.new(store, Recipe(settings={"blend": "fixed"}, tune=False), "main")).publish()
    store.lake.import_events(as_events(log.tail(-events)))
    return log.sample(100_000, seed=0).select("customer_id", "product_id")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--products", type=int, default=56_000)
    parser.add_argument("--events", type=int, default=500_000, help="to train on")
    parser.add_argument("--requests", type=float, default=100, help="a second")
    parser.add_argument("--writes", type=float, default=500, help="events a second")
    parser.add_argument("--seconds", type=float, default=90)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        traffic = prepare(Store(folder), options.products, options.events)
        asks = [RecommendRequest(customer_id=each) for each in traffic["customer_id"].head(10_000)]
        writes = [WriteEventsRequest(events=part.to_dicts()) for part in traffic.iter_slices(BATCH)]
        with deployed(Settings(data=folder), port=0, shards=2) as running, running.client() as caller:
            running.wait_until_ready()
            router, ingest = (grpc.insecure_channel(running.members[name].address) for name in ("router", "ingest"))
            loads = {
                "requests": (RecommenderServiceStub(router).Recommend, asks, options.requests),
                "writes": (IngestServiceStub(ingest).WriteEvents, writes, options.writes / BATCH),
            }
            with router, ingest, ThreadPoolExecutor(6) as pool:
                offered = {
                    name: pool.submit(offer, method, requests, [(rate, options.seconds)], 2, lambda _: "answered")
                    for name, (method, requests, rate) in loads.items()
                }
                quick = pool.submit(delays, caller, [trend, price, trend, price, new_product], options.seconds, 0.04)
                slow = pool.submit(delays, caller, [neighbours], options.seconds - 30, 0.5)
    for name, outcomes in offered.items():
        print(f"{name:12}{outcomes.result()[0]}")
    for name, times in (quick.result() | slow.result()).items():
        median, p99 = np.percentile(times, [50, 99])
        print(f"{name:12}median {median:.2f} s, p99 {p99:.2f} s, of {len(times)}")
