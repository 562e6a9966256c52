"""Move a sampled outcome from the quick score to the corrected one, by weighting its states."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.logs import log_sum, pick, softmax
from pepbayes.likelihood.pep.correction import Correction
from pepbayes.likelihood.pep.trend import Candidates
from pepbayes.search.evidence import Job
from pepbayes.search.posterior import BATCHES, ModelPosterior, Trace, batch_error, jackknife_error
from pepbayes.space.models import Models, sizes, term_totals


def reweighted(
    outcome: ModelPosterior, found: Candidates, position: Ints, fixed: Correction, job: Job
) -> ModelPosterior:
    """`position` says where the listed models, and then the states, stand among the candidates."""
    trace = outcome.trace
    assert trace is not None
    listed, visited = np.split(position, [len(outcome.models)])
    gaps = np.tile(fixed.gap, (1 + len(fixed.replicates), 1))  # the estimate, then its replicates
    gaps[1:, fixed.weighed] = fixed.replicates
    scatter = np.zeros(len(found.models))
    scatter[fixed.weighed] = fixed.scatter

    weights, states = softmax(gaps[:, visited]), trace.models
    inclusion, inclusion_error = _moved(outcome.inclusion, outcome.inclusion_error, states, weights)
    size_prob, size_error = _moved(
        outcome.size_prob, outcome.size_error, sizes(states)[:, None], weights
    )
    with np.errstate(divide="ignore"):
        log_odds = np.log(inclusion) - np.log1p(-inclusion)

    log_factor = gaps[:, listed] - log_sum(gaps[:, visited])[:, None] + np.log(len(visited))
    factor = np.exp(log_factor[0].clip(None, 700))
    prob = outcome.prob * factor
    added = prob * np.hypot(jackknife_error(log_factor[1:]), scatter[listed])
    order = np.argsort(-(found.log_posterior + fixed.gap)[listed], kind="stable")
    return replace(
        outcome,
        inclusion=inclusion,
        inclusion_error=inclusion_error,
        log_odds=log_odds,
        size_prob=size_prob / size_prob.sum(),
        size_error=size_error,
        models=outcome.models[order],
        log_bf=(outcome.log_bf + fixed.gap[listed])[order],
        log_bf_error=np.hypot(jackknife_error(gaps[1:, listed]), scatter[listed])[order],
        prob=prob[order] / max(prob.sum(), 1),
        prob_error=np.hypot(outcome.prob_error * factor, added)[order],
        trace=_resampled(trace, fixed.gap[visited], job),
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


def _resampled(trace: Trace, gap: Floats, job: Job) -> Trace:
    """States of equal weight again, each chain's in its own order."""
    chains, draws = trace.log_posterior.shape
    quantiles = (np.arange(draws) + job.settings.generator("states").random()) / draws
    weights = softmax(gap.reshape(chains, draws))
    kept = np.concatenate([c * draws + pick(weights[c], quantiles) for c in range(chains)])
    log_posterior = (trace.log_posterior.ravel() + gap)[kept]
    return Trace(trace.models[kept], log_posterior.reshape(chains, draws))
