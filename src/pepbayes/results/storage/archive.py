"""The zip archive that holds a fit's contents, of any format version."""

import json
import os
import zipfile

import numpy as np

from pepbayes.core.files import atomic_write, real_path
from pepbayes.errors import DataError
from pepbayes.results.storage import contents, format1
from pepbayes.results.storage.contents import FORMAT, FORMAT_VERSION, Arrays, Saved
from pepbayes.results.storage.rebuilding import rebuild, require


def write(path: str | os.PathLike[str], saved: Saved) -> None:
    """Write atomically."""
    document, groups = contents.of(saved)
    with (
        atomic_write(path) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        archive.writestr("fit.json", json.dumps(document, indent=1, default=np.generic.item))
        for group, arrays in groups.items():
            for name, array in arrays.items():
                with archive.open(f"{group}/{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)


def read(path: str | os.PathLike[str]) -> Saved:
    """Read and check a file."""
    file, name = real_path(path), repr(os.fspath(path))
    try:
        with zipfile.ZipFile(file) as archive:
            document = json.loads(archive.read("fit.json"))
            require(document["format"] == FORMAT)
            if document["format_version"] <= FORMAT_VERSION:
                groups = _read_groups(archive)
                if document["format_version"] == 1:
                    format1.upgrade(document, groups)
                return rebuild(document, groups)
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise DataError(f"Cannot open {name}: {error.strerror}.") from None
    except Exception as error:  # zipfile and NumPy raise a dozen kinds of error on damage
        raise DataError(f"{name} is damaged, or is not a saved pepbayes fit.") from error
    raise DataError(
        f"{name} has format version {document['format_version']}, which is newer than this "
        f"pepbayes can read ({FORMAT_VERSION}). Upgrade pepbayes."
    )


def _read_groups(archive: zipfile.ZipFile) -> dict[str, Arrays]:
    groups: dict[str, Arrays] = {}
    for entry in archive.namelist():
        if entry != "fit.json":
            group, name = entry.removesuffix(".npy").split("/")
            with archive.open(entry) as member:
                groups.setdefault(group, {})[name] = np.lib.format.read_array(
                    member, allow_pickle=False
                )
                require(not member.read(1))  # reading to the end also verifies the checksum
    return groups
