"""The power curves of a planned comparison."""

from __future__ import annotations

import math
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter, PercentFormatter

from pepbayes import theory
from pepbayes.core.checks import check_choice
from pepbayes.errors import OptionError
from pepbayes.plot import style
from pepbayes.theory import Plan
from pepbayes.theory.arguments import MOST_ROWS

_POINTS = 120


def power(plan: Plan, ax: Axes | None = None, *, against: Literal["n", "effect"] = "n") -> Axes:
    """The chance of evidence for each model, with the plan's own setting and target marked.

    Args:
        plan: The result of `pb.theory.plan`.
        ax: The axes to draw on; by default those of a new figure.
        against: "n" varies the rows at the plan's effect, and "effect" the effect at its rows.
    """
    if not isinstance(plan, Plan):
        raise OptionError(f"This needs the result of pb.theory.plan, not a {type(plan).__name__}.")
    check_choice("axis", against, ("n", "effect"))
    if against == "n":
        ax = _against_rows(plan, style.axes(ax))
    elif plan.n is None:
        raise OptionError("No sample size meets this plan's target. Give it an n to plot at.")
    else:
        ax = _against_effect(plan, plan.n, style.axes(ax))
    style.guide(ax, y=plan.target_power)
    ax.set(ylim=(-0.02, 1.02), ylabel=f"Chance of evidence of {plan.threshold:g} to 1")
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    style.legend(ax, columns=2)
    return ax


def _against_rows(plan: Plan, ax: Axes) -> Axes:
    landmarks = [plan.n, plan.sample_size, plan.null_sample_size, 10 * plan.full]
    most = min(4 * max(size for size in landmarks if size and size < math.inf), MOST_ROWS)
    n = np.unique(np.geomspace(plan.full + 1, most, _POINTS).round())
    truths = [(plan.effect, "full")] if plan.effect else []
    for effect, truth in [*truths, (0.0, "reduced")]:
        setting = (n, plan.full, plan.reduced, effect, plan.threshold, plan.prior)
        for side, chance, colour in (
            ("full", theory.power(*setting), style.BLUE),
            ("reduced", theory.null_power(*setting), style.VERMILION),
        ):
            label = f"for {side}, {'rightly' if side == truth else 'wrongly'}"
            ax.plot(n, chance, "-" if side == truth else ":", color=colour, label=label)
    if plan.n:
        style.guide(ax, x=plan.n)
    effect_text = f", at partial R² {plan.partial_r2:.3g}" if plan.effect else ""
    ax.set(xscale="log", xlabel=f"Rows{effect_text}")
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if most < 300 * n[0] else (1,)))
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    ax.xaxis.set_minor_formatter(NullFormatter())
    return ax


def _against_effect(plan: Plan, n: int, ax: Axes) -> Axes:
    sizes = (n, plan.full, plan.reduced)
    near_sure = theory.detectable_effect(*sizes, plan.threshold, 0.995, plan.prior)
    most = min(max(near_sure, 1.2 * (plan.effect or 0)), 999) or 1
    share = np.linspace(0, most / (1 + most), _POINTS)
    setting = (*sizes, share / (1 - share), plan.threshold, plan.prior)
    ax.plot(share, theory.power(*setting), color=style.BLUE, label="for full")
    ax.plot(share, theory.null_power(*setting), color=style.VERMILION, label="for reduced")
    style.guide(ax, x=plan.partial_r2)
    ax.set_xlabel(f"True partial R², with {n:,} rows")
    return ax
