"""The state of a long enumeration, kept on disk so that it can go on after a crash."""

from __future__ import annotations

import hashlib
import os
import time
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
        target = check_writable(path)
        self._path, self._fingerprint = path, fingerprint
        self._due = 0.0
        self.state = self._read(target) if target.exists() else None

    def save(self, state: Mapping[str, Any], final: bool = False) -> None:
        """Write the state, unless the last write was moments ago."""
        if final or self._is_due():
            start = time.monotonic()
            with atomic_write(self._path) as file:
                np.savez(file, fingerprint=self._fingerprint, checksum=_checksum(state), **state)
            # A large state is saved less often.
            self._due = start + max(_SECONDS_BETWEEN_SAVES, 20 * (time.monotonic() - start))

    def _is_due(self) -> bool:
        return time.monotonic() >= self._due

    def _read(self, target: Path) -> dict[str, Any]:
        try:
            with target.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
                state = {name: arrays[name] for name in arrays}
            fingerprint = str(state.pop("fingerprint"))
        except Exception:  # zipfile and NumPy raise a dozen kinds of error on damage
            raise self._unreadable() from None
        if fingerprint != self._fingerprint:
            raise OptionError(
                f"The checkpoint {str(self._path)!r} comes from other data, other settings or "
                "another version of pepbayes. It was left as it is; name another file."
            )
        if str(state.pop("checksum", "")) != _checksum(state):
            raise self._unreadable()
        return state

    def _unreadable(self) -> OptionError:
        return OptionError(
            f"{str(self._path)!r} exists and is not a readable checkpoint. "
            "It was left as it is; name another file."
        )


def _checksum(state: Mapping[str, Any]) -> str:
    """The archive's own checksums miss a lost array, or one whose header was shortened."""
    digest = hashlib.sha256()
    for name in sorted(state):
        array = np.asarray(state[name])
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode() + array.tobytes())
    return digest.hexdigest()
