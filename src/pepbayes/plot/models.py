"""The posterior over models: what the best ones hold, and how large models are."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.ticker import MaxNLocator

from pepbayes.core.checks import check_count
from pepbayes.plot import style
from pepbayes.plot.choice import TOP, check_fit, chosen_terms
from pepbayes.results.fit import Fit
from pepbayes.space.census import prior_size


def model_map(
    fit: Fit,
    ax: Axes | None = None,
    *,
    models: int = 50,
    top: int | None = TOP,
    terms: Sequence[str] | None = None,
) -> Axes:
    """The best models side by side, as wide as they are probable, with their coefficients' signs.

    A sign is that of the maximum likelihood estimate in that model. A term of several columns has
    none, because its signs would depend on how it is coded.

    Args:
        fit: The result of `pb.select`.
        ax: The axes to draw on; by default those of a new figure.
        models: How many of the most probable models to show.
        top: How many of the likeliest terms to show; all if None.
        terms: Show these terms instead, in this order.
    """
    positions = chosen_terms(fit, top, terms)
    check_count("models", models)
    shown = [fit.analysis.space.terms[j] for j in positions]
    best, slopes = fit.models(models), fit.model_estimates(models).to_numpy()
    held = np.array(
        [[term.name in model for term in shown] for model in map(set, best["terms"])], bool
    )
    signs = np.sign(slopes[:, [term.columns[0] for term in shown]])
    signs *= [len(term.columns) == 1 for term in shown]
    edges = np.append(0, best["prob"].cumsum())
    total, widths = edges[-1], np.diff(edges)

    ax = style.axes(ax, len(shown))
    for sign, colour, label in (
        (1, style.BLUE, "Positive"),
        (-1, style.ORANGE, "Negative"),
        (0, style.MID_GREY, "In, with no single sign"),
    ):
        model, row = np.nonzero(held & (signs == sign))
        if len(row):
            x, y = (
                edges[np.add.outer(model, [0, 1, 1, 0])],
                row[:, None] + [-0.42, -0.42, 0.42, 0.42],
            )
            ax.add_collection(PolyCollection(list(np.dstack([x, y])), fc=colour, lw=0, label=label))
    # Dividers between slivers would hide the slivers.
    ax.vlines(edges[1:-1][widths[:-1] > total / 150], -1, len(shown), "white", lw=0.4)
    ax.hlines(range(len(shown)), 0, total, style.LIGHT_GREY, lw=0.6, zorder=0.5)
    count = f"{len(best):,} best models" if len(best) > 1 else "best model"
    ax.set(xlim=(0, total), xlabel=f"Cumulative probability of the {count}")
    ax.locator_params(axis="x", nbins=5)
    # The sign of a two-level factor is that of one level, which its column names.
    names = [fit.analysis.columns[t.columns[0]] if len(t.columns) == 1 else t.name for t in shown]
    style.name_rows(ax, names, len(fit.terms))
    if held.any():
        style.legend(ax)
    return ax


def model_size(fit: Fit, ax: Axes | None = None) -> Axes:
    """The posterior of the number of free terms, with numerical errors, against its prior.

    Sizes far in the tails are left out. The prior is drawn where it is known exactly: when terms
    are interchangeable or the models are few enough to list. Otherwise its mean is given.
    """
    check_fit(fit)
    prob, error = fit.model_posterior.size_prob, fit.model_posterior.size_error
    low, high = prob.cumsum().searchsorted([0.0005, 0.9995])
    size = np.arange(max(low - 3, 0), min(high + 4, len(prob)))
    ax = style.axes(ax)
    mean = prob @ np.arange(len(prob))
    ax.bar(size, prob[size], 0.8, color=style.SKY, label=f"Posterior, mean {mean:,.1f}")
    label = f"Prior, mean {fit.prior_inclusion.sum() - len(fit.kept):,.1f}"
    if (prior := prior_size(fit.analysis.space)) is None:
        ax.plot([], [], " ", label=label)
    else:
        values = np.pad(prior, (0, len(prob)))[size]
        marker = "D" if len(size) <= 50 else ""
        ax.plot(
            size, values, marker=marker, ms=4, mfc="white", color=style.BLACK, lw=1, label=label
        )
    if error.max() > prob.max() / 500:
        lower, upper = np.clip(prob[size] + np.outer([-2, 2], error[size]), 0, 1)
        ax.vlines(size, lower, upper, style.BLACK, lw=1.2, label="± 2 Monte Carlo errors")
    besides = ", besides the kept ones" if fit.kept else ""
    ax.set(xlabel=f"Terms in the model{besides}", ylabel="Probability", ylim=(0, None))
    ax.set_xlim(size[0] - 0.7, size[-1] + 0.7)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    style.legend(ax)
    return ax
