"""Where a command's words go: results to standard output or files, messages to standard error."""

import json
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TextIO

from pepbayes.core.files import check_writable
from pepbayes.errors import OptionError


def show(text: str) -> None:
    """Print a result. Users' names in it must already be printable, as in a `Text`."""
    _write(text.removesuffix("\n"), sys.stdout)


def show_json(result: Any) -> None:
    """Print plain values as one JSON object."""
    show(json.dumps(result, indent=2, allow_nan=False))


def tell(message: str) -> None:
    """Print a message on standard error, with any control characters spelt out."""
    spelt = (c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in message)
    _write("".join(spelt), sys.stderr)


def _write(text: str, stream: TextIO) -> None:
    try:
        print(text, file=stream, flush=True)
    except BrokenPipeError:  # the reader has seen enough, but files may still be due
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[str | Path] = ()) -> None:
    """Before any long work, refuse outputs that cannot be written or would replace data.

    An input is a path, or "-" for standard input. Outputs that are None were not asked for.
    """
    taken = {_identity(source): "an input" for source in inputs}
    for path in filter(None, outputs):
        if str(path) == "-":
            raise OptionError("An output needs the name of a file, not '-'.")
        check_writable(path)
        if path.exists() and not path.is_file():
            raise OptionError(f"Cannot write {str(path)!r}: it is not an ordinary file.")
        if (identity := _identity(path)) in taken:
            raise OptionError(f"Cannot write {str(path)!r}: it is also {taken[identity]}.")
        taken[identity] = "another output"


def _identity(path: str | Path) -> object:
    """What is equal for all names of one file, links and `< file` included."""
    try:
        status = os.fstat(sys.stdin.fileno()) if path == "-" else os.stat(os.path.expanduser(path))
    except OSError:
        return os.path.realpath(path)
    return status.st_dev, status.st_ino
