"""Tasks shared between this process and workers on the same machine."""

import os
import signal
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from typing import Any

from joblib.externals import loky

from causalca.inference.parcel import pack, run, run_here

# Also for what a task starts by itself, such as an estimator that does not pass `jobs` on.
_ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("NUMBA", "OMP", "OPENBLAS", "MKL")}


@lru_cache(1)
def _workers(count: int, process: int) -> Any:
    """Kept for the next call, but not for a forked child. Ctrl-C is left to this process."""
    deaf = {"initializer": signal.signal, "initargs": (signal.SIGINT, signal.SIG_IGN)}
    return loky.ProcessPoolExecutor(count, timeout=300, env=_ONE_THREAD, **deaf)


def can_share(jobs: int) -> bool:
    """Starting a worker needs a working directory, standard streams and the system's semaphores."""
    try:
        os.getcwd()
        for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
            if stream is None:
                return False
            stream.flush()
        _workers(jobs - 1, os.getpid())
    except OSError, ValueError, NotImplementedError:
        return False
    return True


def share(
    function: Callable[[Any], Any], tasks: Sequence[Any], batches: Sequence[range], jobs: int
) -> Iterator[Any]:
    """Results in order. This process is one of the `jobs`, so it works while the others start."""
    parcel, workers = pack(function, tasks), _workers(jobs - 1, os.getpid())

    def send(places: range) -> list[Any]:
        return workers.submit(run, parcel, places).result()

    # A thread for each worker hands it one batch at a time. The rest can still be taken back.
    senders = ThreadPoolExecutor(jobs - 1)
    try:
        results = [senders.submit(send, batch) for batch in batches]
        untaken = deque(range(len(batches)))
        for turn in range(len(batches)):
            while untaken and not results[turn].done():
                if results[own := untaken.popleft()].cancel():
                    results[own] = Future()
                    results[own].set_result(run_here(function, tasks, batches[own]))
            yield from results[turn].result()
    except BaseException:
        senders.shutdown(wait=False, cancel_futures=True)
        _workers.cache_clear()
        workers.shutdown(kill_workers=True)
        raise
    senders.shutdown()
