"""The pieces of a page. They hold plain text, which only the template turns into HTML."""

from __future__ import annotations

import base64
import io
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pepbayes.plot import style
from pepbayes.results.figures import Estimate

# Text is left to the browser, whose fonts know more scripts. The salt makes pages reproducible.
_SETTINGS = {"svg.fonttype": "none", "svg.hashsalt": "pepbayes", "font.size": 10}
_WIDTH = 5.4  # inches: narrow, so that text is still legible when a phone shrinks it
_NO_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])
_ONE_AT_A_TIME = threading.Lock()  # matplotlib's settings are shared by all threads

Cell = str | Estimate


@dataclass(frozen=True)
class Paragraph:
    text: str
    kind: ClassVar[str] = "paragraph"


@dataclass(frozen=True)
class Bullets:
    caption: str
    items: Sequence[str]
    kind: ClassVar[str] = "list"


@dataclass(frozen=True)
class TablePart:
    """Columns of text by heading. The first names the rows. A folded table opens on a click."""

    caption: str
    columns: Mapping[str, Sequence[Cell]]
    folded: bool = False
    kind: ClassVar[str] = "table"

    @property
    def rows(self) -> list[tuple[Cell, ...]]:
        return list(zip(*self.columns.values(), strict=True))


@dataclass(frozen=True)
class Picture:
    """`description` is for those who cannot see it, and `caption` says how to read it."""

    description: str
    caption: str
    svg_base64: str
    kind: ClassVar[str] = "picture"

    @staticmethod
    def of(
        description: str, caption: str, draw: Callable[..., Axes], rows: int | None = None
    ) -> Picture:
        """Call `draw(ax=...)` on a figure that pyplot never hears of, whatever the user's style."""
        svg = io.BytesIO()
        with (
            _ONE_AT_A_TIME,
            matplotlib.style.context(["default", _SETTINGS]),
            warnings.catch_warnings(),
        ):
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
            figure = Figure((_WIDTH, 0.88 * style.height(rows)), layout="constrained")
            draw(ax=figure.add_subplot())
            figure.savefig(svg, format="svg", metadata=_NO_METADATA)
        return Picture(description, caption, base64.b64encode(svg.getvalue()).decode())


Part = Paragraph | Bullets | TablePart | Picture
