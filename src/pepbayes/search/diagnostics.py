"""Convergence diagnostics of the chains, from arviz-stats."""

from __future__ import annotations

import numpy as np

from pepbayes.core.arrays import Floats, Ints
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
    return _diagnose("rhat", values, "split")


def effective_size(values: Floats) -> Floats:
    """The effective size of each series for its mean; NaN for one that never changes."""
    return _diagnose("ess", values, "mean")


def worst_r_hat(trace: Trace, n_terms: int) -> float:
    """The largest R-hat of the log posterior, the size and the most uncertain terms."""
    share = term_totals(trace.models, np.full(len(trace.models), 1 / len(trace.models)), n_terms)
    uncertain = np.argsort(np.abs(share - 0.5), kind="stable")[:_MOST_TERMS_WATCHED]
    watched = uncertain[np.abs(share[uncertain] - 0.5) < 0.48]
    return float(np.fmax.reduce(r_hat(series(trace, watched)), initial=1.0))


def _diagnose(name: str, values: Floats, method: str) -> Floats:
    from arviz_stats.base import array_stats

    result = np.full(len(values), np.nan)
    varies = np.ptp(values, axis=(1, 2)) > 1e-6
    if varies.any():
        with np.errstate(
            divide="ignore", invalid="ignore"
        ):  # chains stuck apart: R-hat is infinite
            result[varies] = getattr(array_stats, name)(values[varies], method=method)
    return result
