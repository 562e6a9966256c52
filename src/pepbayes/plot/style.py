"""What all plots share: colours, axes, and labels that stay text."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import Any, Literal

from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, StrMethodFormatter

from pepbayes.core.text import printable
from pepbayes.results.figures import probability as probability

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, VERMILION = "#0072B2", "#E69F00", "#009E73", "#D55E00"
PURPLE, SKY, BLACK = "#CC79A7", "#56B4E9", "#222222"
GREY, MID_GREY, LIGHT_GREY = "#6E6E6E", "#B4B4B4", "#E4E4E4"
COLOURS = (BLUE, ORANGE, GREEN, VERMILION, PURPLE, SKY, BLACK)
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")

WIDTH, HEIGHT = 6.4, 3.8  # inches
# Properties for any text that holds a user's words, in which `$` must not start mathematics.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
GUIDE: dict[str, Any] = {"color": GREY, "lw": 0.8, "ls": (0, (4, 3)), "zorder": 1.5}

_ROW_HEIGHT = 0.29
_MARGINS = 1.3
_LINE = 26  # characters


def axes(ax: Axes | None, rows: int | None = None) -> Axes:
    """The given axes, or those of a new pyplot figure, with the frame that all plots have."""
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.figure(layout="constrained", figsize=(WIDTH, height(rows))).add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_axisbelow(True)
    return ax


def height(rows: int | None) -> float:
    """Inches for a figure with that many named rows, or with none."""
    return HEIGHT if rows is None else _MARGINS + _ROW_HEIGHT * max(rows, 3)


def shorten(name: str, most: int = 2 * _LINE) -> str:
    """A name on one line. A long one loses its middle, since names often differ at the end."""
    text = printable(name)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def name_rows(ax: Axes, names: Sequence[str], total: int | None = None, of: str = "terms") -> None:
    """Name the rows 0, 1, ... from the top, and say so if they are only some of `total`."""
    labels = [_wrap(shorten(name)) for name in names]
    ax.set_yticks(range(len(names)), labels, linespacing=1.0, **PLAIN)
    for label in ax.get_yticklabels():
        if "\n" in label.get_text():
            label.set_fontsize("small")
    ax.set_ylim(max(len(names), 1) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    if total is not None and total > len(names):
        ax.set_ylabel(f"{len(names):,} of {total:,} {of}", color=GREY)


def _wrap(text: str) -> str:
    lines = textwrap.wrap(text, _LINE)
    if len(text) <= _LINE or not lines:
        return text
    return "\n".join(lines if len(lines) == 2 else [text[:_LINE], text[_LINE:]])


def note_rows(ax: Axes, notes: Sequence[str], heading: str = "") -> None:
    """A column of short notes to the right of the rows."""
    reach = max(36, 8 + 4.9 * max(map(len, notes), default=0))  # points
    look: dict[str, Any] = {"xytext": (reach, 0), "textcoords": "offset points", "ha": "right"}
    look |= {"size": "small", "color": GREY, **PLAIN}
    for row, note in enumerate(notes):
        ax.annotate(note, (1, row), xycoords=("axes fraction", "data"), va="center", **look)
    if heading:
        ax.annotate(heading, (1, 1), xycoords="axes fraction", va="bottom", **look)


def guide(ax: Axes, *, x: float | None = None, y: float | None = None) -> None:
    """A dashed line to judge values against."""
    if x is not None:
        ax.axvline(x, **GUIDE)
    if y is not None:
        ax.axhline(y, **GUIDE)


def ratio_axis(ax: Axes, which: Literal["x", "y"]) -> None:
    """Make an axis logarithmic, once all is drawn, with plain numbers at a few ticks."""
    ax.set(**{f"{which}scale": "log"})
    ax.autoscale_view()
    axis = getattr(ax, f"{which}axis")
    low, high = axis.get_view_interval()
    if high < 6 * low:
        axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    else:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 150 * low else (1,), numticks=7))
    axis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axis.set_minor_locator(NullLocator())


def legend(ax: Axes, columns: int = 3, **options: Any) -> None:
    """A legend above the axes, where it hides nothing."""
    drawn = ax.legend(
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=columns,
        frameon=False,
        fontsize="small",
        borderaxespad=0.2,
        borderpad=0.2,
        columnspacing=1.2,
        handlelength=1.4,
        handletextpad=0.5,
        **options,
    )
    for text in (*drawn.get_texts(), drawn.get_title()):
        text.set(**PLAIN)
