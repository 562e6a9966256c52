"""How large the coefficients are: many as intervals, or one in full."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes

from pepbayes.core.arrays import Bools, Floats
from pepbayes.core.checks import check_choice, check_number
from pepbayes.core.montecarlo import FEWEST_DRAWS, interval
from pepbayes.plot import style
from pepbayes.plot.choice import TOP, check_fit, chosen_columns
from pepbayes.results.fit import Fit, Model

_UNLIKELY = 0.1


def coefficients(
    fit: Fit,
    ax: Axes | None = None,
    *,
    level: float = 0.95,
    scale: Literal["sd", "unit"] = "sd",
    model: Model = "average",
    top: int | None = TOP,
    terms: Sequence[str] | None = None,
) -> Axes:
    """Means and intervals of the coefficients, over all models and over those that hold them.

    Args:
        fit: The result of `pb.select`.
        ax: The axes to draw on; by default those of a new figure.
        level: The probability of the central intervals.
        scale: "sd" for the effect of one standard deviation of each column, so that columns in
            different units compare; "unit" for the coefficients as `fit.coefficients` has them.
        model: "average", "best", "median" or a list of terms.
        top: How many columns to show, from the likeliest terms; all if None.
        terms: Show the columns of these terms instead, in this order.
    """
    check_fit(fit)
    check_choice("scale", scale, ("sd", "unit"))
    slopes = fit.coefficients(level, model).iloc[fit.analysis.family.n_nuisance :]
    total, averaged = len(slopes), model is None or (isinstance(model, str) and model == "average")
    if averaged or terms is not None:
        shown = chosen_columns(fit, top, terms)
    else:
        held = slopes["inclusion"].to_numpy() > 0
        shown, total = [j for j in chosen_columns(fit, None) if held[j]][:top], int(held.sum())
    table, rows = slopes.iloc[shown], np.arange(len(shown), dtype=np.float64)
    unit = fit.column_sd.to_numpy()[shown] if scale == "sd" else 1
    share = table["inclusion"].to_numpy()
    uncertain = (share < 0.995) & table["lower_given"].notna().to_numpy()
    ax = style.axes(ax, len(shown))

    def draw(suffix: str, at: Floats, drawn: Bools, colour: str, **look: Any) -> None:
        mean, lower, upper = (table[name + suffix] * unit for name in ("mean", "lower", "upper"))
        if drawn.any():
            ax.hlines(at[drawn], lower[drawn], upper[drawn], colour, lw=1.6)
            ax.plot(mean[drawn], at[drawn], "o", ms=4.5, color=colour, **look)

    draw("", rows - 0.17 * uncertain, rows >= 0, style.BLUE, label="Averaged")
    if uncertain.any():
        # The likeliest of many idle terms have intervals that miss 0 by chance: keep those faint.
        for drawn, colour, label in (
            (share >= _UNLIKELY, style.ORANGE, "If included"),
            (share < _UNLIKELY, style.MID_GREY, "If included, unlikely"),
        ):
            draw("_given", rows + 0.17, uncertain & drawn, colour, mfc="white", label=label)
        style.legend(ax)
    if averaged:
        names = {j: term.name for term in fit.analysis.space.terms for j in term.columns}
        prob = fit.inclusion[[names[j] for j in shown]]
        notes = ["kept" if name in fit.kept else style.probability(p) for name, p in prob.items()]
        style.note_rows(ax, notes, "Incl.")
    style.name_rows(ax, list(table.index), total, "columns")
    style.guide(ax, x=0)
    ax.grid(axis="y", color=style.LIGHT_GREY, lw=0.5)
    ax.locator_params(axis="x", nbins=5)
    step = "SD" if scale == "sd" else "unit"
    label = f"Change in {_predictor(fit)} per {step}\n(mean and {100 * level:g}% interval)"
    ax.set_xlabel(label, **style.PLAIN)
    return ax


def posterior(
    fit: Fit, column: str, ax: Axes | None = None, *, level: float = 0.95, model: Model = "average"
) -> Axes:
    """One coefficient's posterior: a spike for its mass at zero, and a curve for the rest.

    The height of the spike is the probability that the term is out. The curve is the density given
    that it is in, scaled so that its peak is the probability of that.

    Args:
        fit: The result of `pb.select`.
        column: A name from `fit.coefficients().index`.
        ax: The axes to draw on; by default those of a new figure.
        level: The probability, given inclusion, of the central interval that is shaded.
        model: "average", "best", "median" or a list of terms.
    """
    from scipy.stats import gaussian_kde

    check_fit(fit)
    check_number("level", level, below=1)
    share, values = fit.coefficient_draws(column, model)
    doubtful = share < 1 - 1e-6
    ax = style.axes(ax)
    if len(values) >= FEWEST_DRAWS and np.ptp(values) > 0:
        centre, spread = np.median(values), values.std()
        low, high = np.quantile(values, [0.001, 0.999])
        lower, upper, _ = interval(values, level)
        margin = 0.1 * (high - low)
        grid = np.union1d(np.linspace(low - margin, high + margin, 200), [lower, upper])
        density = gaussian_kde((values - centre) / spread)((grid - centre) / spread)
        curve, inside = share * density / density.max(), (grid >= lower) & (grid <= upper)
        label = f"In: {style.probability(share)}" if doubtful else "Density, scaled"
        ax.plot(grid, curve, color=style.BLUE, label=label)
        label = f"{100 * level:g}% interval" + ", if in" * doubtful
        ax.fill_between(grid[inside], curve[inside], color=style.SKY, alpha=0.45, lw=0, label=label)
    elif share > 0:
        label = f"In: {style.probability(share)}, too few draws for a curve"
        ax.plot(values, np.zeros(len(values)), "|", ms=14, color=style.BLUE, label=label)
    if doubtful:
        label = f"Out, so exactly 0: {style.probability(1 - share)}"
        look: dict[str, Any] = {"color": style.VERMILION, "lw": 2.2, "clip_on": False}
        ax.plot([0, 0], [0, 1 - share], "o-", markevery=[1], label=label, **look)
    ax.set(ylim=(0, 1.04), ylabel="Probability")
    ax.locator_params(axis="x", nbins=6)
    name = style.shorten(column)
    label = f"Coefficient of {name}\n(change in {_predictor(fit)} per unit)"
    ax.set_xlabel(label if column in fit.analysis.columns else name, **style.PLAIN)
    style.legend(ax)
    return ax


def _predictor(fit: Fit) -> str:
    """What a coefficient changes."""
    ratio = fit.analysis.family.ratio
    return f"log {ratio}" if ratio else style.shorten(fit.response, 24)
