"""Times to an event: survival curves, and whether a hazard ratio holds at all times."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogFormatter, StrMethodFormatter

from pepbayes.errors import DataError
from pepbayes.plot import style
from pepbayes.plot.choice import check_fit
from pepbayes.results.averaged import Model
from pepbayes.results.coefficients import position
from pepbayes.results.fit import Fit

_Z = 1.96


def survival(
    fit: Fit, new: Any, ax: Axes | None = None, *, level: float = 0.95, model: Model = "average"
) -> Axes:
    """The survival curve of each row of `new`, with its pointwise interval.

    Args:
        fit: The result of `pb.select` with family="cox".
        new: A table of up to seven rows. Its index names the curves.
        ax: The axes to draw on; by default those of a new figure.
        level: The probability of the interval.
        model: "average", "best", "median" or a list of terms.
    """
    check_fit(fit)
    rows = fit.predict(new, model=model, scale="link").index
    if not 1 <= len(rows) <= len(style.COLOURS):
        raise DataError(f"Give 1 to {len(style.COLOURS)} rows to draw, not {len(rows):,}.")
    table = fit.predict(new, level, model=model, times="all")
    time = np.append(0, table.index.unique(-1))
    curves = table[["mean", "lower", "upper"]].to_numpy().reshape(len(rows), -1, 3)
    ax = style.axes(ax)
    for name, curve, colour in zip(rows, curves, style.COLOURS, strict=False):
        mean, lower, upper = np.vstack([np.ones(3), curve]).T
        ax.fill_between(time, lower, upper, step="post", color=colour, alpha=0.15, lw=0)
        label = f"Row {name}" if isinstance(name, int) else style.shorten(str(name), 24)
        # A legend leaves out labels that start with an underscore.
        ax.step(time, mean, where="post", color=colour, label=f" {label}")
    ax.set(xlim=(0, None), ylim=(0, 1.02), ylabel="Probability of no event yet")
    ax.set_xlabel(_time(fit), **style.PLAIN)
    style.legend(ax, 4)
    return ax


def proportional_hazards(fit: Fit, column: str, ax: Axes | None = None) -> Axes:
    """A column's hazard ratio in periods with equal numbers of events, and over all time.

    The latter is from the models that have the column.
    A trend means that the hazards are not proportional. The other slopes stay at their means.
    The fit must hold its rows.
    """
    check_fit(fit)
    analysis, table = fit.analysis, fit.coefficients()
    if (design := analysis.design) is None:
        raise DataError("This check needs the fitted rows. Save the fit with rows=True.")
    at = position(column, table.index, analysis.space.terms, analysis.columns)
    beta = table["mean"].to_numpy()[analysis.family.n_nuisance :]
    beta = np.where(np.arange(len(beta)) == at, np.nan_to_num(table["mean_given"].iloc[at]), beta)
    used = np.union1d(np.flatnonzero(beta), min(at, len(beta) - 1))
    x = np.ascontiguousarray((design.x[:, used] - design.x[:, used].mean(axis=0)).T)
    first, last, *by_column = analysis.family.slopes_by_period(x, design.response, beta[used])
    slope, error = (values[:, used.searchsorted(at)] for values in by_column)
    ax, middle = style.axes(ax), (first + last) / 2
    ax.hlines(np.exp(slope), first, last, style.SKY, lw=1.4)
    ax.vlines(middle, np.exp(slope - _Z * error), np.exp(slope + _Z * error), style.BLUE, lw=1.4)
    ax.plot(middle, np.exp(slope), "o", ms=5, color=style.BLUE, label="By period, 95% interval")
    ax.axhline(np.exp(beta[at]), label="Over all time", **style.GUIDE)
    ax.set_yscale("log")
    ax.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    ax.yaxis.set_minor_formatter(_PlainMinorTicks(minor_thresholds=(2, 0.5)))
    ax.set_xlabel(_time(fit), **style.PLAIN)
    ax.set_ylabel(f"Hazard ratio of {style.shorten(column, 26)}", **style.PLAIN)
    style.legend(ax)
    return ax


class _PlainMinorTicks(LogFormatter):
    def __call__(self, x: float, pos: int | None = None) -> str:
        return super().__call__(x, pos) and f"{x:.4g}"


def _time(fit: Fit) -> str:
    return style.shorten(fit.analysis.encoder.response.parts[1].expression.name)
