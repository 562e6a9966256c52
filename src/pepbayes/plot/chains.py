"""Whether the chains of a sampled fit agree."""

from __future__ import annotations

from itertools import cycle
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from pepbayes.core.checks import check_choice
from pepbayes.plot import style
from pepbayes.plot.choice import check_fit
from pepbayes.results.fit import Fit
from pepbayes.space.models import term_totals

_MOST_POINTS = 300


def convergence(
    fit: Fit,
    ax: Axes | None = None,
    *,
    show: Literal["log_posterior", "size", "inclusion"] = "log_posterior",
) -> Axes:
    """The chains of a sampled fit. An enumerated one has none, and is refused.

    Args:
        fit: The result of `pb.select`.
        ax: The axes to draw on; by default those of a new figure.
        show: "log_posterior" or "size" for a trace of each chain, which should overlap without
            trends; "inclusion" for how far each chain's share of draws with a term lies from the
            share in all chains, which should be near 0.
    """
    check_fit(fit)
    check_choice("show", show, ("log_posterior", "size", "inclusion"))
    traces = fit.traces()
    ax = style.axes(ax)
    if show == "inclusion":
        _agreement(fit, ax)
    else:
        chains = traces[show]
        at = np.arange(0, chains.shape[1], -(-chains.shape[1] // _MOST_POINTS))
        for number, (chain, colour) in enumerate(zip(chains, cycle(style.COLOURS)), 1):
            ax.plot(at, chain[at], color=colour, lw=0.7, alpha=0.8, label=f"Chain {number}")
        ax.margins(x=0)
        ax.set_ylabel("Log posterior of the model" if show != "size" else "Free terms in the model")
        ax.yaxis.set_major_locator(MaxNLocator("auto", integer=show == "size", min_n_ticks=1))
        ax.set_xlabel(f"Stored draw (largest R-hat: {fit.details['r_hat']:.3f})")
    if fit.settings.chains <= len(style.COLOURS):
        style.legend(ax, columns=4)
    return ax


def _agreement(fit: Fit, ax: Axes) -> None:
    trace = fit.model_posterior.support.chains()
    chains, draws = trace.log_posterior.shape
    weights, n_terms = np.full(draws, 1 / draws), fit.analysis.space.n_free
    shares = np.array(
        [term_totals(run, weights, n_terms) for run in np.split(trace.models, chains)]
    )
    pooled = shares.mean(axis=0)
    visible = pooled >= min(0.002, pooled.max())  # thousands of terms may sit at the origin
    looks = zip(shares, cycle(style.MARKERS), cycle(style.COLOURS))
    for number, (share, marker, colour) in enumerate(looks, 1):
        gap, label = (share - pooled)[visible], f"Chain {number}"
        ax.plot(pooled[visible], gap, marker, ms=4, alpha=0.8, color=colour, label=label)
    reach = max(0.05, 1.1 * np.abs(shares - pooled).max())
    style.guide(ax, y=0)
    ax.set(xlim=(-0.02, 1.02), ylim=(-reach, reach), ylabel="One chain, less all chains")
    ax.set_xlabel("Share of the stored draws that hold a term")
