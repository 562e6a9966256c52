"""Tasks for Dask, sealed so that only a worker with this version of pepbayes opens them.

Dask unpickles a task on the scheduler and again on the worker, and neither reports a failed import
usefully. A sealed task is bytes to the scheduler, which therefore needs no pepbayes.
"""

import pickle
import socket
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any

from pepbayes import __version__
from pepbayes.errors import OptionError


def is_dask(executor: Executor) -> bool:
    """Whether the executor is a Dask client's. Dask itself may not be installed."""
    return type(executor).__module__.startswith("distributed.")


def check_worker(name: str, found: object) -> None:
    """Refuse a worker, given its version of pepbayes or the error that its import raised."""
    if found != __version__:
        fault = f"has pepbayes {found}" if isinstance(found, str) else f"fails with {found!r}"
        raise OptionError(
            f"The Dask worker at {name} {fault}. Install pepbayes {__version__} on every worker."
        )


def sealed(function: Callable[[Any], Any], task: Any) -> Callable[[], tuple[str, object, Any]]:
    """A call whose return value `unsealed` turns into `function(task)`."""
    import cloudpickle

    expected, call = __version__, cloudpickle.dumps((function, task))

    # A nested function is pickled whole, so it runs where this module cannot be imported.
    def pepbayes_task() -> tuple[str, object, Any]:
        host = socket.gethostname()
        try:
            from pepbayes import __version__ as found

            if found != expected:
                return host, found, None
            function, task = pickle.loads(call)
        except ImportError as error:
            return host, error, None
        return host, found, function(task)

    return pepbayes_task


def unsealed(reply: tuple[str, object, Any]) -> Any:
    """A sealed task's result, if its worker could run it."""
    host, found, result = reply
    check_worker(host, found)
    return result
