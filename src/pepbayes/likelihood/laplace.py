"""The comparison priors, by the integrated Laplace approximation of Li and Clyde (2018).

From the maximum likelihood fit take v_i = w_i b''(eta_i), V = sum v_i, and Q, the sum of squares of
eta about its mean with the weights v. With k slopes and the prior scale g,

    log m(y) = L(y) + log(2 pi / V) / 2 + log E[(1 + g)^(-k/2) exp(-Q / (2 (1 + g)))]

An information criterion is L(y) less half its penalty for each slope.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import expit

from pepbayes.core import vectorised
from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.jit import implements
from pepbayes.core.logs import pick, softmax
from pepbayes.likelihood import scoring
from pepbayes.likelihood.data import Data
from pepbayes.likelihood.newton import Work, blend, fit, fit_columns, fit_likelihood
from pepbayes.priors import Comparison, Criterion, GMixture, Prior


class Laplace(NamedTuple):
    """The rule: nodes of g by number of slopes. A criterion has no nodes."""

    g: Floats
    log_weight: Floats  # of the node, with (1 + g)^(-k/2)
    penalty: float


def laplace(data: Data, prior: Prior, most_slopes: int) -> Laplace:
    if isinstance(prior, Criterion):
        return Laplace(np.empty((0, 0)), np.empty((0, 0)), float(prior.penalty(data.N)))
    assert isinstance(prior, GMixture)
    k = np.arange(most_slopes + 1.0)[:, None]
    one = np.ones_like(k)
    law = prior.g_law(Comparison(data.N * one, k + 1, one, one, most_slopes * one))
    if np.any(law.scale):  # the trapezoid rule in log U, for g = shift + scale U
        step, shape = np.clip((most_slopes + 1) ** -0.5, 0.06, 0.25), np.asarray(law.beta)
        low = -22 - max(np.log(np.max(law.scale)), 0) - np.log1p(shape)
        high = 40 + np.log(data.S) - min(np.log(np.min(law.scale)), 0)
        u = np.exp(np.arange(low, high, step))
        log_prior = np.log(step * u * shape) - (1 + shape) * np.log1p(u)
    else:
        u = log_prior = np.zeros(1)
    g = np.asarray(law.shift) * one + np.asarray(law.scale) * u
    return Laplace(g, log_prior - k / 2 * np.log1p(g), 0.0)


@implements(scoring.log_evidence, Laplace)
def _score(rule: Laplace, data: Data, work: Work, columns: Ints, node: int, memo: Floats) -> float:
    k = len(columns) - 1
    blend(work, 1.0, data.y, 0.0, data.y)
    if len(rule.g) == 0:
        return fit(data, work, columns, 1, 1e-8) - k * rule.penalty / 2
    L, separated = fit_likelihood(data, work, columns)
    if separated:
        return np.nan
    for j in range(k + 1):  # V and Q, unlike L, change to first order with the last step
        work.beta[j] += work.step[j]
    vectorised.combine(data.x, columns, work.beta, work.eta)
    vectorised.moments(data.poisson, work.eta, data.w, work.spare[0], work.mean, work.v)
    V = vectorised.total(work.v)
    Q = vectorised.spread(work.eta, work.v, vectorised.dot(work.v, work.eta) / V)
    log_intercept = math.log(2 * math.pi / V) / 2
    if k == 0:
        return L + log_intercept
    log_mean, size = -np.inf, len(work.cells)
    for start in range(0, rule.g.shape[1], size):
        g, log_weight = rule.g[k, start : start + size], rule.log_weight[k, start : start + size]
        for i in range(len(g)):
            work.cells[i] = log_weight[i] - Q / (2 * (1 + g[i]))
        log_mean = np.logaddexp(log_mean, vectorised.log_sum_exp(work.cells[: len(g)]))
    return L + log_intercept + log_mean


def information_factor(data: Data, columns: Ints, eta: Floats) -> Floats:
    """The lower Cholesky factor of X' diag(v) X."""
    v = data.w * (np.exp(eta) if data.poisson else expit(eta) * expit(-eta))
    x = data.x[columns]
    return np.linalg.cholesky(np.einsum("ji,ki->jk", x * v, x))


def draw(
    rule: Laplace, data: Data, columns: Ints, count: int, random: np.random.Generator
) -> tuple[Floats, Floats] | None:
    """Draws of one model's coefficients and of g; None if the data are separated.

    Given g, the slopes are normal with g / (1 + g) times their estimate and its covariance. The
    intercept of the columns centred with the weights v is independent of them, and not shrunk.
    """
    found = fit_columns(data, columns, data.y)
    if found.separated:
        return None
    factor, k = information_factor(data, columns, found.eta), len(columns) - 1
    whitened = factor.T @ found.beta  # the centred intercept comes first
    g, shrinkage = np.full(count, np.inf), np.ones((k + 1, count))
    if len(rule.g):
        log_weight = rule.log_weight[k] - (whitened[1:] ** 2).sum() / (2 * (1 + rule.g[k]))
        g = rule.g[k, pick(softmax(log_weight), random.random(count))]
        shrinkage[1:] = g / (1 + g)
    noise = np.sqrt(shrinkage) * random.standard_normal(shrinkage.shape)
    return solve_triangular(factor.T, shrinkage * whitened[:, None] + noise).T, g
