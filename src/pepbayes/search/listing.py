"""Enumeration by listing the models and scoring each: for any evidence, up to millions."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy.special import logit, softmax

from pepbayes.core.arrays import Floats
from pepbayes.core.logs import log_sum
from pepbayes.core.montecarlo import jackknife_error
from pepbayes.core.progress import Progress
from pepbayes.search.evidence import Evidence, Job
from pepbayes.search.posterior import ModelPosterior
from pepbayes.search.support import Mixture
from pepbayes.space.census import count_models
from pepbayes.space.model_space import ModelSpace
from pepbayes.space.models import Models, sizes, term_totals

NEGLIGIBLE = 1e-14  # the posterior mass that `ModelPosterior.support` may leave out
_SECONDS_A_TASK = 0.05
_SECONDS_WORTH_A_THREAD = 0.01


def score_models(
    score: Callable[[Models], Floats],
    models: Models,
    seconds_per_model: float,
    job: Job,
    resumable: bool = False,
) -> Floats:
    """Apply `score`, which gives a number or a row of them for each model, in parallel chunks.

    The chunks depend on `seconds_per_model` alone, which must be judged from sizes, not a clock.
    One call in a search may be `resumable`: it uses the job's checkpoint.
    """
    checkpoint = job.checkpoint if resumable else None
    step = int(np.clip(_SECONDS_A_TASK / seconds_per_model, 1, max(64, len(models) // 16)))
    if len(models) * seconds_per_model < _SECONDS_WORTH_A_THREAD:
        if not checkpoint:
            return score(models)
        step = len(models)  # a fit starts from the last one, so other chunks would round otherwise
    scores = checkpoint.state["scores"] if checkpoint and checkpoint.state else None
    done = 0 if scores is None else len(scores)
    chunks = (models[start : start + step] for start in range(done, len(models), step))
    with Progress(f"Scoring {len(models):,} models", job.progress) as progress:
        for chunk in job.workers.map(score, chunks):
            if scores is None or len(scores) < len(models):
                scores = np.resize(
                    chunk if scores is None else scores, (len(models), *chunk.shape[1:])
                )
            scores[done : done + len(chunk)] = chunk
            done += len(chunk)
            progress.update(done / len(models))
            if checkpoint:
                checkpoint.save({"scores": scores[:done]}, final=done == len(models))
    assert scores is not None
    return scores


def affordable(evidence: Evidence, seconds: float) -> bool:
    """Whether every model can be scored in so many seconds of one core."""
    count = count_models(evidence.space).value
    return count <= 2**22 and evidence.seconds_to_list(count) <= seconds


def score_all(evidence: Evidence, job: Job) -> tuple[Models, Floats]:
    """The models that are not ruled out, and their log evidence up to a constant."""
    models = evidence.space.list_models()
    scores = score_models(evidence.score, models, evidence.seconds_per_model, job)
    scores = scores.reshape(len(models), -1)[:, 0]
    return models[np.isfinite(scores)], scores[np.isfinite(scores)]


def summarise(
    space: ModelSpace, models: Models, log_bf: Floats, top: int, jackknife: Floats | None = None
) -> ModelPosterior:
    """The posterior over a list of models; a log Bayes factor of -inf rules a model out.

    Args:
        jackknife: Where the log Bayes factors are Monte Carlo estimates, their values with each
            batch of draws left out in turn, shape (batches, models).
    """
    log_prior, size = space.log_prior(models), sizes(models)
    log_weight = log_bf + log_prior
    ranked = np.argsort(-log_weight, kind="stable")[: np.isfinite(log_weight).sum()]
    best = ranked[:top]

    def estimates(log_bf: Floats) -> list[Floats]:
        prob = softmax(log_bf + log_prior)
        inclusion = np.minimum(term_totals(models, prob, space.n_free), 1)
        return [inclusion, np.bincount(size, prob, space.rules.max_size + 1), log_bf[best], prob]

    inclusion, size_prob, best_log_bf, prob = values = estimates(log_bf)
    errors = [np.zeros_like(value) for value in values]
    if jackknife is not None:
        replicates = zip(*map(estimates, jackknife), strict=True)
        errors = [jackknife_error(value) for value in replicates]
    held = ranked[np.cumsum(prob[ranked][::-1])[::-1] > NEGLIGIBLE]
    return ModelPosterior(
        Mixture(models[held], prob[held] / prob[held].sum()),
        log_sum(log_weight).item(),
        inclusion,
        errors[0],
        _log_odds(models, log_weight, inclusion),
        size_prob,
        errors[1],
        models[best],
        best_log_bf,
        errors[2],
        prob[best],
        errors[3][best],
        scored=(models, log_bf) if any(space.parts) else None,
    )


def _log_odds(models: Models, log_weight: Floats, inclusion: Floats) -> Floats:
    log_odds = logit(inclusion)
    for term in np.flatnonzero((inclusion > 1 - 1e-6) | (inclusion < 1e-300)):
        holds = (models == term).any(axis=1)
        log_odds[term] = np.logaddexp.reduce(log_weight[holds]) - np.logaddexp.reduce(
            log_weight[~holds]
        )
    return log_odds
