"""Text for terminals and tables."""

from collections.abc import Sequence
from typing import TextIO

from rich.cells import cell_len


def printable(text: str) -> str:
    """The text with control characters spelt out, so that a name cannot steer a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def encodable(text: str, stream: TextIO) -> str:
    """The text with the characters that the stream's encoding lacks spelt out."""
    encoding = getattr(stream, "encoding", None) or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def padded(cells: Sequence[str], right: bool = False, least: int = 0) -> list[str]:
    """A column's cells at one width on the screen, aligned left or right."""
    width = max(least, *map(cell_len, cells))
    pads = (" " * (width - cell_len(cell)) for cell in cells)
    return [pad + cell if right else cell + pad for cell, pad in zip(cells, pads, strict=True)]
