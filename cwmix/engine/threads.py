"""The threads that share a pass."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, partial
from typing import Any, TypeVar

import numpy as np

Item = TypeVar("Item")
Result = TypeVar("Result")
_pool: ContextVar[ThreadPoolExecutor | None] = ContextVar("pool", default=None)


@contextmanager
def computing(n_jobs: int | None = None) -> Iterator[None]:
    """Let `spread` use `n_jobs` threads: all cores for None or -1, all but one for -2.

    BLAS is held to one thread, so sums come out the same whatever `n_jobs` is. Floating-point
    warnings are off, because a start that breaks down is meant to end as NaN.
    """
    cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
    available = len(cores) or os.cpu_count() or 1
    count = n_jobs if n_jobs and n_jobs > 0 else available + 1 + (n_jobs or -1)
    # Threads that keep waking each other tend to be scheduled on one core.
    pin = partial(_take_a_core, cores) if count == len(cores) else None
    pool = ThreadPoolExecutor(count, initializer=pin) if count > 1 else None
    token = _pool.set(pool)
    # Once glibc has freed a block this large it keeps smaller ones for reuse. Until then each
    # temporary array costs fresh pages, which is a quarter of a fit's time.
    np.empty(30 * 2**20, np.uint8)
    try:
        with np.errstate(all="ignore"), _blas().limit(limits=1, user_api="blas"):
            yield
    finally:
        _pool.reset(token)
        if pool:
            pool.shutdown(wait=False, cancel_futures=True)


def spread(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`function` of each item, in order."""
    pool = _pool.get()
    if pool is None or len(items) < 2:
        return [function(item) for item in items]

    def quietly(item: Item) -> Result:
        with np.errstate(all="ignore"):
            return function(item)

    return list(pool.map(quietly, items))


def _take_a_core(free: list[int]) -> None:
    """Bind the calling worker thread, which ends with its pool, to a core of its own."""
    with suppress(OSError):
        os.sched_setaffinity(0, {free.pop()})


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
