"""The law of rho = RSS(full) / RSS(reduced), with p and d columns in the two models.

Given J ~ Poisson(n eps / 2), rho is Beta((n - p)/2, (p - d)/2 + J). Each tail has its own sum,
so a small probability keeps its digits (down to about 1e-30) at any noncentrality n eps.
"""

import numpy as np
from scipy import special

from pepbayes.arrays import Floats
from pepbayes.gaussian.evidence import LEAST_RSS_RATIO
from pepbayes.theory.roots import crossing

_NODES = 96
MOST_LOG_RATIO = float(-np.log(LEAST_RSS_RATIO)) - 1e-9


def _poisson_rule(mean: Floats) -> tuple[Floats, Floats]:
    """Values of J and their weights, along a new last axis.

    The terms are smooth over a standard deviation of J, so two values in each give the whole sum.
    """
    mean = np.maximum(mean, 1e-300)[..., None]
    stride = np.maximum(np.floor(np.sqrt(mean) / 2), 1)
    j = np.maximum(np.floor(mean) - stride * _NODES / 2, 0) + stride * np.arange(_NODES)
    direct = j * np.log(mean) - special.gammaln(j + 1)
    # For a large mean those two terms nearly cancel, and Stirling's formula does not.
    m, i = np.maximum(mean, 1), np.maximum(j, 1)
    stirling = (i - m) - i * np.log1p((i - m) / m) - np.log(i) / 2 - 1 / (12 * i)
    log_weight = np.where(mean < 2000, direct, stirling)
    return j, special.softmax(log_weight, axis=-1)


def below(rho: Floats, n: Floats, p: Floats, d: Floats, eps: Floats) -> Floats:
    """The chance of an RSS ratio below `rho`."""
    j, weight = _poisson_rule(n * eps / 2)
    terms = special.betainc((n - p)[..., None] / 2, (p - d)[..., None] / 2 + j, rho[..., None])
    return np.average(terms, axis=-1, weights=np.broadcast_to(weight, terms.shape))


def above(rho: Floats, n: Floats, p: Floats, d: Floats, eps: Floats) -> Floats:
    """The chance of an RSS ratio above `rho`."""
    j, weight = _poisson_rule(n * eps / 2)
    terms = special.betaincc((n - p)[..., None] / 2, (p - d)[..., None] / 2 + j, rho[..., None])
    return np.average(terms, axis=-1, weights=np.broadcast_to(weight, terms.shape))


def quantile(q: Floats, n: Floats, p: Floats, d: Floats, eps: Floats) -> Floats:
    """The RSS ratio with chance `q` below it."""
    log_ratio = crossing(lambda u: q - below(np.exp(-u), n, p, d, eps), 0.0, MOST_LOG_RATIO)
    return np.exp(-np.minimum(log_ratio, MOST_LOG_RATIO))


def effect_with_chance(q: Floats, rho: Floats, n: Floats, p: Floats, d: Floats) -> Floats:
    """The least eps at which the RSS ratio is below `rho` with chance `q`; infinite if rho is 0."""
    surely_enough = np.log(1e3 * n / np.maximum(rho, LEAST_RSS_RATIO))
    z = crossing(lambda z: below(rho, n, p, d, np.expm1(z) / n) - q, 0.0, surely_enough)
    return np.expm1(z) / n
