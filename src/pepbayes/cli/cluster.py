"""The connection to a Dask cluster."""

import logging
import pkgutil
import sys
from collections.abc import Iterator
from concurrent.futures import CancelledError, Executor
from contextlib import contextmanager
from typing import Any

from pepbayes.cli.output import tell
from pepbayes.core.cluster import check_worker
from pepbayes.errors import OptionError

CONNECT_SECONDS = 5.0


@contextmanager
def connect(address: str | None) -> Iterator[Executor | None]:
    """An executor on the cluster whose scheduler is at `address`; None without an address."""
    if address is None:
        yield None
        return
    try:
        from distributed import Client, KilledWorker
        from distributed.client import ClosedClientError
        from distributed.comm import CommClosedError
    except ImportError:
        raise OptionError(
            "--scheduler needs Dask. Install it with: pip install 'dask[distributed]'"
        ) from None
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)  # it logs tracebacks
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except OSError:
        raise OptionError(
            f"No Dask scheduler answered at {address!r} within {CONNECT_SECONDS:g} s. "
            "Check the address, and that the scheduler is running."
        ) from None
    except ValueError:
        raise OptionError(
            f"{address!r} is not a scheduler's address. Write it as tcp://HOST:PORT."
        ) from None
    with client:
        try:
            if not client.nthreads():
                tell("The cluster has no workers yet. Waiting for one.")
            _check_versions(client)
            yield client.get_executor(pure=False)
        except (CancelledError, ClosedClientError, CommClosedError, KilledWorker):
            raise OptionError(
                f"The cluster at {address!r} stopped before the work was done. Its logs say why. "
                "With --checkpoint, an enumeration resumes when it is run again."
            ) from None


def _check_versions(client: Any) -> None:
    """Refuse a cluster before the data are read. Each task checks for workers that join later."""
    python = "{}.{}".format(*sys.version_info)
    versions = client.get_versions()
    for name, found in {
        client.scheduler.address: versions["scheduler"],
        **versions["workers"],
    }.items():
        if not (theirs := found["packages"]["python"]).startswith(f"{python}."):
            raise OptionError(
                f"Dask at {name} runs on Python {'.'.join(theirs.split('.')[:2])}. "
                f"The cluster needs Python {python}, like this command."
            )
    answers = client.run(pkgutil.resolve_name, "pepbayes:__version__", on_error="return")
    for name, found in answers.items():
        check_worker(name, found)
