"""How a file was read, as plain JSON, so that new rows can be read the same way.

A record holds the options that were given and that change what a cell means. Under "detected" it
holds what the file itself showed, which a few new rows may be too short to show again.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from pepbayes.errors import OptionError
from pepbayes.io.settings import ReadOptions

# These say where the table lies in one file, and nothing about the next.
_LAYOUT = ("delimiter", "sheet", "header_row", "drop_rows", "footer_rows")


@dataclass
class Detected:
    """The forms that a file was found to have."""

    delimiter: str | None = None
    decimal: str | None = None
    # The text columns with cells that alone would read otherwise: codes such as "038" beside
    # "V45", and the marks listed here, such as "-" beside "+".
    text: dict[str, list[str]] = field(default_factory=dict)


def to_record(options: ReadOptions, detected: Detected) -> dict[str, Any]:
    record = {
        name: list(value) if isinstance(value, tuple) else value
        for name, value in asdict(options).items()
        if value and name not in _LAYOUT
    }
    return record | {"detected": asdict(detected)}


def from_record(record: Mapping[str, Any], given: ReadOptions) -> tuple[ReadOptions, Detected]:
    """The options for new rows: those recorded, except where `given` contradicts them."""
    try:
        fields = dict(record)
        found = Detected(**fields.pop("detected", {}))
        ReadOptions(delimiter=found.delimiter, decimal=found.decimal)
        earlier = ReadOptions(**fields)
        # New rows need not have every column that was kept as text.
        text: dict[str, list[str]] = {name: [] for name in earlier.as_text} | {
            name: list(map(str, marks)) for name, marks in found.text.items()
        }
    except (TypeError, ValueError, AttributeError):
        raise OptionError(
            "The record of how the first file was read is damaged, or is not a fit's read_options."
        ) from None
    if given.decimal or given.thousands in (",", "."):
        thousands = None if earlier.thousands == given.decimal else earlier.thousands
        earlier = replace(earlier, decimal=None, thousands=thousands)
    merged = {name: value or getattr(earlier, name) for name, value in asdict(given).items()}
    merged |= {name: getattr(given, name) for name in (*_LAYOUT, "as_text")}
    for name, opposite in (("missing", "not_missing"), ("not_missing", "missing")):
        kept = [mark for mark in getattr(earlier, name) if mark not in getattr(given, opposite)]
        merged[name] = [*kept, *getattr(given, name)]
    return ReadOptions(**merged), replace(found, text=text)


def upgrade_record(old: Mapping[str, Any]) -> dict[str, Any]:
    """The record that means what a format 1 fit's did, whose marks replaced the usual ones."""
    options = ReadOptions(missing=old["missing"], as_text=old["as_text"])
    return to_record(replace(options, only_missing=bool(options.missing)), Detected())
