"""What all plots share: colours, axes, and labels that stay text."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes

from pepbayes.results.summary import printable

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, VERMILION = "#0072B2", "#E69F00", "#009E73", "#D55E00"
PURPLE, SKY, BLACK = "#CC79A7", "#56B4E9", "#222222"
GREY, LIGHT_GREY = "#6E6E6E", "#E4E4E4"
COLOURS = (BLUE, ORANGE, GREEN, VERMILION, PURPLE, SKY, BLACK)
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")

WIDTH, HEIGHT = 6.4, 3.8  # inches
# Properties for any text that holds a user's words, in which `$` must not start mathematics.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}

_ROW_HEIGHT = 0.27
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
    ax.set_yticks(range(len(names)), labels, linespacing=0.9, **PLAIN)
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
    for text in drawn.get_texts():
        text.set(**PLAIN)
