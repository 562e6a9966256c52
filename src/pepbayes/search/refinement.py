"""Move a posterior from a score that is only an estimate to the true evidence, with its errors."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.logs import log_sum, pick, softmax
from pepbayes.core.montecarlo import BATCHES, batch_error, jackknife_error
from pepbayes.search.evidence import Job
from pepbayes.search.listing import summarise
from pepbayes.search.posterior import Details, ModelPosterior
from pepbayes.search.support import Trace
from pepbayes.space.model_space import ModelSpace
from pepbayes.space.models import Models, sizes, term_totals

_EPS = np.finfo(float).eps


@dataclass(frozen=True)
class Candidates:
    """Models with a finite score. The first is the reference model."""

    models: Models
    score: Floats
    log_prior: Floats
    log_mass: Floats  # under the score, up to a constant; from visits after sampling
    replicates: Floats  # (batches, models): the scores with each batch of draws left out, if any
    sampled: bool = False

    @cached_property
    def log_posterior(self) -> Floats:
        return self.score + self.log_prior

    @cached_property
    def ranked(self) -> Ints:
        return np.argsort(-self.log_posterior, kind="stable")

    @cached_property
    def prob(self) -> Floats:
        return softmax(self.log_mass)

    def at_quantiles(self, among: Ints, quantiles: Floats) -> Ints:
        """The given candidates that lie at quantiles of their own posterior mass."""
        prob = self.prob[among]
        return among[pick(prob, quantiles)] if prob.sum() > 1e-300 else among[:0]

    def uncorrected(self) -> Correction:
        """The score as it is, with the errors that its own replicates show."""
        zeros = np.zeros(len(self.models))
        return Correction(zeros, np.arange(len(zeros)), self.replicates - self.score, zeros, {})


class Check(NamedTuple):
    """How far the score is from the evidence. Its errors include its own Monte Carlo noise."""

    passed: bool
    log_weight: Floats  # the log posterior of each model checked, ascending
    log_bf_error: Floats  # the largest error among that model and the more probable ones
    spread: float  # the typical error of a log Bayes factor between probable models
    details: Details


class Correction(NamedTuple):
    """What to add to the candidates' scores."""

    log_bf: Floats
    weighed: Ints  # the listed candidates and those with mass, for which the rest is given
    replicates: Floats  # (batches, weighed): `log_bf` with a batch of draws and models left out
    scatter: Floats  # the further error of a value that was predicted
    details: Details
    notes: tuple[str, ...] = ()


def with_check(space: ModelSpace, found: ModelPosterior, checked: Check) -> ModelPosterior:
    """Add the errors of a score that passed its check to those of the search."""

    def widened(error: Floats, prob: Floats) -> Floats:
        own = checked.spread * np.sqrt(prob * (1 - prob).clip(0))
        return np.maximum(np.hypot(error, own), _EPS)

    log_weight = found.log_bf + space.log_prior(found.models)
    log_bf_error = np.interp(log_weight, checked.log_weight, checked.log_bf_error)
    return replace(
        found,
        inclusion_error=widened(found.inclusion_error, found.inclusion),
        size_error=widened(found.size_error, found.size_prob),
        log_bf_error=log_bf_error * (sizes(found.models) > 0),
        prob_error=np.hypot(found.prob_error, found.prob * checked.spread),
        details=found.details | checked.details,
    )


def relisted(space: ModelSpace, found: Candidates, fixed: Correction, top: int) -> ModelPosterior:
    """The posterior over candidates that are all the models."""
    log_bf, weighed = found.score + fixed.log_bf, fixed.weighed
    posterior = summarise(space, found.models, log_bf, top)
    replicates = found.score[weighed] + fixed.replicates
    noisy = summarise(space, found.models[weighed], log_bf[weighed], len(weighed), replicates)
    scatter = fixed.scatter[np.argsort(-(log_bf + found.log_prior)[weighed], kind="stable")]
    listed = slice(len(posterior.models))
    return replace(
        posterior,
        inclusion_error=np.maximum(noisy.inclusion_error, _EPS),
        size_error=noisy.size_error,
        log_bf_error=np.hypot(noisy.log_bf_error, scatter)[listed],
        prob_error=np.hypot(noisy.prob_error, noisy.prob * scatter)[listed],
    )


