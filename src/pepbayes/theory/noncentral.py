"""The law of rho = RSS(full) / RSS(reduced), with p and d columns in the two models.

Given J ~ Poisson(n eps / 2), rho is Beta((n - p)/2, (p - d)/2 + J). Each tail has its own sum,
so a small probability keeps its digits (down to about 1e-30) at any noncentrality n eps.
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from pepbayes.core.arrays import Floats
from pepbayes.linear.bayes_factor import LEAST_RSS_RATIO
from pepbayes.theory.roots import crossing

_NODES = 256


def _poisson_rule(mean: Floats) -> tuple[Floats, Floats]:
    """Values of J and their weights, along a new last axis.

    Away from J = 0 the terms are smooth over a standard deviation of J, so four values in each
    give the whole sum.
    """
    mean = np.maximum(mean, 1e-300)[..., None]
    stride = np.where(mean < 100, 1, np.floor(np.sqrt(mean) / 4))
    j = np.maximum(np.floor(mean) - stride * _NODES / 2, 0) + stride * np.arange(_NODES)
    direct = j * np.log(mean) - special.gammaln(j + 1)
    # For a large mean those two terms nearly cancel, and Stirling's formula does not.
    m, i = np.maximum(mean, 1), np.maximum(j, 1)
    stirling = (i - m) - i * np.log1p((i - m) / m) - np.log(i) / 2 - 1 / (12 * i)
    log_weight = np.where(mean < 2000, direct, stirling)
    return j, special.softmax(log_weight, axis=-1)


def _tail(beta_tail: np.ufunc, rho: Floats, n: Floats, p: Floats, d: Floats, eps: Floats) -> Floats:
    j, weight = _poisson_rule(n * eps / 2)
    weight, a, b, x = np.broadcast_arrays(
        weight, (n - p)[..., None] / 2, (p - d)[..., None] / 2 + j, rho[..., None]
    )
    terms, matters = np.zeros(weight.shape), weight > 1e-42
    terms[matters] = beta_tail(a[matters], b[matters], x[matters])
    return np.average(terms, axis=-1, weights=weight)


def below(rho: Floats, n: Floats, p: Floats, d: Floats, eps: Floats) -> Floats:
    """The chance of an RSS ratio below `rho`."""
    return _tail(special.betainc, rho, n, p, d, eps)


def above(rho: Floats, n: Floats, p: Floats, d: Floats, eps: Floats) -> Floats:
    """The chance of an RSS ratio above `rho`."""
    return _tail(special.betaincc, rho, n, p, d, eps)


def ratio_where(excess: Callable[[Floats], Floats], n: Floats) -> Floats:
    """The RSS ratio below which `excess` is positive: 0 if it never is, and 1 if it always is."""

    def ratio(z: Floats) -> Floats:  # z = log(1 - n log rho) is moderate at any n
        return np.maximum(np.exp(-np.expm1(z) / n), LEAST_RSS_RATIO)

    z = crossing(lambda z: excess(ratio(z)), 0.0, np.log1p(-n * np.log(LEAST_RSS_RATIO)))
    return np.where(z < np.inf, ratio(z), 0.0)


def quantile(under: Floats, over: Floats, n: Floats, p: Floats, d: Floats, eps: Floats) -> Floats:
    """The RSS ratio with these chances under and over it. They sum to 1; the smaller is used."""

    def excess(rho: Floats) -> Floats:
        setting = (rho, n, p, d, eps)
        return np.where(under < over, under - below(*setting), above(*setting) - over)

    return np.maximum(ratio_where(excess, n), LEAST_RSS_RATIO)


def effect_with_chance(q: Floats, rho: Floats, n: Floats, p: Floats, d: Floats) -> Floats:
    """The least eps at which the RSS ratio is below `rho` with chance `q`; infinite if rho is 0."""
    surely_enough = np.log(1e3 * n / np.maximum(rho, LEAST_RSS_RATIO))
    z = crossing(lambda z: below(rho, n, p, d, np.expm1(z) / n) - q, 0.0, surely_enough)
    return np.expm1(z) / n
