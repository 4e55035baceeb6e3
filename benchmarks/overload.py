"""What the router does beyond its capacity, and just after: `python -m benchmarks.overload [--scale 0.1]`."""

import argparse
import tempfile

import grpc

from benchmarks import arrivals
from benchmarks.shops import LARGE, shop
from endcap.cli.deployment import deployed
from endcap.data.events import as_events
from endcap.data.products import as_products
from endcap.runtime.settings import Settings
from endcap.store.store import Store
from endcap.training.job import Job, Run
from endcap.training.recipe import Recipe
from endcap.v1.recommender_pb2 import Level, RecommendRequest
from endcap.v1.recommender_pb2_grpc import RecommenderServiceStub

DEADLINE = 0.2
PHASES = ((0.5, 4), (2, 10), (0.5, 1), (3, 5), (0.5, 1))
"""Multiples of the capacity, and seconds."""

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=0.1)
    parser.add_argument("--model", default="hybrid")
    options = parser.parse_args()
    log, catalogue = shop(*(round(size * options.scale) for size in LARGE))
    requests = [RecommendRequest(customer_id=each) for each in log["customer_id"].sample(2_000, seed=0)]
    with tempfile.TemporaryDirectory() as folder:
        store = Store(folder)
        store.lake.import_events(as_events(log))
        store.lake.update_products(as_products(catalogue))
        Run(store, Job.new(store, Recipe(model=options.model, tune=False), "main")).publish()
        with deployed(Settings(data=folder), port=0, shards=2) as running:
            running.wait_until_ready(120)
            with grpc.insecure_channel(running.members["router"].address) as channel:
                recommend = RecommenderServiceStub(channel).Recommend
                full = arrivals.capacity(recommend, requests)
                print(f"capacity: {full:,.0f} full lists a second; deadline {DEADLINE * 1000:.0f} ms")
                rates = [(multiple * full, seconds) for multiple, seconds in PHASES]
                results = arrivals.offer(recommend, requests, rates, DEADLINE, lambda each: Level.Name(each.level))
    for (multiple, seconds), outcomes in zip(PHASES, results, strict=True):
        print(f"{multiple}× for {seconds} s: {outcomes}")
