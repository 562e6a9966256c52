"""Bayes factors across matched models, which lend a term no evidence from its relatives.

A term's matched models hold its parents, under heredity, and none of the interactions that contain
it. Its Bayes factor is its posterior odds among them, over its prior odds among them.
"""

from __future__ import annotations

from collections import defaultdict
from functools import partial

import numpy as np
from scipy.special import logit

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.jit import random_state
from pepbayes.core.logs import log_sum
from pepbayes.core.montecarlo import BATCHES, batch_error
from pepbayes.core.progress import Progress
from pepbayes.search import listing
from pepbayes.search.evidence import Evidence, Job
from pepbayes.search.legs import Proposals, Sampler, Task, run_leg
from pepbayes.search.pairs import correlated_pairs
from pepbayes.search.posterior import ModelPosterior
from pepbayes.space import census, rules
from pepbayes.space.model_space import ModelSpace
from pepbayes.space.models import Models

_SECONDS = 3.0  # of one core, judged from sizes
_FEWEST_TERMS = 50
_FEWEST_SWEEPS, _MOST_SWEEPS = 64, 4096
_PRIOR_STEPS = 2_000_000
_BARRIER = 1e12  # a log prior weight that no evidence overcomes

Relatives = dict[int, int]  # 1 for a term that matched models hold, -1 for one that they lack


def relatives(space: ModelSpace) -> dict[int, Relatives]:
    """For each free term that has any."""
    if not any(space.parts):
        return {}
    number = {j: i for i, j in enumerate(space.free)}
    found: dict[int, Relatives] = defaultdict(dict)
    for child, j in enumerate(space.free):
        for parent in (number[i] for i in space.parts[j] if i in number):
            found[parent][child], found[child][parent] = -1, int(space.heredity)
    return found


def _roles(space: ModelSpace, related: Relatives) -> Ints:
    """The same by free term, with a last 0 for the padding of models."""
    role = np.zeros(space.n_free + 1, np.int8)
    role[list(related)] = list(related.values())
    return role


def log_bayes_factors(evidence: Evidence, found: ModelPosterior, job: Job) -> Floats:
    """Their values and errors, shape (2, free terms); NaN for a term that has no relatives."""
    space, related = evidence.space, relatives(evidence.space)
    out, scored = np.full((2, space.n_free), np.nan), found.scored
    if not related:
        return out
    if scored is None and evidence.exact and listing.affordable(evidence, _SECONDS):
        scored = listing.score_all(evidence, job)
    if scored is None:
        out = _by_sampling(evidence, found, related, job)
    else:
        models, log_bf = scored
        log_prior = space.log_prior(models)
        for term, own in related.items():
            out[:, term] = _by_listing(models, log_bf, log_prior, term, _roles(space, own)), 0
    out[1] = np.hypot(out[1], found.log_bf_error[:10].max())  # of scores that are estimates
    return out


def _by_listing(models: Models, log_bf: Floats, log_prior: Floats, term: int, role: Ints) -> float:
    matched = np.flatnonzero(role[models].sum(axis=1) == (role > 0).sum())
    holds = (models[matched] == term).any(axis=1)
    if holds.all() or not holds.any():
        return np.nan

    def log_evidence(some: Ints) -> float:
        return float(log_sum(log_bf[some] + log_prior[some]) - log_sum(log_prior[some]))

    return log_evidence(matched[holds]) - log_evidence(matched[~holds])


def _by_sampling(
    evidence: Evidence, found: ModelPosterior, related: dict[int, Relatives], job: Job
) -> Floats:
    """One short chain for each term, confined to its matched models, which may be improbable.

    Together they cost about as much as the search. If that is too little for all the terms, the
    most probable ones have it.
    """
    space, sampler = evidence.space, evidence.sampler()
    budget = max(_SECONDS / sampler.seconds_per_sweep, float(found.details.get("iterations", 0)))
    ranked = sorted(related, key=lambda term: -found.inclusion[term])
    terms = ranked[: max(_FEWEST_TERMS, int(budget / _FEWEST_SWEEPS))]
    sweeps = BATCHES * int(np.clip(budget / len(terms), _FEWEST_SWEEPS, _MOST_SWEEPS) / BATCHES)
    pairs = correlated_pairs(sampler.columns[:, :-1], space.column_start)
    run, best = partial(_confined_chain, space, pairs, job.settings.seed, sweeps), found.models[0]

    def task(term: int) -> tuple[int, Ints, Ints, Sampler]:
        role = _roles(space, related[term])
        start = np.append(np.flatnonzero(role > 0), best[(best >= 0) & (role[best] == 0)])
        own = evidence.stand_in_near(np.union1d(start, term), term)
        return term, role, start, sampler if own is evidence else own.sampler()

    out = np.full((2, space.n_free), np.nan)
    with Progress("Comparing matched models", job.progress) as progress:
        results = job.workers.map(run, map(task, terms))
        for done, (term, result) in enumerate(zip(terms, results, strict=True), 1):
            out[:, term] = result
            progress.update(done / len(terms))
    return out


def _confined_chain(
    space: ModelSpace,
    pairs: Ints,
    seed: int,
    sweeps: int,
    task: tuple[int, Ints, Ints, Sampler],
) -> tuple[float, float]:
    term, role, start, sampler = task
    confined = space.rules._replace(log_in=space.rules.log_in + _BARRIER * role[:-1].astype(float))
    parents = np.flatnonzero(role > 0)
    leg = Task((seed, term, 1), start, sweeps, sweeps // 4, BATCHES)
    chain = run_leg(sampler, confined, Proposals(pairs), leg)
    if not np.isin(parents, chain.end).all():  # no allowed model holds them
        return np.nan, np.nan
    log_odds, error = _log_odds(chain.inclusion.toarray()[:, term] / chain.sizes.sum(axis=1))
    prior_log_odds, prior_error = _prior_log_odds(space, confined, term, role)
    return log_odds - prior_log_odds, float(np.hypot(error, prior_error))


def _prior_log_odds(
    space: ModelSpace, confined: rules.Rules, term: int, role: Ints
) -> tuple[float, float]:
    if space.is_sequential and not census.is_limited(space) and role.min() == 0:
        # The urn is exchangeable, so the term may be drawn first in its order.
        own, urn = confined.log_in[term] - confined.log_out[term], confined.log_urn[:, 1]
        return own + urn[0] - urn[1], 0.0
    sweeps = max(_PRIOR_STEPS // BATCHES // (space.n_free + len(confined.parents)), 20)
    at, random = rules.empty_position(confined), random_state(term)
    inclusion = np.zeros((1 + BATCHES, space.n_free))
    for batch in inclusion:
        rules.sample_prior_inclusion(confined, at, sweeps, random, batch)
    return _log_odds(inclusion[1:, term]) if inclusion[:, term].any() else (np.nan, np.nan)


def _log_odds(batches: Floats) -> tuple[float, float]:
    """From each batch's estimate of a probability: the log odds and their error."""
    prob = np.clip(batches.mean(), 1e-300, 1 - 1e-15)
    return float(logit(prob)), max(float(batch_error(batches) / (prob * (1 - prob))), 1e-15)
