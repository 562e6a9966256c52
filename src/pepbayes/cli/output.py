"""Where a command's words go: results to standard output or files, messages to standard error."""

import json
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TextIO

from pepbayes.core.files import check_writable, real_path
from pepbayes.core.text import encodable
from pepbayes.errors import OptionError, WriteError

_lost_output: list[OSError] = []


def show(text: str) -> None:
    """Print a result. Users' names in it must already be printable, as in a `Text`."""
    _write(text.removesuffix("\n") + "\n", sys.stdout)


def show_json(result: Any) -> None:
    """Print plain values as one JSON object."""
    show(json.dumps(result, indent=2, allow_nan=False))


def tell(message: str) -> None:
    """Print a message on standard error, with any control characters spelt out."""
    spelt = (c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in message)
    _write("".join(spelt) + "\n", sys.stderr)


def _write(text: str, stream: TextIO) -> None:
    try:
        print(encodable(text, stream), end="", file=stream, flush=True)
    except OSError as error:  # files may still be due, so the command goes on
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())
        # A broken pipe means only that the reader has seen enough.
        if stream is sys.stdout and not isinstance(error, BrokenPipeError):
            _lost_output.append(error)


def finish_output() -> None:
    """Once a command's files are written, report any result that could not be printed."""
    _write("", sys.stdout)
    _write("", sys.stderr)
    if _lost_output:
        raise WriteError(f"Cannot write to standard output: {_lost_output.pop().strerror}.")


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[str | Path] = ()) -> None:
    """Before any long work, refuse outputs that cannot be written or would replace data.

    An input is a path, or "-" for standard input. Outputs that are None were not asked for.
    """
    taken = {_identity(source): "an input" for source in inputs}
    for path in filter(None, outputs):
        if str(path) == "-":
            raise OptionError("An output needs the name of a file, not '-'.")
        check_writable(path)
        if (identity := _identity(path)) in taken:
            raise OptionError(f"Cannot write {str(path)!r}: it is also {taken[identity]}.")
        taken[identity] = "another output"


def _identity(path: str | Path) -> object:
    """What is equal for all names of one file, links and `< file` included."""
    try:
        status = os.fstat(sys.stdin.fileno()) if path == "-" else os.stat(real_path(path))
    except OSError:
        return real_path(path)
    return status.st_dev, status.st_ino
