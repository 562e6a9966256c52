"""The mean prediction against one variable: as a curve, or level by level."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from pepbayes.core.checks import check_number
from pepbayes.errors import OptionError
from pepbayes.io.table import Level
from pepbayes.plot import style
from pepbayes.plot.choice import check_fit
from pepbayes.results import effect_text, effects
from pepbayes.results.averaged import Model
from pepbayes.results.figures import interval_heading
from pepbayes.results.fit import Fit
from pepbayes.results.variables import grid

MOST_LINES = 12
_MOST_LEVELS = 60
_MOST_BANDS = 5


def curve(
    fit: Fit,
    variable: str,
    ax: Axes | None = None,
    *,
    data: Any = None,
    by: str | Sequence[str] | None = None,
    at: Sequence[Level] | None = None,
    level: float = 0.95,
    model: Model = "average",
    original_scale: bool = False,
    per_exposure: bool = False,
    times: ArrayLike | None = None,
    frequencies: str | ArrayLike | None = None,
) -> Axes:
    """`fit.means` along the central 95% of a number, with a pointwise band.

    A factor has a point and an interval for each level. There is a line for each stratum, and for
    each class or time. A conditional logistic fit shows odds ratios. The arguments are those of
    `fit.means`. Outside linear models the average is over 400 representative rows of each stratum,
    and 1,000 draws.
    """
    check_fit(fit)
    check_number("level", level, below=1)
    how = fit.standardisation(variable, model, original_scale, per_exposure, times)
    population = how.population(data, by, frequencies)
    levels = how.variable.levels(population.rows)
    if at is None and levels is None:
        at = grid(population.numbers(variable), population.cases)
    if len(population.strata) > MOST_LINES or (at is None and len(levels or ()) > _MOST_LEVELS):
        raise OptionError(
            f"A plot has room for {MOST_LINES} strata and {_MOST_LEVELS} levels. Choose levels "
            "with at, or pass only some of the rows."
        )
    table = effects.means(replace(how, sketch=True), population, at, level)
    ax = style.axes(ax)
    lines = _lines(table)
    (_draw_curves if levels is None else _draw_levels)(ax, lines)
    if how.analysis.family.relative:
        style.guide(ax, y=1)
        style.ratio_axis(ax, "y")
    ax.set_xlabel(style.shorten(variable), **style.PLAIN)
    label = f"{style.shorten(effect_text.title(table), 40)}\n({interval_heading(level)})"
    ax.set_ylabel(label, **style.PLAIN)
    if table.index.nlevels > 1:
        title = style.shorten(", ".join(table.index.names[:-1]))
        style.legend(ax, 4, title=title, title_fontsize="small", alignment="right")
    return ax


def interaction(fit: Fit, variable: str, by: str, ax: Axes | None = None, **options: Any) -> Axes:
    """The means of `variable`, with a line for each level of `by`, or each third of a number.

    In a linear model the lines are parallel where the two do not interact. Elsewhere the link bends
    them even so. The options are those of `curve`.
    """
    if by is None:
        raise OptionError("by must name the variable whose levels get a line each.")
    return curve(fit, variable, ax, by=by, **options)


def _lines(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    if not (outer := list(range(table.index.nlevels - 1))):
        return {"": table}
    groups = table.groupby([table.index.get_level_values(at) for at in outer], sort=False)
    # A label that starts with an underscore would be left out of the legend.
    return {
        " " + style.shorten(", ".join(map(str, key)), 24): rows.droplevel(outer)
        for key, rows in groups
    }


def _draw_curves(ax: Axes, lines: dict[str, pd.DataFrame]) -> None:
    for place, (label, rows) in enumerate(lines.items()):
        rows = rows.sort_index()
        x, (lap, colour) = rows.index.to_numpy(float), divmod(place, len(style.COLOURS))
        look: dict[str, Any] = {"color": style.COLOURS[colour]}
        ax.plot(x, rows[effect_text.centre(rows)], "--" if lap else "-", label=label, **look)
        alpha = 0.18 if len(lines) <= _MOST_BANDS else 0.07
        ax.fill_between(x, rows["lower"], rows["upper"], alpha=alpha, lw=0, **look)


def _draw_levels(ax: Axes, lines: dict[str, pd.DataFrame]) -> None:
    shifts = (np.arange(len(lines)) - (len(lines) - 1) / 2) * min(0.07, 0.5 / len(lines))
    looks = zip(shifts, cycle(style.COLOURS), cycle(style.MARKERS))
    for (label, rows), (shift, colour, marker) in zip(lines.items(), looks, strict=True):
        x, joined = np.arange(len(rows)) + shift, "-" if len(lines) > 1 else ""
        ax.vlines(x, rows["lower"], rows["upper"], colour, lw=1.4)
        y = rows[effect_text.centre(rows)]
        ax.plot(x, y, marker + joined, color=colour, ms=5, lw=1.1, label=label)
    names = [style.shorten(str(name), 20) for name in rows.index]
    crowded = len(names) * max(map(len, names)) > 48
    turn: dict[str, Any] = (
        {"rotation": 60, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    )
    ax.set_xticks(range(len(names)), names, **turn, **style.PLAIN)
    ax.set_xlim(-0.4, len(names) - 0.6)
