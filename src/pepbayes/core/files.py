"""Writing a file so that a crash leaves either the old one or the whole new one."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from pepbayes.errors import OptionError

_partial_files: set[Path] = set()


def check_writable(path: str | os.PathLike[str]) -> None:
    """Refuse a path that cannot become a file, before any long work that is meant for it."""
    if not isinstance(path, str | os.PathLike):
        raise OptionError(f"A file's path is needed, not {path!r}.")
    target = Path(path)
    if target.is_dir():
        raise OptionError(f"Cannot write {str(path)!r}: it is a folder.")
    if not target.parent.is_dir():
        raise OptionError(f"Cannot write {str(path)!r}: its folder does not exist.")
    if not os.access(target.parent, os.W_OK):
        raise OptionError(f"Cannot write {str(path)!r}: its folder is read-only.")


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` only once it is complete and on disk."""
    check_writable(path)
    target = Path(path).resolve()
    partial = target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.partial")
    _partial_files.add(partial)
    try:
        with partial.open("xb") as file:
            if target.exists():
                partial.chmod(target.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
        _partial_files.discard(partial)


def discard_partial_files() -> None:
    """Remove what `atomic_write` has begun, before an exit that gives it no chance to."""
    for partial in list(_partial_files):
        partial.unlink(missing_ok=True)
