"""Convergence diagnostics of the chains."""

from __future__ import annotations

import numpy as np

from pepbayes.core.arrays import Bools, Floats, Ints
from pepbayes.search.support import Trace
from pepbayes.space.models import sizes, term_totals, to_indicators

_MOST_TERMS_WATCHED = 50


def series(trace: Trace, terms: Ints) -> Floats:
    """The log posterior, the size, then each term's indicator: (2 + terms, chains, draws)."""
    columns = [
        trace.log_posterior.ravel(),
        sizes(trace.models),
        *to_indicators(trace.models, terms).T,
    ]
    return np.array(columns, dtype=float).reshape(-1, *trace.log_posterior.shape)


def r_hat(values: Floats) -> Floats:
    """Split R-hat of each series; NaN for one that never changes."""
    n = values.shape[2] // 2
    halves = np.concatenate([values[:, :, :n], values[:, :, -n:]], axis=1)
    within, between = (
        halves.var(axis=2, ddof=1).mean(axis=1),
        halves.mean(axis=2).var(axis=1, ddof=1),
    )
    with np.errstate(divide="ignore", invalid="ignore"):  # it is infinite for chains stuck apart
        return np.where(_varies(values), np.sqrt((n - 1) / n + between / within), np.nan)


def effective_size(values: Floats) -> Floats:
    """The effective size of each series for its mean; NaN for one that never changes."""
    from arviz_stats.base import array_stats  # slow to import, so the search itself does without

    result, varies = np.full(len(values), np.nan), _varies(values)
    if varies.any():
        with np.errstate(divide="ignore", invalid="ignore"):
            result[varies] = array_stats.ess(values[varies], method="mean")
    return result


def worst_r_hat(trace: Trace, n_terms: int) -> float:
    """The largest R-hat of the log posterior, the size and the most uncertain terms."""
    share = term_totals(trace.models, np.full(len(trace.models), 1 / len(trace.models)), n_terms)
    uncertain = np.argsort(np.abs(share - 0.5), kind="stable")[:_MOST_TERMS_WATCHED]
    watched = uncertain[np.abs(share[uncertain] - 0.5) < 0.48]
    return float(np.fmax.reduce(r_hat(series(trace, watched)), initial=1.0))


def _varies(values: Floats) -> Bools:
    return np.ptp(values, axis=(1, 2)) > 1e-6
