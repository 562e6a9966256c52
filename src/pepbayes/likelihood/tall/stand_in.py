"""Evidence for the chains that costs nothing for each row, checked against exact fits.

The expansion is about the posterior mean, which a short run on the full model's expansion finds.
Each term gets an offset that makes its flip from the best model exact. What error is left is
measured on sampled models: if small it is added to the stated errors, and otherwise corrected.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.montecarlo import BATCHES
from pepbayes.core.progress import Progress
from pepbayes.design import NewRows
from pepbayes.likelihood.data import columns_of, widths
from pepbayes.likelihood.tall.expansion import Expansion, Refits
from pepbayes.likelihood.tall.score import ExactScore, QuadraticScore
from pepbayes.likelihood.trend import Trend
from pepbayes.search.driver import search
from pepbayes.search.evidence import Evidence, Job
from pepbayes.search.legs import Sampler
from pepbayes.search.posterior import CoefficientPosterior, Details
from pepbayes.search.refinement import Candidates, Check, Correction
from pepbayes.search.support import ModelSample
from pepbayes.space.models import Models, from_lists

if TYPE_CHECKING:
    from pepbayes.likelihood.large_sample import LargeSampleEvidence

_PILOT_ITERATIONS = 512
_STATES = 32  # that give the posterior mean, or the spread of the error
_BEYOND_REACH = 20.0  # a model this far below the best, in log Bayes factor, is never visited
_LARGEST_SPREAD = 0.25  # of the error among probable models, for it to be corrected
_LARGEST_MISS = 1.0  # in a model that swaps a term of the best for its nearest rival
_NEAREST = 5
_LEADERS = 30
_FEWEST_REFITS = 128
_SECONDS_TO_REFIT = 10.0  # of one core, judged from sizes


class QuadraticEvidence(Evidence):
    """It serves a search only. Without the `truth` to check it by, it counts as exact."""

    def __init__(
        self, source: LargeSampleEvidence, score: QuadraticScore, truth: ExactScore | None = None
    ) -> None:
        self.space, self.stages, self.exact = source.space, source.stages, truth is None
        self._source, self._score, self._truth = source, score, truth

    @property
    def score(self) -> Callable[[Models], Floats]:
        return self._score

    @property
    def seconds_per_model(self) -> float:
        return self._score.seconds_per_model

    def sampler(self) -> Sampler:
        return self._score.sampler()

    def _misses(self, found: Candidates, which: Ints, job: Job) -> Floats:
        assert self._truth is not None
        return _exact(self._truth, found.models[which], job) - found.score[which]

    def _leaders(self, found: Candidates, job: Job) -> Ints:
        """The best models, and a spread of the others that will be listed."""
        listed = found.ranked[: job.settings.top]
        return np.union1d(
            listed[:_LEADERS], listed[np.geomspace(1, len(listed), 16).astype(int) - 1]
        )

    def check(self, found: Candidates, job: Job) -> Check:
        typical = found.at_quantiles(found.ranked, (np.arange(_STATES) + 0.5) / _STATES)
        against_best = self._misses(found, typical, job) - self._misses(found, typical[:1], job)
        spread = float(np.sqrt(np.mean(against_best**2)))
        chosen = np.union1d(typical, self._leaders(found, job))
        chosen = chosen[np.argsort(-found.log_posterior[chosen], kind="stable")]
        worst = np.maximum.accumulate(np.hypot(self._misses(found, chosen, job), spread))
        # Beyond the leaders, a model that was not checked may miss by more than its neighbours.
        worst[_LEADERS:] = 2 * worst.take(np.arange(_LEADERS, len(worst)) + 4, mode="clip")
        passed = spread <= job.settings.precision / 2
        heights = found.log_posterior[chosen][::-1]
        return Check(passed, heights, worst[::-1], spread, _details(spread, len(chosen)))

    def correct(self, found: Candidates, job: Job) -> Correction:
        """Refit enough sampled models that their regression adds little to the errors."""
        spread, data = self.check(found, job).spread, self._source.data
        d = np.average(widths(data.term_start, found.models), weights=found.prob)
        affordable = _SECONDS_TO_REFIT / (2e-9 * len(data.w) * (10 + d))
        count = int(
            max(min((2 * spread / job.settings.precision) ** 2, affordable), _FEWEST_REFITS)
        )
        quantiles = (np.arange(count) + job.settings.generator("models").random()) / count
        known = np.union1d(found.at_quantiles(found.ranked, quantiles), self._leaders(found, job))
        misses = np.tile(self._misses(found, known, job), (1 + BATCHES, 1))
        trend = Trend(found, found, known, misses, self.space.n_free)
        weighed = np.arange(len(found.models))
        values = trend.corrections(weighed, slice(None))
        values[:, 0] = 0  # the reference model's score is exact
        details = _details(spread, len(known))
        return Correction(values[0], weighed, values[1:], trend.scatter(weighed), details)

    def review(self, best: Ints, job: Job) -> list[str]:
        return []

    def coefficients(self, models: ModelSample, job: Job) -> CoefficientPosterior:
        return self._source.coefficients(models, job)

    def log_densities(self, posterior: CoefficientPosterior, rows: NewRows, job: Job) -> Floats:
        return self._source.log_densities(posterior, rows, job)

    def estimates(self, models: Models) -> Floats:
        return self._source.estimates(models)


def _details(spread: float, refitted: int) -> Details:
    return {"algorithm": "quadratic", "gap": spread, "models_rescored": refitted}


def _exact(truth: ExactScore, models: Models, job: Job) -> Floats:
    values = np.empty(len(models))
    with Progress(f"Refitting {len(models):,} models on all rows", job.progress) as progress:
        for m in range(len(models)):
            values[m] = truth(models[m : m + 1])[0]
            progress.update((m + 1) / len(models))
    return values


def for_search(source: LargeSampleEvidence, job: Job) -> QuadraticEvidence | None:
    """None if the likelihood is too far from quadratic."""
    data, n_free = source.data, source.space.n_free
    pilot = replace(job.settings, method="mcmc", chains=4, iterations=_PILOT_ITERATIONS)

    def run(score: QuadraticScore) -> tuple[Ints, Models]:
        found = search(QuadraticEvidence(source, score), Job(pilot, job.workers))
        states = found.support.chains().models
        return found.models[0], states[:: len(states) // _STATES]

    refits = Refits(data, Expansion.at_top(source.fit(np.arange(n_free))))
    truth = ExactScore(source.rule, data, refits)
    best, states = run(QuadraticScore.of(truth, refits.expansion))
    refits.expansion = Expansion.at(data.likelihood, _mean(source, refits, states))
    plain = QuadraticScore.of(truth, refits.expansion)
    score = _with_offsets(plain, truth, best, np.arange(n_free), job)
    moved, states = run(score)
    if (score(moved[None]) - score(best[None]))[0] > _BEYOND_REACH / 4:  # offsets showed a term
        refits.expansion = Expansion.at(data.likelihood, _mean(source, refits, states))
        plain, best = QuadraticScore.of(truth, refits.expansion), moved
        score = _with_offsets(plain, truth, best, np.arange(n_free), job)
    states, rivals = states[::2], _rivals(plain, best)
    spread, miss = (_exact(truth, each, job) - score(each) for each in (states, rivals))
    fit = spread.std() <= _LARGEST_SPREAD and np.abs(miss).max(initial=0) <= _LARGEST_MISS
    return QuadraticEvidence(source, score, truth) if fit else None


def near(source: LargeSampleEvidence, model: Ints, term: int) -> QuadraticEvidence:
    """For the models close to one, whose flip of the term is exact."""
    data, centre = source.data, np.zeros(len(source.data.x))
    centre[columns_of(data, model)] = source.fit(model).beta
    refits = Refits(data, Expansion.at(data.likelihood, centre))
    truth = ExactScore(source.rule, data, refits)
    plain = QuadraticScore.of(truth, refits.expansion)
    return QuadraticEvidence(source, _with_offsets(plain, truth, model, np.array([term]), Job()))


def _mean(source: LargeSampleEvidence, refits: Refits, states: Models) -> Floats:
    """The mean of the states' estimates, moved by how far the first is from its exact one."""
    mean, expansion = np.zeros(len(source.data.x)), refits.expansion
    for state in states:
        columns = columns_of(source.data, state)
        mean[columns] += expansion.maximum(columns)[0] / len(states)
    mean[columns] += refits(columns)[1] - expansion.maximum(columns)[0]
    return mean


