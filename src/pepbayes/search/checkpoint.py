"""The state of a long enumeration, kept on disk so that it can go on after a crash."""

from __future__ import annotations

import os
import time
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pepbayes.core.files import atomic_write, check_writable
from pepbayes.errors import OptionError

_SECONDS_BETWEEN_SAVES = 2.0


class Checkpoint:
    """A file of named arrays that belongs to one problem, known by its fingerprint."""

    def __init__(self, path: str | os.PathLike[str], fingerprint: str) -> None:
        check_writable(path)
        self._path, self._fingerprint = Path(path), fingerprint
        self._due = 0.0
        self.state = self._read() if self._path.exists() else None

    def save(self, state: Mapping[str, Any], final: bool = False) -> None:
        """Write the state, unless the last write was moments ago."""
        if final or self._is_due():
            start = time.monotonic()
            with atomic_write(self._path) as file:
                np.savez(file, fingerprint=self._fingerprint, **state)
            # A large state is saved less often.
            self._due = start + max(_SECONDS_BETWEEN_SAVES, 20 * (time.monotonic() - start))

    def _is_due(self) -> bool:
        return time.monotonic() >= self._due

    def _read(self) -> dict[str, Any]:
        try:
            with self._path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
                state = {name: arrays[name] for name in arrays}
            fingerprint = str(state.pop("fingerprint"))
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
            raise OptionError(
                f"{str(self._path)!r} exists and is not a readable checkpoint. "
                "It was left as it is; name another file."
            ) from None
        if fingerprint != self._fingerprint:
            raise OptionError(
                f"The checkpoint {str(self._path)!r} comes from other data, other settings or "
                "another version of pepbayes. It was left as it is; name another file."
            )
        return state
