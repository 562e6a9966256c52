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
from pepbayes.plot.choice import TOP, check_fit, shown_columns
from pepbayes.results.averaged import Model
from pepbayes.results.fit import Fit
from pepbayes.space.terms import term_of_columns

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
        scale: "sd" for the effect of one standard deviation of each number, so that different
            units compare, and the whole effect of a level or an indicator; "unit" for the
            coefficients as `fit.coefficients` has them.
        model: "average", "best", "median" or a list of terms.
        top: How many columns to show, from the likeliest terms; all if None.
        terms: Show the columns of these terms instead, in this order.
    """
    check_fit(fit)
    check_choice("scale", scale, ("sd", "unit"))
    slopes = fit.coefficient_table(level, model, if_included=True)
    slopes, averaged = slopes.iloc[fit.analysis.family.n_nuisance :], slopes.attrs["averaged"]
    shown, total = shown_columns(fit, slopes, top, terms)
    table, rows = slopes.iloc[shown], np.arange(len(shown), dtype=np.float64)
    steps = _steps(fit, shown) if scale == "sd" else np.full(len(shown), np.nan)
    unit = np.nan_to_num(steps, nan=1)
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
        prob = fit.inclusion.iloc[term_of_columns(fit.analysis.space.terms)[shown]]
        notes = ["kept" if name in fit.kept else style.probability(p) for name, p in prob.items()]
        style.note_rows(ax, notes, "Incl.")
    style.name_rows(ax, list(table.index), total, "columns")
    style.guide(ax, x=0)
    ax.grid(axis="y", color=style.LIGHT_GREY, lw=0.5)
    ax.locator_params(axis="x", nbins=5)
    step = (
        "unit" if np.isnan(steps).all() else "SD" + ", or per level" * bool(np.isnan(steps).any())
    )
    label = f"Change in {_predictor(fit)} per {step}\n(mean and {100 * level:g}% interval)"
    ax.set_xlabel(label, **style.PLAIN)
    return ax


def _steps(fit: Fit, columns: Sequence[int]) -> Floats:
    """For each column, one SD of the numbers in it; NaN if it has only levels and indicators."""
    sd, blocks = fit.column_sd, fit.analysis.encoder.blocks
    steps = sd.to_numpy()[list(columns)]
    for at, j in enumerate(term_of_columns(fit.analysis.space.terms)[list(columns)].tolist()):
        numbers = [f.expression.name for f in blocks[j].factors if not (f.levels or f.indicator)]
        if all(name in sd.index for name in numbers):
            steps[at] = np.prod([sd[name] for name in numbers]) if numbers else np.nan
    return steps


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
    check_fit(fit)
    check_number("level", level, below=1)
    share, values = fit.coefficient_draws(column, model)
    doubtful = share < 1 - 1e-6
    ax = style.axes(ax)
    if len(values) >= FEWEST_DRAWS and np.ptp(values) > 0:
        lower, upper, _ = interval(values, level)
        at, density = _density(values)
        grid = np.union1d(at, [lower, upper])
        density = np.interp(grid, at, density)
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


def _density(values: Floats) -> tuple[Floats, Floats]:
    """An average over models has a mode for each, which a bandwidth from the SD would blur.

    Botev's improved Sheather-Jones rule follows the narrowest, and Abramson's widens it in tails.
    """
    from arviz_stats.base import array_stats

    low, high = np.quantile(values, [0.001, 0.999])
    inside = (values[(values >= low) & (values <= high)] - low) / (high - low)
    rule = {
        "bw": "isj",
        "bw_fct": 1.5,
        "adaptive": True,
        "bound_correction": False,
        "custom_lims": (-0.1, 1.1),
    }
    at, density, _ = array_stats.kde(inside, grid_len=1024, **rule)
    return low + (high - low) * at, density


def _predictor(fit: Fit) -> str:
    """What a coefficient changes."""
    family = fit.analysis.family
    if family.least_squares:
        return style.shorten(fit.response, 24)
    return f"log {family.ratio}" if family.ratio else str(family.link)
