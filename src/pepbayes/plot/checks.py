"""Whether the fit describes the data: residuals, and observed against predicted values."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy import special

from pepbayes.core.arrays import Floats, Ints
from pepbayes.errors import DataError
from pepbayes.plot import style
from pepbayes.plot.choice import check_fit
from pepbayes.results.averaged import Model
from pepbayes.results.fit import Fit

FEWEST_IN_A_GROUP = 10
_MOST_GROUPS = 20
_MOST_VECTOR_POINTS = 3000


def residuals(
    fit: Fit,
    ax: Axes | None = None,
    *,
    data: Any = None,
    model: Model = "average",
    points: bool = True,
) -> Axes:
    """Residuals against fitted values, with their mean and spread in groups of rows.

    A curve in the means, or a fan in the spread, is something that the model misses.

    Args:
        fit: The result of `pb.select`.
        ax: The axes to draw on; by default those of a new figure.
        data: Rows with the response, such as held-out ones; by default those that were fitted,
            which a linear fit loaded from a file does not have.
        model: "average", "best", "median" or a list of terms.
        points: Whether to draw single rows too. Those of a binary response never are.
    """
    rows, group, points = _rows_and_groups(fit, data, model, points)
    ax, family = style.axes(ax), fit.analysis.family
    against = "link" if family.censored else "fitted"
    if points:
        _scatter(ax, rows[against], rows["residual"])
    if group is not None:
        by_group = rows.groupby(group)
        at, residual = by_group[against].mean(), by_group["residual"]
        mean, sd = residual.mean(), residual.std()
        # A group without events has hardly any spread, yet its mean is no surer for that.
        spread = sd if family.least_squares or family.censored else sd.clip(lower=1)
        half = special.stdtrit(residual.size() - 1, 0.975) * spread / residual.size() ** 0.5
        band: dict[str, Any] = {"color": style.SKY, "alpha": 0.25, "lw": 0, "zorder": 0.8}
        ax.fill_between(at, mean - sd, mean + sd, label="± 1 SD of the rows", **band)
        _group_means(ax, at, mean, mean - half, mean + half)
    style.guide(ax, y=0)
    ax.set_xlabel(
        "Log relative hazard" if family.censored else f"Fitted {_quantity(fit, rows)}",
        **style.PLAIN,
    )
    plain = "Residual" if (rows["weight"] == 1).all() else "Weighted residual"
    ax.set_ylabel(plain if family.least_squares else family.residual_name)
    style.legend(ax)
    return ax


def calibration(
    fit: Fit,
    ax: Axes | None = None,
    *,
    data: Any = None,
    model: Model = "average",
    points: bool = True,
) -> Axes:
    """Observed against predicted values in groups of rows, which should lie on the diagonal.

    The intervals are Jeffreys' for a probability or a rate, and Student's for a mean. The arguments
    are those of `residuals`.
    """
    rows, group, points = _rows_and_groups(fit, data, model, points)
    ax = style.axes(ax)
    if points and (group is None or not fit.analysis.family.censored):
        _scatter(ax, rows["fitted"], rows["observed"])
    if group is not None:
        weight = np.bincount(group, rows["weight"]).astype(float)
        predicted, observed = (
            np.bincount(group, rows["weight"] * rows[name]) / weight
            for name in ("fitted", "observed")
        )
        residual = rows["observed"] - rows["fitted"] - (observed - predicted)[group]
        squares = np.bincount(group, rows["weight"] * residual**2).astype(float)
        ends = fit.analysis.family.mean_interval(observed, weight, squares, np.bincount(group))
        lower, upper = np.minimum(ends[0], observed), np.maximum(ends[1], observed)
        _group_means(ax, predicted, observed, lower, upper)
    start = ax.get_xlim()[0] / 2 + ax.get_xlim()[1] / 2
    ax.axline((start, start), slope=1, label="Perfect agreement", **style.GUIDE)
    ax.set_xlabel(f"Predicted {_quantity(fit, rows)}", **style.PLAIN)
    ax.set_ylabel(f"Observed {_quantity(fit, rows)}", **style.PLAIN)
    style.legend(ax)
    return ax


def _rows_and_groups(
    fit: Fit, data: Any, model: Model, points: bool
) -> tuple[pd.DataFrame, Ints | None, bool]:
    """The residuals, each row's group if there are rows enough, and whether to draw the rows."""
    check_fit(fit)
    rows = fit.residuals(data, model=model).reset_index(drop=True)
    family = fit.analysis.family
    points = points and not ((family.has_trials or family.relative) and (rows["weight"] == 1).all())
    if len(rows) < (fewest := 1 if points else FEWEST_IN_A_GROUP):
        raise DataError(
            f"This check needs {fewest} or more complete rows, and there are {len(rows)}."
        )
    grouped = not points or len(rows) >= 3 * FEWEST_IN_A_GROUP
    # An early event makes a row's expected events few, so groups of those would show a pattern.
    order = rows["link" if family.censored else "fitted"].to_numpy()
    return rows, _groups(order) if grouped else None, points


def _groups(fitted: Floats) -> Ints:
    """Number rows by runs of their fitted values, in groups of nearly equal size.

    Equal values stay together: splitting them by row order would show that order as a pattern.
    """
    ordered, n = np.sort(fitted), len(fitted)
    count = min(round((n / 3) ** 0.5), _MOST_GROUPS, n // FEWEST_IN_A_GROUP)
    starts = [0]
    for goal in np.arange(1, count) * n // count:
        start = int(ordered.searchsorted(ordered[goal - 1], side="right"))
        if min(start - starts[-1], n - start) >= FEWEST_IN_A_GROUP:
            starts.append(start)
    return ordered[starts[1:]].searchsorted(fitted, side="right")


def _scatter(ax: Axes, x: pd.Series, y: pd.Series) -> None:
    many = len(x) > _MOST_VECTOR_POINTS
    look: dict[str, Any] = {
        "ms": 1.5 if many else 3.5,
        "mew": 0,
        "alpha": 0.5,
        "zorder": 0.7,
        "rasterized": many,
    }
    ax.plot(x, y, "o", color=style.GREY, label="Rows", **look)


def _group_means(ax: Axes, at: Any, mean: Any, lower: Any, upper: Any) -> None:
    ax.vlines(at, lower, upper, style.BLUE, lw=1.4)
    ax.plot(at, mean, "o", ms=5, color=style.BLUE, label="Group mean, 95% interval")


def _quantity(fit: Fit, rows: pd.DataFrame) -> str:
    weighted = not (rows["weight"] == 1).all()
    return style.shorten(fit.analysis.family.quantity(fit.response, weighted), 30)
