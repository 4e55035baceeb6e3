"""What keys and TLS cost a request, in CPU time, beside the same request without them.

python -m benchmarks.access
"""

import subprocess
import tempfile
import time
import timeit
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import psutil

from benchmarks.shops import shop
from endcap.cli.deployment import deployed
from endcap.data.events import as_events
from endcap.runtime import keys
from endcap.runtime.guard import Guard
from endcap.runtime.rates import Rate
from endcap.runtime.settings import Settings
from endcap.store.store import Store
from endcap.training.job import Job, Run
from endcap.training.recipe import Recipe

ROUNDS, REQUESTS, CHECKS = 7, 1_000, 100_000


def certificate(folder: Path) -> None:
    folder.mkdir()
    new = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=endcap -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(f"{new} -keyout tls.key -out tls.crt".split(), cwd=folder, check=True, capture_output=True)
    (folder / "ca.crt").write_bytes((folder / "tls.crt").read_bytes())


def check_microseconds(settings: Settings, key: str) -> float:
    """All that a server does for access in one call."""
    guard, rate = Guard(settings), Rate("recommend", 1e9)
    headers = (("user-agent", "benchmark"), ("authorization", f"Bearer {key}"))

    def check() -> None:
        guard.check(guard.admit("recommend", headers))
        rate.take()

    return 1e6 * timeit.timeit(check, timer=time.process_time, number=CHECKS) / CHECKS


def cpu_seconds(processes: list[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary, ExitStack() as stack:
        folder = Path(temporary)
        key = [keys.create(folder / "keys", "default", "recommend")[1] for _ in range(100)][-1]
        keys.create(folder / "keys", "default", keys.INTERNAL)
        certificate(folder / "tls")
        keyed = {"keys_dir": str(folder / "keys")}
        print(f"{'the check, among 100 keys':30}{check_microseconds(Settings(**keyed), key):7.1f} µs")

        mutual = keyed | {"tls_dir": str(folder / "tls"), "require_client_certificate": True}
        variants = {}
        for label, chosen in {"open": {}, "keys": keyed, "keys and mutual TLS": mutual}.items():
            store = Store(str(folder / label))
            store.lake.import_events(as_events(shop(customers=600, products=400, events=15_000)[0]))
            Run(store, Job.new(store, Recipe(model="als", tune=False), "main")).publish()
            running = stack.enter_context(deployed(Settings(data=store.url, **chosen), port=0, shards=1))
            running.wait_until_ready()
            client = stack.enter_context(running.client(key=key if chosen else "", tls_dir=chosen.get("tls_dir", "")))
            serving = [psutil.Process(running.members[name].process.child.pid) for name in ("router", "shard-0")]
            variants[label] = client, serving, []
        for _ in range(ROUNDS):  # in turns, so that all meet the same noise
            for client, serving, costs in variants.values():
                before = cpu_seconds(serving)
                for number in range(REQUESTS):
                    client.recommend(f"c{number % 600}")
                costs.append(1e6 * (cpu_seconds(serving) - before) / REQUESTS)
        for label, (*_, costs) in variants.items():
            ratio = np.median(np.divide(costs, variants["open"][2]))
            print(f"{label:30}{np.median(costs):7.0f} µs of router and shard for a list ({ratio:.2f}× open)")
