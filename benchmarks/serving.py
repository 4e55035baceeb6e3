"""Time the running services through the client, each beside the bare operation that it cannot beat.

    python -m benchmarks.serving [--scale 1] [--model als] [--shards 2]

The shop is generated: at scale 1 it has 497,000 customers, 56,000 products and 3.4 million events.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from grpc_health.v1.health_pb2 import HealthCheckRequest
from grpc_health.v1.health_pb2_grpc import HealthStub

from benchmarks.shops import LARGE, shop
from endcap import Client, Event
from endcap.cli.deployment import Deployment, deployed
from endcap.data.events import as_events
from endcap.data.products import as_products
from endcap.runtime import channels
from endcap.runtime.settings import Settings
from endcap.store import live
from endcap.store.published import Published
from endcap.store.store import Store
from endcap.training.job import Job, Run
from endcap.training.recipe import Recipe

REQUESTS, BATCH, BATCHES = 2_000, 1_000, 50


@contextmanager
def timed(label: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    print(f"{label:34}{time.perf_counter() - start:7.1f} s", flush=True)


def milliseconds(call: Callable[[Any], object], arguments: Iterable[Any]) -> list[float]:
    times = []
    for argument in arguments:
        start = time.perf_counter()
        call(argument)
        times.append(1000 * (time.perf_counter() - start))
    return times


def latency(deployment: Deployment, client: Client, customers: list[str]) -> None:
    with channels.channel(deployment.members["router"].address) as channel:
        empty = milliseconds(HealthStub(channel).Check, [HealthCheckRequest()] * REQUESTS)
    results = {"an empty gRPC call": empty, "recommend": milliseconds(client.recommend, customers)}
    results["track"] = milliseconds(lambda customer: client.track(customer, "p1", "view"), customers[:500])
    results["recommend, folding an event in"] = milliseconds(client.recommend, customers[:500])
    for label, times in results.items():
        median, p99 = np.percentile(times, [50, 99])
        print(f"{label:34}{median:7.2f} ms median ({median / np.median(empty):.1f}× empty), p99 {p99:.2f} ms")


def ingest_rate(deployment: Deployment, client: Client, customers: list[str]) -> None:
    batches = [
        [
            Event(customer_id=customer, product_id=f"p{n}", event_id=f"{n}-{i}")
            for i, customer in enumerate(customers[:BATCH])
        ]
        for n in range(BATCHES)
    ]
    redis = live.connect(deployment.redis_url)

    def bare(batch: list[Event]) -> None:
        pipe = redis.pipeline(transaction=False)
        for event in batch:
            pipe.xadd("bare", {"event": event.SerializeToString()})
        pipe.execute()

    theirs, ours = (1000 * BATCH * BATCHES / sum(milliseconds(write, batches)) for write in (bare, client.write_events))
    print(f"{'durable events a second':34}{ours:7,.0f}    ({ours / theirs:.2f}× bare pipelined XADD)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--model", default="als")
    parser.add_argument("--shards", type=int, default=2)
    options = parser.parse_args()
    log, catalogue = shop(*(round(size * options.scale) for size in LARGE))
    asked = log["customer_id"].sample(REQUESTS, seed=0).to_list()  # by event, so the active ask more often
    with tempfile.TemporaryDirectory() as folder:
        store = Store(folder)
        store.lake.import_events(as_events(log))
        store.lake.update_products(as_products(catalogue))
        del log
        with timed("train --no-tune"):
            Run(store, Job.new(store, Recipe(model=options.model, tune=False), "main")).publish()
        with timed("lists for every customer"):
            sum(map(len, Published(store, store.promoted("main")).recommendations(None, 10)))
        with deployed(Settings(data=folder), port=0, shards=options.shards) as running, running.client() as caller:
            with timed("start until ready"):
                running.wait_until_ready()
            latency(running, caller, asked)
            ingest_rate(running, caller, asked)
