"""Load at a fixed arrival rate. Latency counts from when a request was due, so a stall cannot hide."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np


@dataclass
class Outcomes:
    milliseconds: list[float]
    labels: Counter[str]

    def percentile(self, share: float) -> float:
        return float(np.percentile(self.milliseconds, share))

    def __str__(self) -> str:
        shares = (f"{label} {count / len(self.milliseconds):.1%}" for label, count in self.labels.most_common())
        return f"median {self.percentile(50):.1f} ms, p99 {self.percentile(99):.1f} ms; {', '.join(shares)}"


def offer(
    method: Any,
    requests: Sequence[Any],
    phases: Sequence[tuple[float, float]],
    deadline: float,
    label: Callable[[Any], str],
) -> list[Outcomes]:
    """Call a gRPC method at each phase's rate for its seconds, with no pause between phases."""
    results, due, sent = [Outcomes([], Counter()) for _ in phases], time.perf_counter(), 0

    def done(outcomes: Outcomes, due: float, call: Any) -> None:
        outcomes.labels[call.code().name if call.exception() else label(call.result())] += 1
        outcomes.milliseconds.append(1000 * (time.perf_counter() - due))

    for outcomes, (rate, seconds) in zip(results, phases, strict=True):
        for _ in range(round(rate * seconds)):
            due, sent = due + 1 / rate, sent + 1
            time.sleep(max(0.0, due - time.perf_counter()))
            method.future(requests[sent % len(requests)], timeout=deadline).add_done_callback(
                partial(done, outcomes, due)
            )
    time.sleep(deadline + 0.2)
    return results


def capacity(method: Any, requests: Sequence[Any], callers: int = 12) -> float:
    """Calls a second when each of several callers asks again as soon as it has an answer."""
    with ThreadPoolExecutor(callers) as pool:
        start = time.perf_counter()
        return len(list(pool.map(method, requests))) / (time.perf_counter() - start)
