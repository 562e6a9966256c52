"""The look that the studies' figures share."""

import io
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

BLUE, ORANGE, GREEN, GREY, PURPLE = "#0072b2", "#d55e00", "#009e73", "#555555", "#cc79a7"

# A colour for each family of priors; a circle for a fixed power, triangles for random ones.
PRIORS = {
    "pep": ("PEP", GREEN, "o"),
    "intrinsic": ("intrinsic", GREEN, "s"),
    "dr-pep": ("DR-PEP", BLUE, "o"),
    "dr-pep-hyper-delta-n": ("DR hyper-δ/n", BLUE, "^"),
    "dr-pep-hyper-delta": ("DR hyper-δ", BLUE, "v"),
    "cr-pep": ("CR-PEP", ORANGE, "o"),
    "cr-pep-hyper-delta-n": ("CR hyper-δ/n", ORANGE, "^"),
    "cr-pep-hyper-delta": ("CR hyper-δ", ORANGE, "v"),
    "g": ("g-prior", GREY, "o"),
    "hyper-g-n": ("hyper-g/n", GREY, "^"),
    "hyper-g": ("hyper-g", GREY, "v"),
}


def style() -> AbstractContextManager[None]:
    """Matplotlib's settings while the figures are drawn."""
    return mpl.rc_context(
        {
            "font.size": 9,
            "axes.titlesize": 9.5,
            "axes.titlelocation": "left",
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.grid": True,
            "axes.grid.axis": "y",
            "axes.axisbelow": True,
            "grid.color": "#e6e6e6",
            "legend.frameon": False,
            "legend.columnspacing": 1.1,
            "legend.handletextpad": 0.3,
            "figure.constrained_layout.use": True,
        }
    )


def spreads(ax: Axes, results: pd.DataFrame, by: str, levels: Sequence[float], value: str) -> None:
    """For each level and prior, mark the median, the quartiles and the 5% and 95% quantiles."""
    priors = [prior for prior in PRIORS if prior in set(results["prior"])]
    for shift, prior in zip(np.linspace(-0.36, 0.36, len(priors)), priors, strict=True):
        label, colour, marker = PRIORS[prior]
        groups = results[results["prior"] == prior].groupby(by)[value]
        low, q1, median, q3, high = (
            groups.quantile(q).reindex(levels) for q in (0.05, 0.25, 0.5, 0.75, 0.95)
        )
        x = np.arange(len(levels)) + shift
        ax.vlines(x, low, high, color=colour, linewidth=0.7, alpha=0.7)
        ax.vlines(x, q1, q3, color=colour, linewidth=3, alpha=0.55)
        ax.plot(x, median, marker, color=colour, markersize=4.5, label=label)
    for edge in np.arange(1, len(levels)) - 0.5:
        ax.axvline(edge, color="#e6e6e6", linewidth=0.8)
    ax.set_xticks(range(len(levels)), [f"{level:,g}" for level in levels])
    ax.set_xlim(-0.5, len(levels) - 0.5)


def legend(figure: Figure, columns: int) -> None:
    """One legend under the panels, with each label once."""
    entries = {}
    for ax in figure.axes:
        handles, labels = ax.get_legend_handles_labels()
        entries.update(zip(labels, handles, strict=True))
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=columns)


def save(figure: Figure, path: Path) -> None:
    """Write a PNG with a palette, which takes a third of the space."""
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=130)
    Image.open(buffer).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(
        path, optimize=True
    )
