"""Compile kernels, and run them over blocks of rows on every core that the process may use."""

import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from threadpoolctl import ThreadpoolController

from endcap.compute import Array

Function = TypeVar("Function", bound=Callable[..., Any])
Result = TypeVar("Result")

_FAST_MATH = {"reassoc", "contract", "arcp"}  # all but the flags that assume away infinities and signed zeros
_one_at_a_time = threading.RLock()


def kernel(function: Function) -> Function:
    """Compile on first use and cache on disk. The result releases the GIL, so plain threads can share it."""
    return cast(Function, numba.njit(cache=True, nogil=True, fastmath=_FAST_MATH, error_model="numpy")(function))


def inline(function: Function) -> Function:
    """A piece of a kernel, compiled into its callers."""
    return cast(Function, numba.njit(inline="always")(function))


def thread_count(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """ENDCAP_THREADS, or else the usable cores within the container's quota, which numba and BLAS ignore."""
    if chosen := int(os.environ.get("ENDCAP_THREADS") or 0):
        return chosen
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    try:
        quota, period = (cgroup / "cpu.max").read_text().split()
    except OSError:
        return cores
    return cores if quota == "max" else min(cores, math.ceil(int(quota) / int(period)))


def blocks(rows: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, rows)) for start in range(0, rows, size)]


def balanced_blocks(indptr: Array, size: int = 32_768) -> list[slice]:
    """Blocks of a sparse matrix's rows, each with about `size` entries and rows together."""
    work = indptr + np.arange(len(indptr))
    edges = np.unique(np.r_[np.searchsorted(work, np.arange(0, work[-1], size)), len(indptr) - 1])
    return [slice(start, stop) for start, stop in pairwise(edges.tolist())]


def in_parallel(work: Callable[[slice], Result], parts: Sequence[slice]) -> list[Result]:
    """Call `work` on each part. Callers fix the parts, so results never depend on the thread count."""
    if len(parts) < 2:
        return [work(part) for part in parts]
    with serial_blas():
        return list(_pool(thread_count()).map(work, parts))


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS to one thread, because its own threads would change the order of sums."""
    with _one_at_a_time, _libraries().limit(limits=1, user_api="blas"):
        yield


@cache
def _libraries() -> Any:
    return ThreadpoolController()


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, thread_name_prefix="kernel")
