"""Which terms matter: inclusion probabilities, under one prior or several."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from pepbayes.plot import style
from pepbayes.plot.choice import TOP, chosen_terms, compared_terms
from pepbayes.results.fit import Fit

_LEAST_VISIBLE_ERROR = 5e-4


def inclusion(
    fit: Fit, ax: Axes | None = None, *, top: int | None = TOP, terms: Sequence[str] | None = None
) -> Axes:
    """Each term's inclusion probability as a bar, against its prior one, with numerical errors.

    Args:
        fit: The result of `pb.select`.
        ax: The axes to draw on; by default those of a new figure.
        top: How many of the likeliest terms to show; all if None.
        terms: Show these terms instead, in this order.
    """
    shown = chosen_terms(fit, top, terms)
    table = fit.inclusion_table().iloc[shown]
    prob, error = table["inclusion"].to_numpy(), table["inclusion_error"].to_numpy()
    rows, kept = np.arange(len(shown)), table.index.isin(fit.kept)
    ax = style.axes(ax, len(shown))
    if kept.any():
        ax.barh(rows[kept], 1, 0.66, color=style.LIGHT_GREY)
    for row in rows[kept]:
        ax.text(0.02, row, "kept in every model", va="center", size="small", color=style.BLACK)
    if not kept.all():
        free = rows[~kept]
        ax.barh(free, prob[free], 0.66, color=style.SKY, label="Posterior")
        prior = table["prior_inclusion"].to_numpy()[free]
        ax.plot(
            prior, free, "D", ms=4.5, mfc="white", mec=style.BLACK, clip_on=False, label="Prior"
        )
        if error.max() > _LEAST_VISIBLE_ERROR:
            low, high = np.clip(prob[free] + np.outer([-2, 2], error[free]), 0, 1)
            ax.hlines(
                free, low, high, style.BLACK, lw=1.6, zorder=3, label="± 2 Monte Carlo errors"
            )
        style.legend(ax)
    style.note_rows(
        ax, ["" if k else style.probability(p) for p, k in zip(prob, kept, strict=True)]
    )
    style.name_rows(ax, list(table.index), len(fit.terms))
    _probability_axis(ax)
    return ax


def prior_sensitivity(
    comparison: pd.DataFrame, ax: Axes | None = None, *, top: int | None = TOP
) -> Axes:
    """Inclusion probabilities under several priors. Terms whose verdict changes are in bold.

    Args:
        comparison: The table from `pb.compare_priors`.
        ax: The axes to draw on; by default those of a new figure.
        top: How many terms to show, of the likeliest and those whose verdict changes; all if None.
    """
    table, changes = compared_terms(comparison, top)
    rows, priors = np.arange(len(table)), [style.shorten(str(name)) for name in table.columns]
    ax = style.axes(ax, len(rows))
    ax.hlines(rows, table.min(axis=1), table.max(axis=1), style.LIGHT_GREY, lw=11, zorder=0.6)
    shifts = np.linspace(-0.2, 0.2, len(priors))  # so that equal values do not hide each other
    looks = zip(priors, shifts, cycle(style.MARKERS), cycle(style.COLOURS))
    for values, (name, shift, marker, colour) in zip(table.to_numpy().T, looks, strict=True):
        ax.plot(values, rows + shift, marker, ms=4.5, color=colour, clip_on=False, label=name)
    style.name_rows(ax, [str(name) for name in table.index], len(comparison))
    for label, changed in zip(ax.get_yticklabels(), changes, strict=True):
        label.set_fontweight("bold" if changed else "normal")
    style.legend(ax, columns=max(1, 58 // (max(map(len, priors)) + 5)))
    _probability_axis(ax)
    if changes.any():
        ax.set_xlabel("Inclusion probability\n(bold: above 0.5 under only some priors)")
    return ax


def _probability_axis(ax: Axes) -> None:
    ax.set(xlim=(0, 1), xlabel="Inclusion probability")
    ax.set_xticks([0, 0.25, 0.5, 0.75, 1], ["0", "0.25", "0.5", "0.75", "1"])
    ax.grid(axis="x", color=style.LIGHT_GREY)
    style.guide(ax, x=0.5)
