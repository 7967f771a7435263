"""Tasks packed for another process, and how they are run there."""

import pickle
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

lazy import cloudpickle
lazy from joblib import parallel_config

from causalca.engine.runtime import using
from causalca.errors import OptionError


def pack(function: Callable[[Any], Any], tasks: Sequence[Any]) -> bytes:
    """As bytes, Dask sends them with every batch, so no worker's death can lose them."""
    try:
        return cloudpickle.dumps((function, tasks))
    except (TypeError, pickle.PicklingError) as error:
        raise OptionError(
            f"The work cannot be sent to other processes ({error}). Keep open files and the like "
            "out of your functions, or run on this machine with jobs=1."
        ) from None


_unpack = lru_cache(1)(pickle.loads)


def run(parcel: bytes, places: range) -> list[Any]:
    function, tasks = _unpack(parcel)
    return run_here(function, tasks, places)


def run_here(function: Callable[[Any], Any], tasks: Sequence[Any], places: range) -> list[Any]:
    # The other cores and machines have their own tasks, so nothing nested may spread to them.
    with using(1), parallel_config(backend="sequential"):
        return [function(tasks[place]) for place in places]
