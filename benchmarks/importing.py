"""Time `endcap import events` against Polars turning the same CSV into Parquet, and measure its memory.

    python -m benchmarks.importing [--rows 10000000] [--runs 5]

Both run as whole processes, by turns, so that they share whatever else the machine is doing.
"""

import argparse
import json
import multiprocessing
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

_BARE = "import sys, polars; polars.scan_csv(sys.argv[1]).sink_parquet(sys.argv[2])"


@dataclass(frozen=True)
class Run:
    seconds: float
    cpu_seconds: float
    gibibytes: float
    output: str


def write_orders(path: Path, rows: int) -> None:
    import polars as pl

    from benchmarks.shops import shop

    log, _ = shop(customers=rows // 20, products=50_000, events=rows)
    number = pl.col("product_id").str.slice(1).cast(pl.Int64)
    lines = log.with_columns(quantity=1 + pl.int_range(rows).shuffle(0) % 4, price=(99 + number * 37 % 9000) / 100)
    lines.write_csv(path, datetime_format="%F %T")


def run(*arguments: str | Path) -> Run:
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read() if process.stdout else ""
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {arguments}")
    peak = usage.ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)
    return Run(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak, output)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    runs: dict[str, list[Run]] = {"Polars": [], "import": [], "the same again": []}
    with tempfile.TemporaryDirectory() as scratch:
        orders, store = Path(scratch, "orders.csv"), Path(scratch, "store")
        # In a process of its own, because a child's peak memory starts at its parent's.
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            pool.apply(write_orders, (orders, options.rows))
        print(f"{options.rows:,} rows, {orders.stat().st_size / 2**20:,.0f} MiB, median of {options.runs} runs")
        for _ in range(options.runs):
            runs["Polars"].append(run("-c", _BARE, orders, Path(scratch, "bare.parquet")))
            for name, expected in (("import", options.rows), ("the same again", 0)):
                runs[name].append(run("-m", "endcap", "import", "events", orders, "--data", store, "--json"))
                assert json.loads(runs[name][-1].output)["added"] == expected
            shutil.rmtree(store)
    for name, ours in runs.items():
        pairs = list(zip(ours, runs["Polars"], strict=True))
        print(
            f"{name:15} {statistics.median(one.seconds for one in ours):5.1f} s"
            f"  {statistics.median(one.seconds / bare.seconds for one, bare in pairs):.2f}× the time"
            f"  {statistics.median(one.cpu_seconds / bare.cpu_seconds for one, bare in pairs):.2f}× the CPU"
            f"  {max(one.gibibytes for one in ours):.2f} GiB"
        )


if __name__ == "__main__":
    main()