def reweighted(
    sampled: ModelPosterior, found: Candidates, position: Ints, fixed: Correction, job: Job
) -> ModelPosterior:
    """The chains' estimates, with their states weighted by the correction.

    `position` says where the listed models, and then the states, stand among the candidates.
    """
    trace = sampled.support.chains()
    listed, visited = np.split(position, [len(sampled.models)])
    changes = np.tile(
        fixed.log_bf, (1 + len(fixed.replicates), 1)
    )  # the estimate, then its replicates
    changes[1:, fixed.weighed] = fixed.replicates
    scatter = np.zeros(len(found.models))
    scatter[fixed.weighed] = fixed.scatter

    weights, states = softmax(changes[:, visited]), trace.models
    inclusion, inclusion_error = _moved(sampled.inclusion, sampled.inclusion_error, states, weights)
    size_prob, size_error = _moved(
        sampled.size_prob, sampled.size_error, sizes(states)[:, None], weights
    )
    with np.errstate(divide="ignore"):
        log_odds = np.log(inclusion) - np.log1p(-inclusion)

    log_mean = log_sum(changes[:, visited]) - np.log(len(visited))
    log_factor = changes[:, listed] - log_mean[:, None]
    factor = np.exp(log_factor[0].clip(None, 700))
    prob = sampled.prob * factor
    added = prob * np.hypot(jackknife_error(log_factor[1:]), scatter[listed])
    order = np.argsort(-(found.log_posterior + fixed.log_bf)[listed], kind="stable")
    return replace(
        sampled,
        log_normaliser=sampled.log_normaliser + log_mean[0],
        inclusion=inclusion,
        inclusion_error=inclusion_error,
        log_odds=log_odds,
        size_prob=size_prob / size_prob.sum(),
        size_error=size_error,
        models=sampled.models[order],
        log_bf=(sampled.log_bf + fixed.log_bf[listed])[order],
        log_bf_error=np.hypot(jackknife_error(changes[1:, listed]), scatter[listed])[order],
        prob=prob[order] / max(prob.sum(), 1),
        prob_error=np.hypot(sampled.prob_error * factor, added)[order],
        support=_resampled(trace, fixed.log_bf[visited], job),
    )


def _moved(prob: Floats, error: Floats, states: Models, weights: Floats) -> tuple[Floats, Floats]:
    """Add to the chains' estimates what the weights change, which keeps their precision.

    Args:
        states: For each state, the positions in `prob` that it counts towards.
        weights: (1 + batches, states): the weights, then their replicates.
    """
    even = np.full(len(states), 1 / len(states))
    plain, weighted, *replicates = (term_totals(states, w, len(prob)) for w in (even, *weights))
    parts = []  # each run's part in the change, to first order
    for run in np.array_split(np.arange(len(states)), 2 * BATCHES):
        change = term_totals(states[run], (weights[0] - even)[run], len(prob))
        parts.append(change - weights[0, run].sum() * weighted + even[run].sum() * plain)
    own = np.hypot(jackknife_error(replicates), len(parts) * batch_error(np.array(parts)))
    return (prob + weighted - plain).clip(0, 1), np.hypot(error, own)


def _resampled(trace: Trace, change: Floats, job: Job) -> Trace:
    """States of equal weight again, each chain's in its own order."""
    chains, draws = trace.log_posterior.shape
    quantiles = (np.arange(draws) + job.settings.generator("states").random()) / draws
    weights = softmax(change.reshape(chains, draws))
    kept = np.concatenate([c * draws + pick(weights[c], quantiles) for c in range(chains)])
    log_posterior = (trace.log_posterior.ravel() + change)[kept]
    return Trace(trace.models[kept], log_posterior.reshape(chains, draws))
