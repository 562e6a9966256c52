"""From an evidence to the posterior over models: enumerate or sample, then refine the scores."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.progress import duration
from pepbayes.errors import DataError, OptionError, TooLargeError
from pepbayes.search import listing, refinement, sampling
from pepbayes.search.evidence import Evidence, Job
from pepbayes.search.guide import AllTerms
from pepbayes.search.posterior import CoefficientPosterior, ModelPosterior
from pepbayes.search.refinement import Candidates, Correction
from pepbayes.search.support import Mixture
from pepbayes.space import models as lists
from pepbayes.space.census import count_models
from pepbayes.space.models import Models

# Seconds of one core, judged from sizes, so that the choice is the same on every machine.
_AUTO_SECONDS = 25
_MOST_SECONDS = 2 * 86_400
_MOST_SECONDS_ON_AN_EXECUTOR = 100 * 86_400
_MOST_LISTED = 2**24
_STATES_CHECKED = 64
_REFERENCE = np.empty((1, 0), np.int32)


def _enumeration(evidence: Evidence, job: Job) -> Callable[[Job], ModelPosterior] | None:
    """The quickest way to enumerate; None if the models are to be sampled."""
    space, method = evidence.space, job.settings.method
    if method == "mcmc" and space.rules.max_size > 0:  # a single model leaves nothing to sample
        return None
    count, shortcut = count_models(space), evidence.shortcut
    seconds = evidence.seconds_to_list(count.value) if count.value <= _MOST_LISTED else np.inf
    run: Callable[[Job], ModelPosterior] = partial(_list, evidence)
    if shortcut and (quicker := shortcut.seconds(count.value)) < seconds:
        seconds, run = quicker, shortcut.enumerate
    if method == "auto":
        return run if seconds <= _AUTO_SECONDS or count.value == 1 else None
    if seconds > (_MOST_SECONDS_ON_AN_EXECUTOR if job.workers.executor else _MOST_SECONDS):
        cost = (
            f": that would take about {duration(seconds)} of one core" if seconds < np.inf else ""
        )
        raise TooLargeError(
            f"There are {count} models over {space.n_free:,} terms, too many to "
            f"enumerate{cost}. Use the method 'mcmc', or give the model prior a max_size."
        )
    return run


def search(evidence: Evidence, job: Job) -> ModelPosterior:
    """The posterior over models, with the evidence's notes."""
    enumeration = _enumeration(evidence, job)
    if job.checkpoint and not enumeration:
        raise OptionError(
            "A checkpoint is for enumeration, but these models would be sampled. "
            "Ask for the method 'enumerate', or leave out the checkpoint."
        )
    found = enumeration(job) if enumeration else _sample(evidence.stand_in(job), job)
    notes = evidence.review(found.models[0], job)
    found = evidence.completed(found, job)
    return replace(found, notes=(*notes, *found.notes), details=evidence.details | found.details)


def within(evidence: Evidence, model: Ints, job: Job) -> CoefficientPosterior:
    """The coefficients' posterior in one model, which no search need have met."""
    if not np.isfinite(evidence.score(model[None])).all():
        raise DataError(
            "That model has probability 0: one of its terms adds nothing to the others, or it has "
            "too many columns for the rows."
        )
    return evidence.coefficients(Mixture(model[None], np.ones(1)), job)


def _candidates(
    evidence: Evidence, models: Models, scores: Floats, log_mass: Floats | None = None
) -> Candidates:
    """From scores, of which the first is the reference model's."""
    log_bf = (scores - scores[0]).T
    log_prior = evidence.space.log_prior(models)
    mass = log_bf[0] + log_prior if log_mass is None else log_mass
    return Candidates(models, log_bf[0], log_prior, mass, log_bf[1:], log_mass is not None)


def _list(evidence: Evidence, job: Job) -> ModelPosterior:
    space, top = evidence.space, job.settings.top
    models = space.list_models()
    scores = listing.score_models(
        evidence.score, models, evidence.seconds_per_model, job, resumable=True
    )
    scores = scores.reshape(len(models), -1)
    if not (finite := np.isfinite(scores[:, 0])).all():
        models, scores = models[finite], scores[finite]
    if evidence.exact or len(models) == 1:
        return listing.summarise(space, models, scores[:, 0] - scores[0, 0], top)
    found = _candidates(evidence, models, scores)
    if (checked := evidence.check(found, job)) and checked.passed:
        posterior = listing.summarise(space, models, found.score, top)
        return refinement.with_check(space, posterior, checked)
    fixed = evidence.correct(found, job)
    return _corrected(refinement.relisted(space, found, fixed, top), 0.0, fixed, job)


def _sample(evidence: Evidence, job: Job) -> ModelPosterior:
    guide = evidence.guide() or AllTerms(evidence.space, evidence.sampler())
    reference = evidence.score(_REFERENCE).flat[0]

    def scores(models: Models) -> Floats:
        values = listing.score_models(evidence.score, models, guide.seconds_per_model, job)
        return values.reshape(len(models), -1) - reference

    sampled = sampling.sample(evidence.space, guide, lambda models: scores(models)[:, 0], job)
    if evidence.exact:
        return sampled

    def candidates(states: Models) -> tuple[Candidates, Ints]:
        """The reference model, the listed ones and the states; and where the last two stand."""
        models, position = lists.distinct(lists.stack([_REFERENCE, sampled.models, states]))
        order = np.argsort(np.arange(len(models)) != position[0], kind="stable")
        models, position = models[order], np.argsort(order)[position[1:]]
        visits = np.bincount(position[len(sampled.models) :], minlength=len(models))
        return _candidates(evidence, models, scores(models), np.log(visits + 1e-300)), position

    states = sampled.support.chains().models
    few = candidates(states[:: max(1, len(states) // _STATES_CHECKED)])[0]
    if (checked := evidence.check(few, job)) and checked.passed:
        return refinement.with_check(evidence.space, sampled, checked)
    found, position = candidates(states)
    fixed = evidence.correct(found, job)
    posterior = refinement.reweighted(sampled, found, position, fixed, job)
    return _corrected(posterior, sampled.inclusion_error.max(initial=0), fixed, job)


def _corrected(
    posterior: ModelPosterior, error_before: float, fixed: Correction, job: Job
) -> ModelPosterior:
    notes, precision = [*posterior.notes, *fixed.notes], job.settings.precision
    error = posterior.inclusion_error.max(initial=0)
    if error_before <= precision < error / 1.1:
        notes.append(
            "With the noise of the corrections, the largest error of an inclusion probability "
            f"is {error:.2g}, above the precision of {precision:g}."
        )
    return replace(posterior, notes=tuple(notes), details=posterior.details | fixed.details)
