"""Inclusion probabilities under another prior, from a finished search and at little cost."""

from __future__ import annotations

import numpy as np

from pepbayes.core.arrays import Floats
from pepbayes.core.logs import softmax
from pepbayes.core.montecarlo import BATCHES, jackknife_error
from pepbayes.search import listing
from pepbayes.search.evidence import Evidence, Job
from pepbayes.search.posterior import ModelPosterior
from pepbayes.search.support import ModelSample, Shortcut
from pepbayes.space import models as lists
from pepbayes.space.census import count_models

_SECONDS = 1.0  # of one core, judged from sizes
_FEWEST_EFFECTIVE = 100


def inclusion(
    evidence: Evidence, found: ModelPosterior, other: Evidence, job: Job
) -> Floats | None:
    """Their values and errors under `other`, shape (2, free terms); None if that would be slow.

    Only kernels that the search has already compiled are used.
    """
    space, stages, shortcut = evidence.space, evidence.stages, other.shortcut
    if type(other) is not type(evidence):
        return None
    same_walk = isinstance(found.support, Shortcut) and (not stages or len(stages.priors) == 1)
    if same_walk and shortcut and shortcut.seconds(count_models(space).value) <= _SECONDS:
        walked = shortcut.enumerate(job)
        return np.array([walked.inclusion, walked.inclusion_error])
    if listing.affordable(other, _SECONDS):
        models, log_bf = listing.score_all(other, job)
        exact = lists.term_totals(models, softmax(log_bf + space.log_prior(models)), space.n_free)
        return np.array([np.minimum(exact, 1), np.zeros(space.n_free)])
    if isinstance(found.support, ModelSample):
        return _by_importance(evidence, found.support, other, job)
    return None


def _by_importance(
    evidence: Evidence, support: ModelSample, other: Evidence, job: Job
) -> Floats | None:
    """Weigh draws from the posterior by the ratio of their two Bayes factors."""
    seconds = evidence.seconds_per_model + other.seconds_per_model
    drawn = support.draw(job.settings, stratified=False)
    if (count := min(len(drawn), int(_SECONDS / seconds))) < _FEWEST_EFFECTIVE:
        return None
    drawn = drawn[np.arange(count) * len(drawn) // count]
    models, at = lists.distinct(drawn)
    old, new = (each.score(models).reshape(len(models), -1)[:, 0] for each in (evidence, other))
    weight, n_free = softmax((new - old)[at]), evidence.space.n_free
    if not weight @ weight < 1 / _FEWEST_EFFECTIVE:
        return None
    runs = np.array_split(np.arange(count), BATCHES)
    sums = np.array([lists.term_totals(drawn[run], weight[run], n_free) for run in runs])
    shares, total = np.array([[weight[run].sum()] for run in runs]), sums.sum(axis=0)
    error = jackknife_error((total - sums) / (1 - shares))
    return np.array([np.minimum(total, 1), np.maximum(error, 1 / count)])
