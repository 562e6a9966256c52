"""Run several chains, lengthening them until the estimates are precise enough."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse
from scipy.special import logit

from pepbayes.core.arrays import Floats
from pepbayes.core.montecarlo import batch_error
from pepbayes.core.progress import Progress
from pepbayes.options import Settings
from pepbayes.search import diagnostics, pilot_runs
from pepbayes.search.evidence import Job
from pepbayes.search.guide import Guide
from pepbayes.search.legs import Chain, Task, extended
from pepbayes.search.posterior import ModelPosterior
from pepbayes.search.support import Trace
from pepbayes.space import models as lists
from pepbayes.space.census import prior_size
from pepbayes.space.model_space import ModelSpace
from pepbayes.space.models import Models

BUDGET_SECONDS = 300  # of one core, judged from the work done
MOST_R_HAT = 1.05
_DRAWS = 4096  # kept from each chain
_MISSED = 1.5  # over the iterations: two such errors are the "rule of three" for what was not seen
_FEWEST_SWEEPS = 32
_LEAST_GROWTH = 1.25  # in a round; more frequent looks would catch errors that are low by chance
_UNSEEN = (
    "The errors cover the models that the search met. No sampler can rule out a probable model "
    "that it never came near, such as many terms that matter only together"
)
_SATURATED = (
    "The evidence is weak, and with so many columns, very large models fit by chance. Together "
    "those may hold much of the posterior, but the chains did not go there. The result is that "
    "for small models: give the model prior a max_size to make this exact."
)


def sample(
    space: ModelSpace, guide: Guide, log_bf_of: Callable[[Models], Floats], job: Job
) -> ModelPosterior:
    """Estimate the posterior over models, with Monte Carlo errors."""
    settings, first = job.settings, _first_length(job.settings, guide.seconds_per_sweep)
    modes = pilot_runs.Modes(space, log_bf_of)
    with Progress("Looking for modes", job.progress):
        pilots = guide.explore(modes, max(first // 16, min(first // 8, 16), 4), job)
    chains, done = pilot_runs.leaders(pilots, settings.chains), 0
    found = min(chain.seconds / chain.sizes.sum() for chain in chains) / 4  # less the warm-up
    length = _first_length(settings, max(guide.seconds_per_sweep, found))
    with Progress("Sampling models", job.progress) as progress:
        while True:
            tasks = [
                _task(chain, (settings.seed, c, length), done, length, guide.batches)
                for c, chain in enumerate(chains)
            ]
            legs = list(job.workers.map(guide.runner(chains, modes), tasks))
            join = partial(extended, batches=guide.batches, draws=min(length, _DRAWS))
            chains, done = list(map(join, chains, legs)) if done else legs, length
            modes.add(lists.stack([leg.best for leg in legs]))
            trace = Trace(
                lists.stack([chain.models for chain in chains]),
                np.array([chain.log_posterior for chain in chains]),
            )
            inclusion, errors = guide.completed(chains, modes, *_estimate(chains, "inclusion"))
            errors = np.maximum(errors, _MISSED / (done * settings.chains))
            error, most = errors.max(), _most_length(settings) or _affordable(pilots, chains, done)
            precise = error <= settings.precision and settings.iterations is None
            if precise or done == most:
                r_hat = diagnostics.worst_r_hat(trace, space.n_free)
                if (converged := precise and r_hat <= MOST_R_HAT) or done == most:
                    break
            needed = most if settings.iterations else done * (error / settings.precision) ** 2
            length = _next_length(done, 2 * done if precise else needed, most)
            progress.update(done / max(min(needed, most), length))

    iterations = done * settings.chains
    stopped = "precision" if converged else "iterations" if settings.iterations else "budget"
    best = lists.stack([chain.best for chain in pilots + chains])
    models, log_bf, prob, prob_error = _leading_models(space, log_bf_of, trace, best, settings.top)
    size_prob, size_error = _estimate(chains, "sizes")
    log_normaliser = log_bf[0] + space.log_prior(models[:1])[0] - np.log(prob[0])
    notes = _notes(stopped, iterations, error, r_hat, settings, space)
    return ModelPosterior(
        trace,
        log_normaliser,
        inclusion,
        errors,
        logit(inclusion),
        size_prob,
        np.maximum(size_error, _MISSED / iterations),
        models,
        log_bf,
        np.zeros(len(models)),
        prob,
        prob_error,
        notes=notes + (_SATURATED,) * _large_models_may_count(space, log_normaliser, size_prob),
        details={
            "chains": settings.chains,
            "iterations": iterations,
            "stopped_by": stopped,
            "r_hat": r_hat,
        },
    )


def _most_length(settings: Settings) -> int:
    """The sweeps of each chain that the settings allow; 0 if only time limits them."""
    return -(-(settings.iterations or settings.max_iterations or 0) // settings.chains)


def _affordable(pilots: list[Chain], chains: list[Chain], done: int) -> int:
    """The sweeps of each chain that the budget allows, if that is enough for another round."""
    left = BUDGET_SECONDS - sum(pilot.seconds for pilot in pilots)
    length = int(done * left / sum(chain.seconds for chain in chains))
    return length if length >= _LEAST_GROWTH * done else done


def _first_length(settings: Settings, seconds_per_sweep: float) -> int:
    affordable = BUDGET_SECONDS / 8 / settings.chains / seconds_per_sweep
    shortest = np.clip(0.1 / seconds_per_sweep, np.clip(affordable, _FEWEST_SWEEPS, 128), _DRAWS)
    length = _most_length(settings) or 2**40
    while length // 2 >= shortest:
        length //= 2
    return length


def _next_length(done: int, needed: float, most: int) -> int:
    """A little more than seems needed, up to twice as long; or `most`, if that is near."""
    length = int(np.clip(1.15 * needed, _LEAST_GROWTH * done, 2 * done))
    return length if _LEAST_GROWTH * length <= most else most


def _task(before: Chain, key: tuple[int, ...], done: int, length: int, batches: int) -> Task:
    """To go on from a pilot run, if nothing is done yet, or else to lengthen a chain."""
    sweeps = length - done
    draws = max(sweeps * min(length, _DRAWS) // length, 1)
    if done:  # in batches like the earlier ones, and an even number in all
        held = len(before.sizes)
        batches = 2 * round(held * length / done / 2) - held
    warmup = 0 if done else sweeps // 4
    return Task(key, before.end, sweeps, warmup, min(batches, sweeps), draws, before.carried)


def _estimate(chains: list[Chain], name: str) -> tuple[Floats, Floats]:
    """A mean over sweeps, and the larger of its errors from batches and from whole chains."""
    sums = sparse.vstack([sparse.csr_array(getattr(chain, name)) for chain in chains], "csr")
    counts = np.array([chain.sizes.sum(axis=1, keepdims=True) for chain in chains])
    seen, (mean, error) = np.unique(sums.indices), np.zeros((2, sums.shape[1]))
    sums = sums[:, seen].toarray().reshape(*counts.shape[:2], -1)
    by_chain = sums.sum(axis=1) / counts.sum(axis=1)
    mean[seen] = np.minimum(by_chain.mean(axis=0), 1)
    error[seen] = np.maximum(batch_error(np.vstack(list(sums / counts))), batch_error(by_chain))
    return mean, error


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


def _large_models_may_count(space: ModelSpace, log_normaliser: float, size_prob: Floats) -> bool:
    """In wide data, the mean Bayes factor of the nearly saturated models is about 1."""
    large = slice(space.most_columns // 2 + 1, None)
    if len(space.columns) < space.most_columns or size_prob[large].sum() > 0.05:
        return False
    if (prior := prior_size(space)) is None or not (prior[large].any() and prior[0]):
        return False
    log_weight = space.log_prior(lists.from_lists([[]]))[0] + np.log(prior[large].sum() / prior[0])
    return bool(log_weight > log_normaliser + np.log(0.05))


def _notes(
    stopped: str, iterations: int, error: float, r_hat: float, settings: Settings, space: ModelSpace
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
    wide = len(space.columns) >= space.most_columns
    unseen = _UNSEEN + ", and with more columns than rows these are hardest to find" * wide
    return (f"{notes[stopped]} {unseen}.", *([disagreement] if r_hat > MOST_R_HAT else []))
