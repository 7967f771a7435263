"""Independent tasks, run in order, on several processes or on a cluster, with progress."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from multiprocessing import current_process
from typing import TextIO

from causalca.engine.runtime import in_threads, threads
from causalca.inference import cluster
lazy from causalca.inference.processes import can_share, share

_WORTH_PROCESSES = 3.0  # seconds of work that repay starting them
_BATCH = 0.2  # seconds of work that repay a message to one


def tracked[R](results: Iterable[R], total: int, label: str, progress: bool | None) -> Iterator[R]:
    """Report on standard error once work has gone on for a while. None means: on a terminal."""
    terminal = _usable(sys.stderr) and sys.stderr.isatty()
    due, shown = time.monotonic() + 2, False
    for done, result in enumerate(results, 1):
        if (terminal if progress is None else progress) and (
            time.monotonic() > due or (shown and done == total)
        ):
            end = "\r" if terminal and done < total else "\n"
            if _usable(sys.stderr):
                with suppress(OSError):  # a full log must not cost the analysis
                    print(f"{label}: {done:,} of {total:,}", end=end, file=sys.stderr, flush=True)
            due, shown = time.monotonic() + (0.2 if terminal else 5), True
        yield result


def _usable(stream: TextIO | None) -> bool:
    """A program without a console has None. An editor's own stream may only be able to write."""
    return hasattr(stream, "isatty") and not getattr(stream, "closed", False)


def in_threads_or_cluster[T, R](function: Callable[[T], R], tasks: Sequence[T]) -> Iterator[R]:
    """For work that frees the GIL, so that one machine needs no processes. It must pickle."""
    return (in_processes if cluster.active() else in_threads)(function, tasks)


def in_processes[T, R](function: Callable[[T], R], tasks: Sequence[T]) -> Iterator[R]:
    """Results in the order of `tasks`. Without a cluster, short work stays in this process."""
    if cluster.active():
        yield from cluster.share(function, tasks)
        return
    alone = threads() == 1 or current_process().daemon  # a daemon may not have children
    done, began, each = 0, time.monotonic(), 0.0
    # The first task may compile or fill caches, so the pace is taken from those after it.
    while done < len(tasks) and (alone or each * (len(tasks) - done) < _WORTH_PROCESSES):
        yield function(tasks[done])
        done += 1
        if done == 1:
            began = time.monotonic()
        elif time.monotonic() - began > 0.1:
            each = (time.monotonic() - began) / (done - 1)
    if done < len(tasks) and not can_share(threads()):
        yield from map(function, tasks[done:])
    elif done < len(tasks):
        size = max(1, round(_BATCH / each))
        batches = [range(len(tasks))[at : at + size] for at in range(done, len(tasks), size)]
        yield from share(function, tasks, batches, threads())
