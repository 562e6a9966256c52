"""Enumeration and sampling: search with the quick score, then check it or correct it."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from pepbayes.core.arrays import Floats, Ints
from pepbayes.likelihood.data import centred
from pepbayes.likelihood.pep import correction
from pepbayes.likelihood.pep.correction import Check, Correction
from pepbayes.likelihood.pep.evidence import PEPEvidence, Score
from pepbayes.likelihood.pep.importance import LEAST_EFFECTIVE_SHARE
from pepbayes.likelihood.pep.trend import Candidates
from pepbayes.likelihood.scoring import run_leg
from pepbayes.search import listing, sampling
from pepbayes.search.evidence import Job
from pepbayes.search.legs import Sampler
from pepbayes.search.posterior import ModelPosterior
from pepbayes.search.reweighting import reweighted
from pepbayes.space import models as lists
from pepbayes.space.model_space import ModelSpace
from pepbayes.space.models import Models

_REFERENCE = np.empty((1, 0), np.int32)
_STATES_CHECKED = 64
_LARGEST_START = 100


def enumerate_models(
    space: ModelSpace, score: Score, pep: PEPEvidence | None, seconds: float, job: Job
) -> ModelPosterior:
    """Score every model; `seconds` is the cost of one."""
    models, top = space.list_models(), job.settings.top
    log_bf = listing.score_models(score, models, seconds, job, resumable=True)
    if not (finite := np.isfinite(log_bf)).all():
        models, log_bf = models[finite], log_bf[finite]
    log_bf = log_bf - log_bf[0]
    if pep is None or len(models) == 1:
        algorithm = "laplace" if pep is None else "deterministic"
        return replace(
            listing.summarise(space, models, log_bf, top), details={"algorithm": algorithm}
        )

    log_prior = space.log_prior(models)
    found = Candidates(models, log_bf, log_prior, log_bf + log_prior)
    if (checked := _check(pep, found, job)) and checked.passed:
        return _with_check(space, listing.summarise(space, models, log_bf, top), checked)

    fixed = correction.correct(pep, found, space.n_free, job)
    outcome = listing.summarise(space, models, log_bf + fixed.gap, top)
    weighed = fixed.weighed
    corrected = (log_bf + fixed.gap)[weighed]
    noisy = listing.summarise(
        space, models[weighed], corrected, len(weighed), log_bf[weighed] + fixed.replicates
    )
    scatter = fixed.scatter[np.argsort(-(corrected + log_prior[weighed]), kind="stable")]
    listed = slice(len(outcome.models))
    outcome = replace(
        outcome,
        inclusion_error=np.maximum(noisy.inclusion_error, np.finfo(float).eps),
        size_error=noisy.size_error,
        log_bf_error=np.hypot(noisy.log_bf_error, scatter)[listed],
        prob_error=np.hypot(noisy.prob_error, noisy.prob * scatter)[listed],
    )
    return _with_correction(outcome, fixed, found, job)


def sample_models(
    space: ModelSpace, score: Score, pep: PEPEvidence | None, seconds: float, job: Job
) -> ModelPosterior:
    """Run chains on the quick score; `seconds` is the cost of one model at one node."""
    data, reference = score.data, score(_REFERENCE)[0]
    first_node = 0 if pep is None else int(np.abs(np.log(pep.powers.delta / data.N)).argmin())

    def log_bf(models: Models) -> Floats:
        return listing.score_models(score, models, seconds * score.nodes, job) - reference

    rate = data.y / data.w - data.y.sum() / data.w.sum()
    columns = centred(data, np.vstack([data.x[data.term_start[0] :], rate]))
    run = partial(run_leg, score.rule, score.nodes, first_node, data)
    sweep = seconds * (space.n_free + 5)
    outcome = sampling.sample(space, Sampler(run, log_bf, columns, sweep, _LARGEST_START), job)
    if pep is None:
        return replace(outcome, details={**outcome.details, "algorithm": "laplace"})

    def candidates(states: Models) -> tuple[Candidates, Ints]:
        """The reference model, the listed ones and the states; and where the last two stand."""
        models, position = lists.distinct(lists.stack([_REFERENCE, outcome.models, states]))
        order = np.argsort(np.arange(len(models)) != position[0], kind="stable")
        models, position = models[order], np.argsort(order)[position[1:]]
        scores = np.full(len(models), np.nan)
        scores[position[: len(outcome.models)]], scores[0] = outcome.log_bf, 0
        if (new := np.isnan(scores)).any():
            scores[new] = log_bf(models[new])
        visits = np.bincount(position[len(outcome.models) :], minlength=len(models))
        return Candidates(
            models, scores, space.log_prior(models), np.log(visits + 1e-300)
        ), position

    assert outcome.trace is not None
    states = outcome.trace.models
    few = candidates(states[:: max(1, len(states) // _STATES_CHECKED)])[0]
    if (checked := _check(pep, few, job)) and checked.passed:
        return _with_check(space, outcome, checked)
    found, position = candidates(states)
    fixed = correction.correct(pep, found, space.n_free, job)
    return _with_correction(reweighted(outcome, found, position, fixed, job), fixed, found, job)


def _check(pep: PEPEvidence, found: Candidates, job: Job) -> Check | None:
    if pep.rough or pep.data.N <= correction.SMALL_SAMPLE:
        return None
    return correction.check(pep, found, job)


def _with_check(space: ModelSpace, outcome: ModelPosterior, checked: Check) -> ModelPosterior:
    """Add the errors of the deterministic score to those of the search."""

    def widened(error: Floats, prob: Floats) -> Floats:
        own = checked.spread * np.sqrt(prob * (1 - prob).clip(0))
        return np.maximum(np.hypot(error, own), np.finfo(float).eps)

    log_weight = outcome.log_bf + space.log_prior(outcome.models)
    log_bf_error = np.interp(log_weight, checked.log_weight, checked.log_bf_error)
    return replace(
        outcome,
        inclusion_error=widened(outcome.inclusion_error, outcome.inclusion),
        size_error=widened(outcome.size_error, outcome.size_prob),
        log_bf_error=log_bf_error * (lists.sizes(outcome.models) > 0),
        prob_error=np.hypot(outcome.prob_error, outcome.prob * checked.spread),
        details={
            **outcome.details,
            "algorithm": "deterministic",
            "gap": checked.gap,
            "imaginary_draws": checked.draws,
            "effective_size": checked.draws * checked.effective_share,
        },
    )


def _with_correction(
    outcome: ModelPosterior, fixed: Correction, found: Candidates, job: Job
) -> ModelPosterior:
    notes, error = list(outcome.notes), outcome.inclusion_error.max(initial=0)
    if fixed.effective_share < LEAST_EFFECTIVE_SHARE:
        notes.append(
            f"The effective size of the {fixed.draws:,} imaginary data sets is only "
            f"{fixed.effective_share:.1%} of their number, so errors may be understated. "
            "A larger delta makes them more even."
        )
    precise = outcome.details.get("stopped_by", "precision") == "precision"
    if precise and error > 1.1 * job.settings.precision:
        notes.append(
            "With the noise of the imaginary data, the largest error of an inclusion probability "
            f"is {error:.2g}, above the precision of {job.settings.precision:g}."
        )
    details: dict[str, float | int | str | bool] = {
        **outcome.details,
        "algorithm": "importance sampling",
        "gap": float(np.abs(fixed.gap[found.ranked[:10]]).max()),
        "imaginary_draws": fixed.draws,
        "effective_size": fixed.draws * fixed.effective_share,
        "models_rescored": fixed.scored,
    }
    return replace(outcome, notes=tuple(notes), details=details)
