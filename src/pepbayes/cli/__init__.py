"""The command line. Commands import the library only when they run, so that --help is quick."""

import os
import sys
import threading
from collections.abc import Sequence
from concurrent.futures import Future, wait

from pepbayes.cli.output import finish_output, tell
from pepbayes.core.files import discard_partial_files
from pepbayes.errors import PepBayesError

BAD_INPUT = 2
INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. Without `argv`, act as the whole program."""
    if argv is not None:
        return _run(argv)
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # closed by the caller
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    status: Future[int] = Future()

    def work() -> None:
        try:
            status.set_result(_run(sys.argv[1:]))
        except BaseException as error:
            status.set_exception(error)

    # Python handles Ctrl-C on the main thread and only between calls, while one call to the
    # compiler lasts seconds. So this thread only waits, and leaves without joining the others.
    try:
        threading.Thread(target=work, daemon=True).start()
        while not status.done():
            wait([status], timeout=0.1)
    except KeyboardInterrupt:
        try:
            tell("\nInterrupted.")
            discard_partial_files()
        finally:
            os._exit(INTERRUPTED)
    return status.result()


def _run(argv: Sequence[str]) -> int:
    from pepbayes.cli.app import parse

    try:
        try:
            parse(argv)()
        finally:
            finish_output()
    except (PepBayesError, OSError) as error:
        tell(f"pepbayes: {error}")
    except MemoryError:
        tell("pepbayes: There is not enough memory. Use fewer rows, terms or draws.")
    else:
        return 0
    return BAD_INPUT
