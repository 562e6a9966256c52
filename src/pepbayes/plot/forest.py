"""Estimates in rows, each with its interval and its figures."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from pepbayes.core.arrays import Floats
from pepbayes.errors import OptionError
from pepbayes.plot import style
from pepbayes.plot.choice import TOP, check_fit, shown_columns
from pepbayes.results import effect_text
from pepbayes.results.averaged import Model
from pepbayes.results.effects import SCALES
from pepbayes.results.figures import Estimate, interval_heading
from pepbayes.results.fit import Fit


def forest(
    result: Fit | pd.DataFrame,
    ax: Axes | None = None,
    *,
    level: float = 0.95,
    model: Model = "average",
    top: int | None = TOP,
    terms: Sequence[str] | None = None,
) -> Axes:
    """Ratios on a log axis: those of a fit's `coefficient_table`, or a table from `fit.effects`.

    A table of differences gets a plain axis. The options are those of `coefficients`, and apply
    only to a fit.
    """
    if isinstance(result, pd.DataFrame):
        if (level, model, top, terms) != (0.95, "average", TOP, None):
            raise OptionError("A table is drawn as it is. Give the options to fit.effects.")
        return _of_effects(result, ax)
    check_fit(result)
    table = result.coefficient_table(level, model)
    if not (what := table.attrs["ratio"]):
        raise OptionError(
            f"{result.analysis.family.title} regression has no ratios. Plot its coefficients, or "
            "give this a table from fit.effects."
        )
    slopes = table.iloc[result.analysis.family.n_nuisance :]
    shown, total = shown_columns(result, slopes, top, terms, slopes[f"{what}_ratio"].notna())
    rows = slopes.iloc[shown]
    values = rows[[f"{what}_ratio", "ratio_lower", "ratio_upper"]].to_numpy()
    label = f"{what.capitalize()} ratio ({interval_heading(level)})"
    return intervals(ax, list(rows["label"]), values, label, True, total)


def _of_effects(table: pd.DataFrame, ax: Axes | None) -> Axes:
    if table.attrs.get("scale") not in SCALES:
        raise OptionError("A forest plot is of a fit, or of a table from fit.effects.")
    *outer, _ = table.index.names
    names = [
        ", ".join([*(f"{name} {value}" for name, value in zip(outer, key, strict=False)), key[-1]])
        for key in table.index.to_frame().itertuples(index=False, name=None)
    ]
    values = table[[effect_text.centre(table), "lower", "upper"]].to_numpy()
    about, title = table.attrs, style.shorten(effect_text.title(table), 60)
    label = (
        f"{title}\nby {style.shorten(about['variable'], 30)} ({interval_heading(about['level'])})"
    )
    return intervals(ax, names, values, label, about["scale"] != "difference")


def intervals(
    ax: Axes | None,
    names: Sequence[str],
    values: Floats,
    label: str,
    ratios: bool,
    total: int | None = None,
) -> Axes:
    """`values` has each row's centre and ends."""
    ax, rows = style.axes(ax, len(names)), np.arange(len(names))
    centre, lower, upper = values.clip(1e-30, 1e30).T if ratios else values.T
    ax.hlines(rows, lower, upper, style.BLUE, lw=1.6)
    ax.plot(centre, rows, "s", ms=5, color=style.BLUE)
    style.guide(ax, x=float(ratios))
    if ratios:
        style.ratio_axis(ax, "x")
    else:
        ax.locator_params(axis="x", nbins=5)
    notes = ["not estimable" if np.isnan(row).any() else str(Estimate.of(*row)) for row in values]
    style.note_rows(ax, notes)
    style.name_rows(ax, names, total, "columns")
    ax.grid(axis="y", color=style.LIGHT_GREY, lw=0.5)
    ax.set_xlabel(label, **style.PLAIN)
    return ax