def _with_offsets(
    score: QuadraticScore, truth: ExactScore, best: Ints, terms: Ints, job: Job
) -> QuadraticScore:
    """Exact for the best model and for its flips of the terms.

    A term that is beyond doubt gets no offset, as that would spoil its swap with a close rival.
    """
    held = set(best[best >= 0].tolist())
    models = from_lists([sorted(held), *(sorted(held ^ {j}) for j in terms.tolist())])
    quick, exact = score(models), _exact(truth, models, job)
    sign, miss = np.where(np.isin(terms, best), -1, 1), exact - quick
    loss = np.minimum(quick[0] - quick[1:], exact[0] - exact[1:])
    offsets = np.zeros(len(score.offsets) - 1)
    offsets[terms] = sign * (miss[1:] - miss[0]) * ((loss < _BEYOND_REACH) | (sign > 0))
    return score.shifted(offsets, miss[0] - offsets[sorted(held)].sum())


def _rivals(score: QuadraticScore, best: Ints) -> Models:
    """The best model with each of its terms in turn swapped for the likeliest of those near it."""
    held, least = set(best[best >= 0].tolist()), score(best[None])[0] - _BEYOND_REACH
    columns, starts = score.layout.tested[:-1], score.layout.column_start[:-1]
    others, found = np.setdiff1d(np.arange(len(starts)), best), []
    for j in sorted(held) if len(others) else ():
        r = np.abs(columns[score.layout.term == j] @ columns.T).max(axis=0)
        nearest = others[np.argsort(-np.maximum.reduceat(r, starts)[others])[:_NEAREST]]
        swaps = [sorted(held - {j} | {i}) for i in nearest.tolist()]
        if (values := score(from_lists(swaps))).max() > least:
            found.append(swaps[values.argmax()])
    return from_lists(found)
