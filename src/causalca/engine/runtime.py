"""How kernels are compiled, and how work is shared among threads."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, cached_property
from typing import Any

import numba
import numpy as np
from threadpoolctl import ThreadpoolController

from causalca.arrays import Ints
from causalca.engine.kernel_cache import KernelCache


def _cached_jit(**options: Any) -> Any:
    """Like `numba.njit(cache=True)`, which raises if the cache is damaged or cannot be written."""
    jit = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)

    def decorate(function: Callable[..., Any]) -> Any:
        dispatcher = jit(function)
        dispatcher._cache = KernelCache(function)
        return dispatcher

    return decorate


kernel: Any = _cached_jit()
summing_kernel: Any = _cached_jit(fastmath={"reassoc", "contract"})
helper: Any = numba.njit(error_model="numpy", no_cpython_wrapper=True, fastmath={"contract"})
# For kernels that allocate nothing: counting references costs more than a small EM pass.
bare_kernel: Any = _cached_jit(_nrt=False)
bare_helper: Any = numba.njit(error_model="numpy", _nrt=False, no_cpython_wrapper=True)

_threads: ContextVar[int] = ContextVar("threads", default=0)
_stop: ContextVar[Ints] = ContextVar("stop")


@cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that it is limited too)

    return ThreadpoolController().select(user_api="blas")


@cache
def _pool(size: int, process: int) -> ThreadPoolExecutor:
    """Keyed by process, because a forked child inherits the pool without its threads."""
    return ThreadPoolExecutor(size, thread_name_prefix="causalca")


def cores() -> int:
    """Those of an enclosing call, or as many as a cluster's worker is allowed, or all."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    allowed = int(limit) if limit.isdecimal() and int(limit) else 1024
    return _threads.get() or min(int(numba.config.NUMBA_NUM_THREADS), allowed)


@contextmanager
def using(jobs: int) -> Iterator[None]:
    """Work on `jobs` threads. BLAS gets one, so sums add in the same order whatever `jobs` is."""
    token = _threads.set(jobs)
    try:
        with _blas().limit(limits=1):
            yield
    finally:
        _threads.reset(token)


class Once[R]:
    """Calls a function on first use. Unlike `functools.cache`, it can be pickled."""

    def __init__(self, function: Callable[[], R]) -> None:
        self._function = function

    @cached_property
    def _value(self) -> R:
        return self._function()

    def __call__(self) -> R:
        return self._value


def threads() -> int:
    return _threads.get() or 1


def stop_flag() -> Ints:
    """For a long kernel to poll. It is raised when no one waits for this thread's task any more."""
    return _stop.get(np.zeros(1, np.int64))


def check_stop() -> None:
    if stop_flag()[0]:
        raise CancelledError


def in_threads[T, R](
    function: Callable[[T], R], tasks: Sequence[T], long: bool = False
) -> Iterator[R]:
    """Results in the order of `tasks`.

    Python sees Ctrl-C only on the main thread and between kernels, so `long` tasks never run there.
    """
    aside = long and threading.current_thread() is threading.main_thread()
    if not aside and (threads() == 1 or len(tasks) <= 1):
        yield from map(function, tasks)
        return
    pool, running, stop = _pool(threads(), os.getpid()), deque[Future[R]](), np.zeros(1, np.int64)

    def run(task: T) -> R:
        _stop.set(stop)
        check_stop()
        return function(task)

    try:
        # Only a few tasks run ahead, so that results do not pile up.
        for task in tasks:
            running.append(pool.submit(run, task))
            if len(running) > 4 * threads():
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        stop[0] = 1
