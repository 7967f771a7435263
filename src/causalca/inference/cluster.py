"""Tasks on the cluster that `joblib.parallel_config` has chosen."""

import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from importlib.metadata import version
from typing import Any

lazy from joblib import Parallel, delayed, parallel

from causalca.errors import Error, OptionError, listing
from causalca.inference.parcel import pack, run


def active() -> Any:
    """Its joblib backend, or None."""
    if "joblib" not in sys.modules:  # nobody can have chosen one, and the import takes time
        return None
    backend = parallel.get_active_backend()[0]
    local = (parallel.LokyBackend, parallel.SequentialBackend, parallel.ThreadingBackend)
    return None if isinstance(backend, (*local, parallel.MultiprocessingBackend)) else backend


def share(function: Callable[[Any], Any], tasks: Sequence[Any]) -> Iterator[Any]:
    """Results in order. joblib chooses the size of the batches."""
    if client := getattr(active(), "client", None):
        _check_versions(client)
    parcel = pack(function, tasks)
    calls = (delayed(run)(parcel, range(place, place + 1)) for place in range(len(tasks)))
    try:
        for batch in Parallel(-1, return_as="generator")(calls):
            yield from batch
    except CancelledError:
        raise Error(
            "The cluster cancelled the work, as it does when its scheduler is lost. Restart it "
            "and run this again; a study with a `checkpoint` goes on from where it was."
        ) from None


def _check_versions(client: Any) -> None:
    own = version("causalca")
    found = client.run(version, "causalca", on_error="return")
    if others := [worker for worker, theirs in found.items() if theirs != own]:
        raise OptionError(
            f"The Dask workers {listing(others, 3)} lack causalca {own}. Install that version "
            "on every worker."
        )
