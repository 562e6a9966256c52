"""Exact limits of the PEP Bayes factor as n grows and the power delta stays fixed."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from pepbayes.core.arrays import Floats
from pepbayes.theory import arguments
from pepbayes.theory.roots import crossing


def _rate(r: Floats, delta: Floats, eps: Floats) -> Floats:
    rho = (r - 1) / (r * (1 + eps))

    def descent(z: Floats) -> Floats:
        """Has the sign of minus the slope at t = expit(z), and changes it only once."""
        t, rest = special.expit(z), special.expit(-z)
        falling = (r - 1) * (delta + t - rest) / (delta + t) * t * (1 + t / (delta * rho))
        return np.arcsinh(falling - r * rest)

    z = crossing(descent, -300.0, 300.0)
    t, rest = special.expit(z), special.expit(-z)
    # The bracket of `rate`, regrouped so that nothing of size r cancels.
    prior = (r - 1) * np.log(4 * t * rest)
    fit = r * np.log1p(delta * (1 - rho) / (delta * rho + t))
    return (prior + fit - np.log1p(delta / t)) / 2


def rate(
    r: ArrayLike,
    delta: ArrayLike,
    effect: ArrayLike | None = None,
    *,
    partial_r2: ArrayLike | None = None,
) -> Any:
    """The limit of (log BF) / p when n = r p and delta is fixed. By default there is no effect.

    Laplace's method on equation (7), with rho = (r - 1) / (r (1 + eps)), gives half the maximum
    over 0 < t < 1 of

        r log t + (r - 1) log(4 (1 - t)(delta + t)) - r log(delta rho + t).

    The Bayes factor goes to infinity where this is positive and to 0 where it is negative.
    """
    eps = arguments.eps(effect, partial_r2, default=0)
    setting = arguments.together(arguments.above("r", r, 1), arguments.above("delta", delta), eps)
    return arguments.plain(_rate(*setting))


def rate_root(r: ArrayLike, delta: ArrayLike) -> Any:
    """The eps at which `rate` is 0: larger effects are found, and smaller ones never are."""
    r, delta = arguments.together(arguments.above("r", r, 1), arguments.above("delta", delta))
    z = crossing(lambda z: _rate(r, delta, np.expm1(z)), 0.0, np.log(arguments.MOST_EFFECT))
    return arguments.plain(np.expm1(z))


def null_limit_quantile(q: ArrayLike, full: ArrayLike, reduced: ArrayLike, delta: ArrayLike) -> Any:
    """A quantile of the limit of log BF when the reduced model is true and p and delta are fixed.

    The limit is delta Q / (1 + 2 delta) - (p - d)/2 log(1 + 2 delta), with Q chi-squared on
    p - d degrees of freedom.
    """
    level, p, d, delta = arguments.together(
        arguments.chances("q", q),
        *arguments.columns(full, reduced),
        arguments.above("delta", delta),
    )
    chi2 = 2 * special.gammaincinv((p - d) / 2, level)
    return arguments.plain(delta * chi2 / (1 + 2 * delta) - (p - d) / 2 * np.log1p(2 * delta))
