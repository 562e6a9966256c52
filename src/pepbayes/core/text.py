"""Text for terminals and tables."""

from collections.abc import Sequence
from typing import TextIO

from rich.cells import cell_len


class Remark(str):
    """A note that says what was done. Every other note is a warning."""


def printable(text: str) -> str:
    """The text with control characters spelt out, so that a name cannot steer a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def split_list(text: str, separators: str = ",") -> list[str]:
    """The items of a list, in which a separator within brackets or backticks does not count."""
    items, depth, quoted = [""], 0, False
    for c in text:
        quoted ^= c == "`"
        depth += 0 if quoted else (c in "([") - (c in ")]")
        if c in separators and not (depth or quoted):
            items.append("")
        else:
            items[-1] += c
    return [item.strip() for item in items]


def encodable(text: str, stream: TextIO) -> str:
    """The text with the characters that the stream's encoding lacks spelt out."""
    encoding = getattr(stream, "encoding", None) or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def padded(cells: Sequence[str], right: bool = False, least: int = 0) -> list[str]:
    """A column's cells at one width on the screen, aligned left or right."""
    width = max(least, *map(cell_len, cells))
    pads = (" " * (width - cell_len(cell)) for cell in cells)
    return [pad + cell if right else cell + pad for cell, pad in zip(cells, pads, strict=True)]
