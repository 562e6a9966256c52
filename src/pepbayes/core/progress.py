"""Progress and time left for long runs, on standard error."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from numba.core import event

QUIET_SECONDS = 1.5
_TICK = 0.2
_thread = threading.local()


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


class _Line:
    """The line of one thread's jobs. It shows the innermost, even while that reports nothing."""

    def __init__(self) -> None:
        self.jobs: list[Progress] = []
        self._start = time.monotonic()
        self._due, self._width = self._start + QUIET_SECONDS, 0
        self._redraws = bool(sys.stderr and sys.stderr.isatty()) or "ipykernel" in sys.modules
        self._lock, self._closed = threading.Lock(), threading.Event()
        threading.Thread(target=self._tick, daemon=True).start()

    def _tick(self) -> None:
        while not self._closed.wait(_TICK):
            self.show()

    def show(self) -> None:
        with self._lock:
            now, jobs = time.monotonic(), self.jobs[-1:]
            if now < self._due or not jobs or self._closed.is_set():
                return
            text = jobs[0].text(now - self._start)
            if self._redraws:
                self._width = max(self._width, len(text))
            _say(f"\r{text:<{self._width}}" if self._redraws else f"{text}\n")
            self._due = now + (_TICK if self._redraws else max(5.0, (now - self._start) / 5))

    def make_way(self) -> None:
        """For another message, which will do for a while."""
        with self._lock:
            if self._width:
                _say(f"\r{'':<{self._width}}\r")
            self._due, self._width = max(self._due, time.monotonic() + 5.0), 0

    def close(self) -> None:
        self._closed.set()
        self.make_way()


class Progress:
    """A line that appears once a job has run for a moment. Use it as a context manager."""

    def __init__(self, label: str, shown: bool, done: float = 0.0) -> None:
        self._label, self._shown = label, shown
        self._first: tuple[float, float] | None = None
        self._done, self._end = done, 0.0
        self._line: _Line | None = None

    def update(self, done: float) -> None:
        """Report that the share `done` of the job is finished."""
        now, self._done = time.monotonic(), done
        # The first step may have compiled, so it says little about the rest.
        start, done_at_start = self._first = self._first or (now, done)
        if self._line and done_at_start < done < 1:
            self._end = now + (now - start) * (1 - done) / (done - done_at_start)
            self._line.show()

    def text(self, seconds: float) -> str:
        """What to show, so long after the outermost job began."""
        if not self._end:
            return f"{self._label}: {duration(seconds)} so far"
        return (
            f"{self._label}: {self._done:.0%}, about {duration(self._end - time.monotonic())} left"
        )

    def __enter__(self) -> "Progress":
        if self._shown:
            self._line = _thread.line = getattr(_thread, "line", None) or _Line()
            self._line.jobs.append(self)
            _open.add(self._line)
        return self

    def __exit__(self, *exception: object) -> None:
        if line := self._line:
            line.jobs.remove(self)
            if not line.jobs:
                _thread.line = None
                _open.discard(line)
                line.close()


_open: set[_Line] = set()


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
            for line in list(_open):
                line.make_way()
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
