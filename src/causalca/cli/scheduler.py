"""The option --scheduler."""

from collections.abc import Iterator
from contextlib import contextmanager

lazy from distributed import Client
lazy from joblib import parallel_config

from causalca.errors import OptionError

_PATIENCE = 10  # seconds, for the scheduler and then for its first worker


@contextmanager
def on_cluster(address: str | None, used: bool = True, remedy: str = "") -> Iterator[None]:
    """`used` is whether the command has any replicates to send."""
    if address is None:
        yield
        return
    if not used:
        raise OptionError(
            f"--scheduler runs replicates, and there are none. Add {remedy}, or leave it out."
        )
    try:
        client = Client(address, timeout=_PATIENCE, set_as_default=False)
    except ImportError:
        raise OptionError(
            '--scheduler needs Dask. In a clone of causalca, run: pip install ".[dask]"'
        ) from None
    except (OSError, ValueError) as error:
        raise OptionError(
            f"No Dask scheduler answers at '{address}' ({error}). Give the address that "
            "`dask scheduler` prints, such as tcp://HOST:8786."
        ) from None
    with client:
        try:
            client.wait_for_workers(1, _PATIENCE)
        except TimeoutError:
            raise OptionError(
                f"The scheduler has no workers. Start some with: dask worker {address}"
            ) from None
        with parallel_config(backend="dask", client=client):
            yield
