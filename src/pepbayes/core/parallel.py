"""Run tasks on threads or on any executor, and hand back the results in order."""

import operator
import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from pepbayes.core import cluster
from pepbayes.core.arrays import Bools
from pepbayes.core.checks import check_count
from pepbayes.errors import OptionError

Task = TypeVar("Task")
Result = TypeVar("Result")

_TASKS_AHEAD_ON_A_CLUSTER = 1024
_thread = threading.local()


def stop_flag() -> Bools:
    """A one-element array that turns true when the calling task's result is no longer wanted.

    Python cannot interrupt compiled code, so long kernels poll this to let Ctrl-C act at once.
    """
    return getattr(_thread, "stop", np.zeros(1, np.bool_))


def available_cores() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Workers:
    """Where tasks run. Callers split their work without asking, so results never depend on it."""

    threads: int | None = None
    executor: Executor | None = None

    def __post_init__(self) -> None:
        if self.threads is not None:
            check_count("threads", self.threads, most=4096)
        if self.executor is not None and not isinstance(self.executor, Executor):
            raise OptionError(
                "executor must be a concurrent.futures.Executor. "
                "For a Dask client, pass client.get_executor(pure=False)."
            )

    def map(self, function: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
        """Yield `function(task)` for each task, in order. Both must pickle, for an executor."""
        if self.executor is not None and cluster.is_dask(self.executor):
            calls = (cluster.sealed(function, task) for task in tasks)
            replies = _in_order(self.executor, operator.call, calls, _TASKS_AHEAD_ON_A_CLUSTER)
            with closing(replies):  # so that a refusal cancels the other tasks
                yield from map(cluster.unsealed, replies)
            return
        if self.executor is not None:
            yield from _in_order(self.executor, function, tasks, _TASKS_AHEAD_ON_A_CLUSTER)
            return
        threads = self.threads or available_cores()
        stop = np.zeros(1, np.bool_)
        pool = ThreadPoolExecutor(threads, initializer=setattr, initargs=(_thread, "stop", stop))
        try:
            yield from _in_order(pool, function, tasks, 16 * threads)
        finally:
            stop[0] = True
            pool.shutdown(wait=False, cancel_futures=True)


def _in_order(
    executor: Executor, function: Callable[[Task], Result], tasks: Iterable[Task], ahead: int
) -> Generator[Result, None, None]:
    pending: deque[Future[Result]] = deque()
    try:
        for task in tasks:
            pending.append(executor.submit(function, task))
            if len(pending) >= ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()
