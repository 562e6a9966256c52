"""Run several chains, doubling their length until the estimates are precise enough."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import logit

from pepbayes.core.arrays import Floats
from pepbayes.core.montecarlo import batch_error
from pepbayes.core.progress import Progress
from pepbayes.options import Settings
from pepbayes.search import diagnostics, pilot_runs
from pepbayes.search.evidence import Job
from pepbayes.search.legs import Chain, Sampler, Task, extended, run_leg
from pepbayes.search.pairs import correlated_pairs
from pepbayes.search.posterior import ModelPosterior
from pepbayes.search.support import Trace
from pepbayes.space import models as lists
from pepbayes.space.model_space import ModelSpace
from pepbayes.space.models import Models

BUDGET_SECONDS = 240  # of one core, judged from sizes
MOST_R_HAT = 1.05
_CHAIN_BATCHES = 32
_DRAWS = 4096  # kept from each chain


def sample(
    space: ModelSpace, sampler: Sampler, log_bf_of: Callable[[Models], Floats], job: Job
) -> ModelPosterior:
    """Estimate the posterior over models, with Monte Carlo errors."""
    settings = job.settings
    pairs = correlated_pairs(sampler.columns[:, :-1], space.column_start)
    run = partial(run_leg, sampler.run, space.rules, pairs)
    lengths = _lengths(settings, sampler.seconds_per_sweep)
    pilots = pilot_runs.explore(space, sampler, run, max(lengths[0] // 16, 16), job)
    chains: list[Chain] = []
    done, converged = 0, False
    with Progress("Sampling models", job.progress) as progress:
        for length in lengths:
            jumps, task = (
                pilot_runs.jumps_between(pilots + chains),
                _next_task if chains else _first_task,
            )
            tasks = [
                task(before, jumps, (settings.seed, c, length), length - done)
                for c, before in enumerate(chains or pilot_runs.leaders(pilots, settings.chains))
            ]
            legs = list(job.workers.map(run, tasks))
            chains, done = list(map(extended, chains, legs)) if chains else legs, length
            trace = Trace(
                lists.stack([chain.models for chain in chains]),
                np.array([chain.log_posterior for chain in chains]),
            )
            error = _estimate(chains, "inclusion")[1].max(initial=0)
            precise = error <= settings.precision and settings.iterations is None
            if precise or length == lengths[-1]:
                r_hat = diagnostics.worst_r_hat(trace, space.n_free)
                if converged := precise and r_hat <= MOST_R_HAT:
                    break
            needed = length * max(2.0, (error / settings.precision) ** 2)
            last = lengths[-1] if settings.iterations else min(lengths[-1], needed)
            progress.update(length / next(end for end in lengths if end >= last))

    iterations = done * settings.chains
    stopped = "precision" if converged else "iterations" if settings.iterations else "budget"
    inclusion, inclusion_error = _estimate(chains, "inclusion")
    best = lists.stack([chain.best for chain in pilots + chains])
    models, log_bf, prob, prob_error = _leading_models(space, log_bf_of, trace, best, settings.top)
    return ModelPosterior(
        trace,
        log_bf[0] + space.log_prior(models[:1])[0] - np.log(prob[0]),
        inclusion,
        # An estimate is never exact, even where every batch agrees to the last digit.
        np.maximum(inclusion_error, np.finfo(float).eps),
        logit(inclusion),
        *_estimate(chains, "sizes"),
        models,
        log_bf,
        np.zeros(len(models)),
        prob,
        prob_error,
        notes=_notes(stopped, iterations, error, r_hat, settings),
        details={
            "chains": settings.chains,
            "iterations": iterations,
            "stopped_by": stopped,
            "r_hat": r_hat,
        },
    )


def _lengths(settings: Settings, seconds_per_sweep: float) -> list[int]:
    """Sweeps of each chain after each round: they double up to the budget."""
    affordable = 2 ** round(math.log2(BUDGET_SECONDS / seconds_per_sweep / settings.chains))
    total = settings.iterations or settings.max_iterations
    lengths = [-(-total // settings.chains) if total else max(1024, affordable)]
    shortest = np.clip(0.1 / seconds_per_sweep, 128, _DRAWS)
    while lengths[0] // 2 >= shortest:
        lengths.insert(0, lengths[0] // 2)
    return lengths


def _first_task(pilot: Chain, jumps: Models, key: tuple[int, ...], sweeps: int) -> Task:
    draws = min(sweeps, _DRAWS)
    return Task(key, pilot.end, pilot.carried, jumps, sweeps // 4, sweeps, _CHAIN_BATCHES, draws)


def _next_task(chain: Chain, jumps: Models, key: tuple[int, ...], sweeps: int) -> Task:
    draws = min(len(chain.models), _DRAWS // 2)
    return Task(key, chain.end, chain.carried, jumps, 0, sweeps, _CHAIN_BATCHES // 2, draws)


def _estimate(chains: list[Chain], name: str) -> tuple[Floats, Floats]:
    """A mean over sweeps, and the larger of its errors from batches and from whole chains."""
    sums = np.array([getattr(chain, name) for chain in chains])
    counts = np.array([chain.sizes.sum(axis=1, keepdims=True) for chain in chains])
    by_chain = sums.sum(axis=1) / counts.sum(axis=1)
    error = np.maximum(batch_error(np.vstack(list(sums / counts))), batch_error(by_chain))
    return np.minimum(by_chain.mean(axis=0), 1), error


def _leading_models(
    space: ModelSpace, log_bf_of: Callable[[Models], Floats], trace: Trace, best: Models, top: int
) -> tuple[Models, Floats, Floats, Floats]:
    """The best models met, with their log Bayes factors, probabilities and errors.

    A model's probability is its weight over the total of all weights. That total is estimated as
    the weight of the leading models met in the chains' first halves, over the share of the second
    halves spent in them (George and McCulloch 1997).
    """
    met, position = lists.distinct(lists.stack([trace.models, best]))
    recorded = np.full(len(met), np.inf)
    recorded[position[: -len(best)]] = trace.log_posterior.ravel()
    recorded[position[-len(best) :]] = np.inf
    leading = np.argsort(-recorded, kind="stable")[: max(top, 1000) + len(best)]
    log_bf = log_bf_of(met[leading])
    log_weight = log_bf + space.log_prior(met[leading])
    weight = np.exp(log_weight - log_weight.max())

    visits = position[: -len(best)].reshape(trace.log_posterior.shape)
    early, late = np.array_split(visits, 2, axis=1)
    known = np.isin(leading, early)
    hits = np.isin(late, leading[known])
    if not hits.any():  # so diffuse that no model recurs: one visit is an upper bound
        prob = error = weight / visits.size
    else:
        shares = np.concatenate([part.mean(axis=1) for part in np.array_split(hits, 8, axis=1)])
        prob = weight * hits.mean() / weight[known].sum()
        prob /= max(prob.sum(), 1)
        error = prob * np.hypot(batch_error(shares), 1 / hits.size) / hits.mean()
    ranked = np.argsort(-log_weight, kind="stable")[: min(top, np.isfinite(log_weight).sum())]
    return met[leading[ranked]], log_bf[ranked], prob[ranked], error[ranked]


def _notes(
    stopped: str, iterations: int, error: float, r_hat: float, settings: Settings
) -> tuple[str, ...]:
    run = f"{iterations:,} iterations in {settings.chains} chains"
    found = f"the largest Monte Carlo error of an inclusion probability is {error:.2g}"
    notes = {
        "precision": f"Sampling reached the precision of {settings.precision:g} after {run}.",
        "iterations": f"Sampling made the {run} asked for: {found}.",
        "budget": f"Sampling used up its budget of {run} before it converged to the precision of "
        f"{settings.precision:g}: {found}. Raise max_iterations for more.",
    }
    disagreement = (
        f"The chains disagree (R-hat {r_hat:.2f}), so the estimates and their errors may be wrong. "
        "Look for terms that duplicate others, or run longer."
    )
    return (notes[stopped], *([disagreement] if r_hat > MOST_R_HAT else []))
