"""Progress and time left for long runs, on standard error."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from numba.core import event

QUIET_SECONDS = 1.5


def duration(seconds: float) -> str:
    """A rough length of time in words."""
    for unit, length in (("years", 31_557_600), ("days", 86_400), ("hours", 3600), ("min", 60)):
        if seconds >= 2 * length:
            count = seconds / length
            return f"{count:,.0f} {unit}" if count < 1e6 else f"{count:.0e} {unit}"
    return f"{max(seconds, 1):.0f} s"


def _say(text: str) -> None:
    with suppress(OSError):  # a full log must not stop the work
        print(text, end="", file=sys.stderr, flush=True)


class Progress:
    """A line that appears once a job has run for a moment. Use it as a context manager."""

    def __init__(self, label: str, shown: bool, done: float = 0.0) -> None:
        self._label, self._shown = label, shown
        self._first = (time.monotonic(), done)
        self._due = time.monotonic() + QUIET_SECONDS
        self._redraws = shown and (sys.stderr.isatty() or "ipykernel" in sys.modules)
        self._width = 0
        self._timed = False

    def update(self, done: float) -> None:
        """Report that the share `done` of the job is finished."""
        now = time.monotonic()
        if not self._timed:  # the first step may have compiled, so it says little about the rest
            self._first, self._timed = (now, done), True
        start, done_at_start = self._first
        if not self._shown or now < self._due or not done_at_start < done < 1:
            return
        left = (now - start) * (1 - done) / (done - done_at_start)
        line = f"{self._label}: {done:.0%}, about {duration(left)} left"
        if self._redraws:
            self._width = max(self._width, len(line))
        _say(f"\r{line:<{self._width}}" if self._redraws else f"{line}\n")
        self._due = now + (0.2 if self._redraws else max(5.0, (now - start) / 5))

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *exception: object) -> None:
        if self._width:
            _say(f"\r{'':<{self._width}}\r")


class _CompilationNotice(event.Listener):
    given = False

    def on_start(self, compilation: Any) -> None:
        if not _CompilationNotice.given:
            _CompilationNotice.given = True
            when = (
                "and only the first time"
                if compilation.data["dispatcher"].stats.cache_path
                else "on every run until NUMBA_CACHE_DIR names a folder of your own"
            )
            _say(f"Compiling for this processor. This takes some seconds, {when}.\n")

    def on_end(self, _: Any) -> None:
        pass


@contextmanager
def announce_compilation(shown: bool) -> Iterator[None]:
    """Say why nothing seems to happen if a kernel has to be compiled."""
    if not shown:
        yield
        return
    with event.install_listener("numba:compile", _CompilationNotice()):
        yield
