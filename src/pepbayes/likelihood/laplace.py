"""The comparison priors, by the integrated Laplace approximation of Li and Clyde (2018).

From the maximum likelihood fit take v_i = w_i b''(eta_i), V = sum v_i, and Q, the sum of squares of
eta about its mean with the weights v. With k slopes and the prior scale g,

    log m(y) = L(y) + log(2 pi / V) / 2 + log E[(1 + g)^(-k/2) exp(-Q / (2 (1 + g)))]

An information criterion is L(y) less half its penalty for each slope.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from pepbayes.core import vectorised
from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.jit import implements
from pepbayes.core.logs import pick, softmax
from pepbayes.errors import DataError, OptionError
from pepbayes.families.base import Family
from pepbayes.families.likelihood import Work
from pepbayes.likelihood import notes, scoring
from pepbayes.likelihood.data import Data, columns_of
from pepbayes.likelihood.evidence import LikelihoodEvidence
from pepbayes.likelihood.newton import Fit, fit_columns, maximise, newton
from pepbayes.likelihood.posterior import Drawer, Draws
from pepbayes.priors import Comparison, Criterion, GLaw, GMixture, Prior, describe
from pepbayes.search.evidence import Job
from pepbayes.space.model_space import ModelSpace
from pepbayes.space.models import Models


class LaplaceEvidence(LikelihoodEvidence):
    """Under a g-prior or an information criterion."""

    algorithm, symbol = "laplace", "g"

    @cached_property
    def score(self) -> scoring.Score:
        data, refusal = self.data, self._refusal("is undefined")
        full = notes.full_model(data, self.space)
        # A chain might not meet the full model.
        if not isinstance(self.prior, Criterion) and full is not None and self.fit(full).separated:
            raise refusal(full)
        total = self.design.response.y.sum()
        candidates = len(self.space.kept_columns) + self.space.whole.room
        rule = _rule(data.N, total, self.prior, self.most_slopes, candidates)
        return scoring.Score(rule, data, refusal=refusal)

    def drawer(self, drawn: Models) -> Drawer:
        return partial(_draw, self.score.rule, self.data, self._refusal("gives no coefficients"))

    def shrinkage(self, best: Ints, found: Fit, job: Job) -> tuple[float, Floats] | None:
        g = self.score.rule.g[:1].ravel()
        return (g[0], found.beta / (1 + g[0])) if len(g) == 1 else None

    def _refusal(self, failure: str) -> Callable[[Ints], DataError]:
        return partial(_refusal, self.data, self.space, self.design.family, self.prior, failure)


def _refusal(
    data: Data, space: ModelSpace, family: Family, prior: Prior, failure: str, model: Ints
) -> DataError:
    return DataError(
        f"{notes.separation(data, space, family, model)} The prior {describe(prior)!r} rests on "
        f"that estimate, and so {failure}. Use {family.published_prior!r} or the default, "
        "which do not."
    )


class Laplace(NamedTuple):
    """The rule: nodes of g by number of slopes. A criterion has no nodes."""

    g: Floats
    log_weight: Floats  # of the node, with (1 + g)^(-k/2)
    penalty: float


def law_of_g(prior: Prior, N: float, slopes: Any, candidates: int) -> GLaw:
    """That of a g-prior outside linear models, where there is no RSS ratio."""
    assert isinstance(prior, GMixture)
    one = np.ones_like(slopes)
    (_, law), *others = prior.g_laws(
        Comparison(N * one, slopes + 1, one, np.nan * one, candidates * one)
    )
    if others or np.isnan(np.sum(law.shift) + np.sum(law.scale)):
        raise OptionError(f"The prior {describe(prior)!r} exists for linear models only.")
    return law


def _rule(N: float, total: float, prior: Prior, most_slopes: int, candidates: int) -> Laplace:
    if isinstance(prior, Criterion):
        return Laplace(np.empty((0, 0)), np.empty((0, 0)), float(prior.penalty(N)))
    k = np.arange(most_slopes + 1.0)[:, None]
    one, law = np.ones_like(k), law_of_g(prior, N, k, candidates)
    if np.any(law.scale):  # the trapezoid rule in log U, for g = shift + scale U
        step, shape = np.clip((most_slopes + 1) ** -0.5, 0.06, 0.25), np.asarray(law.beta)
        step = min(step, 0.7 / np.sqrt(np.minimum(law.alpha, shape).max()))
        low = -22 - max(np.log(np.max(law.scale)), 0) - np.log1p(shape.max())
        high = 40 + np.log(total) - min(np.log(np.min(law.scale)), 0)
        u = np.exp(np.arange(low, high, step))
        log_prior = np.log(step) + law.log_density(np.log(u))
    else:
        u = log_prior = np.zeros(1)
    g = np.asarray(law.shift) * one + np.asarray(law.scale) * u
    return Laplace(g, log_prior - k / 2 * np.log1p(g), 0.0)


@implements(scoring.log_evidence, Laplace)
def _score(rule: Laplace, data: Data, work: Work, columns: Ints, node: int, memo: Floats) -> float:
    k = len(columns) - 1
    if len(rule.g) == 0:
        L = newton(data.likelihood, work, columns, work.guesses[1], 1e-8, data.reach)
        return L - k * rule.penalty / 2
    L, separated = maximise(data, work, columns)
    if separated:
        return np.nan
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


def _draw(
    rule: Laplace,
    data: Data,
    refusal: Callable[[Ints], DataError],
    models: Models,
    counts: Ints,
    random: np.random.Generator,
    state: np.ndarray,
) -> Draws:
    """Given g, the slopes are normal with g / (1 + g) times their estimate and its covariance.

    The intercept of the columns centred with the weights v is independent of them, and not shrunk.
    """
    for model, count in zip(models, counts, strict=True):
        columns = columns_of(data, model)
        if (found := fit_columns(data, columns)).separated:
            raise refusal(model)
        k, whitened = len(columns) - 1, found.factor.T @ found.beta  # the intercept comes first
        g, shrinkage = np.full(count, np.inf), np.ones((k + 1, count))
        if len(rule.g):
            log_weight = rule.log_weight[k] - (whitened[1:] ** 2).sum() / (2 * (1 + rule.g[k]))
            g = rule.g[k, pick(softmax(log_weight), random.random(count))]
            shrinkage[1:] = g / (1 + g)
        noise = np.sqrt(shrinkage) * random.standard_normal(shrinkage.shape)
        yield columns, solve_triangular(found.factor.T, shrinkage * whitened[:, None] + noise).T, g
