"""What a product, a customer and a request cost each service, for sizing a deployment.

    python -m benchmarks.sizing [--model als] [--customers 40000] [--products 10000] [--times 8]

It serves three generated shops: one of that size, one with `--times` the products and one with `--times` the customers,
who have seven events each. The growth from the first gives the cost of a product and of a customer.
"""

import argparse
import tempfile
import time
from pathlib import Path

import polars as pl
import psutil

from benchmarks.shops import shop
from endcap.cli.deployment import deployed
from endcap.data.events import as_events
from endcap.data.products import as_products
from endcap.runtime.settings import Settings
from endcap.store import live
from endcap.store.store import Store
from endcap.training.job import Job, Run
from endcap.training.recipe import Recipe

REQUESTS, EVENTS_EACH, IDLE_SECONDS = 1_000, 7, 3
PARTS = ("router", "shard-0", "param-server", "redis")


def train(folder: str, model: str, customers: int, products: int) -> pl.Series:
    """Every product is bought at least once, so that each source knows it. Returns who bought, by event."""
    log, catalogue = shop(customers, products, customers * EVENTS_EACH)
    rare = log.sample(products, with_replacement=True, seed=0).with_columns(catalogue["product_id"])
    store = Store(folder)
    store.lake.import_events(as_events(pl.concat([log, rare])))
    store.lake.update_products(as_products(catalogue))
    Run(store, Job.new(store, Recipe(model=model, tune=False), "main")).publish()
    return log["customer_id"]


def processor_seconds(processes: dict[str, psutil.Process]) -> dict[str, float]:
    return {name: sum(process.cpu_times()[:2]) for name, process in processes.items()}


def measure(model: str, customers: int, products: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        buyers = train(folder, model, customers, products)
        found = {"customers": buyers.n_unique(), "products": products}
        for part in ("lake", "head", "shapes", "customers"):
            found[f"bytes: store, {part}"] = sum(path.stat().st_size for path in Path(folder).glob(f"**/{part}/**/*"))
        with (
            deployed(Settings(data=folder, deadline_seconds=30), port=0, shards=1) as running,
            running.client() as client,
        ):
            running.wait_until_ready()
            processes = {name: psutil.Process(running.processes[name].child.pid) for name in PARTS}
            asked = buyers.sample(REQUESTS, seed=0)
            client.recommend(asked[0])
            start = processor_seconds(processes)
            time.sleep(IDLE_SECONDS)
            before, began = processor_seconds(processes), time.monotonic()
            for customer in asked:
                client.recommend(customer)
            idle_share = (time.monotonic() - began) / IDLE_SECONDS
            for name, seconds in processor_seconds(processes).items():
                busy = seconds - before[name] - idle_share * (before[name] - start[name])
                found[f"µs a request: {name}"] = 1e6 * busy / REQUESTS
            for name in PARTS[:-1]:  # a mapped page counts even if it has not been read yet
                maps = processes[name].memory_maps()
                found[f"bytes: {name}"] = sum(each.size if ".npy" in each.path else each.rss for each in maps)
            found["bytes: redis"] = live.connect(running.redis_url).info("memory")["used_memory"]
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="als")
    parser.add_argument("--customers", type=int, default=40_000)
    parser.add_argument("--products", type=int, default=10_000)
    parser.add_argument("--times", type=int, default=8)
    options = parser.parse_args()
    measure(options.model, 1_000, 500)  # a process that has compiled kernels stays larger
    base = measure(options.model, options.customers, options.products)
    grown = {
        "products": measure(options.model, options.customers, options.products * options.times),
        "customers": measure(options.model, options.customers * options.times, options.products),
    }
    print(f"{'':28}{'small shop':>14}{'more products':>14}{'more customers':>16}{'a product':>14}{'a customer':>14}")
    for name, value in base.items():
        sizes = "".join(f"{each[name]:15,.0f}" for each in (base, *grown.values()))
        slopes = "".join(f"{(each[name] - value) / (each[kind] - base[kind]):14,.4f}" for kind, each in grown.items())
        print(f"{name:27}{sizes}{slopes}")
