"""Numba's cache on disk, changed so that no fault in it can stop or alter an analysis.

Numba has no public way to do this, which is one reason for the ceiling on its version.
"""

import hashlib
import os
import pickle
import stat
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core import caching


@cache
def _source_digest() -> str:
    """Of the whole package: Numba watches only a kernel's own file, and would run old callees."""
    paths = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, paths))).hexdigest()


def make_private_folder(path: Path) -> None:
    """Create a folder, unless another user could put code in it or swap it for their own."""
    if not path.is_absolute():  # an unknown home leaves "~" as it is
        raise FileNotFoundError(path)
    path = Path(os.path.realpath(path))
    for folder in (*reversed(path.parents), path):
        folder.mkdir(0o700, exist_ok=True)
        status = folder.stat()
        # A group with its owner's number is that user's own. In a sticky folder, such as /tmp,
        # others can add entries but not replace ours.
        others = 0o002 if status.st_gid == status.st_uid else 0o022
        shared = status.st_mode & others and (folder == path or not status.st_mode & stat.S_ISVTX)
        if os.name == "posix" and (shared or status.st_uid not in (0, os.geteuid())):
            raise PermissionError(folder)


class _PrivateHomeLocator(caching.UserWideCacheLocator):
    def ensure_cache_path(self) -> None:
        make_private_folder(Path(self.get_cache_path()))
        super().ensure_cache_path()


class _Locations(caching.CompileResultCacheImpl):
    _locator_classes = (
        caching.UserProvidedCacheLocator,
        caching.InTreeCacheLocator,
        _PrivateHomeLocator,
    )


class _CheckedFiles(caching.IndexDataCacheFile):
    """Damaged machine code may still unpickle, and a failed write may leave the index pointing at
    another entry's file. So each entry carries a checksum, and says what it was compiled for.
    """

    def save(self, key: Any, data: Any) -> None:
        entry = self._dump(((self._version, self._source_stamp, key), data))
        super().save(key, (zlib.crc32(entry), entry))

    def load(self, key: Any) -> Any:
        with suppress(Exception):  # a damaged pickle can raise anything
            checksum, entry = super().load(key)
            if zlib.crc32(entry) == checksum:
                purpose, data = pickle.loads(entry)
                if purpose == (self._version, self._source_stamp, key):
                    return data
        return None

    def _load_index(self) -> dict[Any, str]:
        try:
            return dict(super()._load_index())
        except Exception:  # the next save replaces it
            return {}


class _Cache(caching.FunctionCache):
    _impl_class = _Locations

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _CheckedFiles(
            self.cache_path, self._impl.filename_base, _source_digest()
        )

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):  # a full disk, or names from a damaged index
            super().save_overload(signature, compiled)


def cache_for(function: Callable[..., Any]) -> Any:
    """A kernel's cache. If no folder will do, it keeps nothing, and each process compiles."""
    try:
        return _Cache(function)
    except RuntimeError:
        return caching.NullCache()
