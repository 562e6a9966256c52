"""Writing a file so that a crash leaves either the old one or the whole new one."""

import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from pepbayes.errors import OptionError, WriteError

_partial_files: set[Path] = set()


def real_path(path: str | os.PathLike[str]) -> Path:
    """The file that a user's path means, after `~` and symbolic links."""
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise OptionError(f"A file's path is needed, not {path!r}.")
    return Path(os.path.realpath(os.path.expanduser(path)))


def check_writable(path: str | os.PathLike[str]) -> Path:
    """Refuse a path that cannot become a file, before any long work. Return its `real_path`."""
    target = real_path(path)
    try:
        obstacle = _obstacle(target)
    except OSError as error:
        obstacle = error.strerror
    if obstacle:
        link = f" (a link to {str(target)!r})" * os.path.islink(os.path.expanduser(path))
        raise OptionError(f"Cannot write {str(path)!r}{link}: {obstacle}.")
    return target


def _obstacle(target: Path) -> str | None:
    if not target.parent.is_dir():
        return "its folder does not exist"
    with suppress(FileNotFoundError):
        mode = target.stat().st_mode
        if stat.S_ISDIR(mode):
            return "it is a folder"
        if not stat.S_ISREG(mode):
            return "it is not an ordinary file"
        # A rename ignores the old file's permissions, and `access` ignores them for root.
        if not (mode & 0o222 and os.access(target, os.W_OK)):
            return "it is write-protected"
    return None if os.access(target.parent, os.W_OK) else "its folder is read-only"


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` only once it is complete and on disk."""
    target = check_writable(path)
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
    except OSError as error:
        raise WriteError(f"Cannot write {str(path)!r}: {error.strerror or error}.") from error
    finally:
        with suppress(OSError):
            partial.unlink()
        _partial_files.discard(partial)


def discard_partial_files() -> None:
    """Remove what `atomic_write` has begun, before an exit that gives it no chance to."""
    for partial in list(_partial_files):
        partial.unlink(missing_ok=True)
