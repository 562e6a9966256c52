"""Check the quick score of a PEP prior by importance sampling, and correct it where it is off.

The check scores a few models both ways. If they agree, the quick score stands, and their
disagreement is its error. If not, importance sampling scores the models that hold the mass. Where
those are too many, it scores the leaders and a sample of the rest, and a regression on the terms
carries the gap to the others.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pepbayes.arrays import Floats, Ints
from pepbayes.glm.data import widths
from pepbayes.glm.evidence import PEPEvidence
from pepbayes.glm.fit import seconds_per_fit
from pepbayes.glm.importance import Gaps
from pepbayes.glm.logs import pick, shares
from pepbayes.search.engine import Job
from pepbayes.search.outcome import BATCHES, jackknife_error
from pepbayes.space.models import Models, term_totals, to_indicators

BUDGET_SECONDS = 10.0  # of one core, judged from sizes
SMALL_SAMPLE = 30  # up to this size the quick score is not worth checking
_MOST_DRAWS = 2**15
_FEWEST_SCORED, _MOST_SCORED = 64, 256
_MOST_WEIGHED = 2**15  # models that enter the errors
_MOST_TERMS_REGRESSED = 200
_NEGLIGIBLE = 1e-5


@dataclass(frozen=True)
class Candidates:
    """Models with a finite quick score. The first is the reference model."""

    models: Models
    score: Floats
    log_prior: Floats
    log_mass: Floats  # under the quick score, up to a constant; from visits after sampling

    @cached_property
    def ranked(self) -> Ints:
        return np.argsort(-(self.score + self.log_prior), kind="stable")

    @cached_property
    def prob(self) -> Floats:
        return shares(self.log_mass)

    def at_quantiles(self, among: Ints, quantiles: Floats) -> Ints:
        prob = self.prob[among]
        return among[pick(prob, quantiles)] if prob.sum() > 1e-300 else among[:0]

    def measure(
        self, evidence: PEPEvidence, wanted: list[Ints], count: int, purpose: str, job: Job
    ) -> tuple[Ints, Gaps]:
        """Draw for the wanted models, best first, and last for the reference model."""
        chosen = np.unique(np.concatenate([*wanted, np.zeros(1, np.int64)]))
        chosen = chosen[np.argsort(-(self.score + self.log_prior)[chosen], kind="stable")]
        random = job.settings.generator(purpose)
        reference = int(np.flatnonzero(chosen == 0)[0])
        models, prob = self.models[chosen], self.prob[chosen]
        return chosen, Gaps(evidence, models, prob, reference, count, random, job)


def _allowed(found: Candidates, job: Job) -> float:
    """The error allowed in a log Bayes factor: less where it is the whole answer."""
    return job.settings.precision * (4 if len(found.models) > 2 else 1)


class Check(NamedTuple):
    """What the check found. Its errors include its own Monte Carlo noise."""

    passed: bool
    gap: float  # the largest difference in a log Bayes factor
    log_weight: Floats  # the log posterior of each model checked, ascending
    log_bf_error: Floats  # the largest error among that model and the more probable ones
    spread: float  # the typical error of a log Bayes factor between probable models
    draws: int
    effective_share: float


def check(evidence: PEPEvidence, found: Candidates, job: Job) -> Check:
    """Compare the two scores on the leaders, typical models, and the last and widest listed."""
    data, settings, ranked = evidence.data, job.settings, found.ranked
    listed = ranked[: settings.top]
    probable = np.union1d(ranked[:3], found.at_quantiles(ranked, np.array([0.5, 0.8, 0.95, 0.99])))
    extreme = listed[[-1, widths(data, found.models[listed]).argmax()]]
    count = 6 if evidence.score.nodes > 1 else 2 if len(data.y) < 2000 else 1
    chosen, gaps = found.measure(evidence, [probable, extreme], count, "check", job)
    values = gaps.estimates()

    against_reference = values - values[:, chosen == 0]
    gap, noise = np.abs(against_reference[0]), jackknife_error(against_reference[1:])
    others = np.isin(chosen, probable) & (chosen != ranked[0])
    against_best = values[:, others] - values[:, :1]
    squares = np.array([against_best[0], jackknife_error(against_best[1:])]) ** 2
    seen, chance = squares.sum(axis=1) / max(others.sum(), 1)
    spread = float(np.sqrt(seen + chance))
    # An inclusion probability is off by at most spread * sqrt(p (1 - p)), by Cauchy-Schwarz.
    close = spread <= 2 * settings.precision and seen - chance <= settings.precision**2
    allowed = _allowed(found, job)
    shown = (gap - 2 * noise).max() <= allowed and noise.max() <= 2 * allowed
    error = np.where(chosen == 0, spread, np.hypot(gap, noise))
    return Check(
        bool(close and shown),
        float(gap.max()),
        (found.score + found.log_prior)[chosen][::-1],
        np.maximum.accumulate(error)[::-1],
        spread,
        gaps.draws,
        gaps.effective_share(),
    )


class Correction(NamedTuple):
    """Gaps to add to the quick log Bayes factors of the candidates."""

    gap: Floats
    weighed: Ints  # the listed candidates and those with mass, for which the rest is given
    replicates: Floats  # (batches, weighed): the gaps with a batch of draws and models left out
    scatter: Floats  # the further error of a gap that was predicted
    draws: int
    effective_share: float
    scored: int


def correct(evidence: PEPEvidence, found: Candidates, n_terms: int, job: Job) -> Correction:
    """Estimate every gap, until the inclusion probabilities have a third of the precision."""
    first = _correct_once(evidence, found, found, n_terms, job)
    moved = Candidates(
        found.models, found.score + first.gap, found.log_prior, found.log_mass + first.gap
    )
    if first.scored == len(found.models) or np.abs(moved.prob - found.prob).sum() < 0.6:
        return first
    return _correct_once(evidence, found, moved, n_terms, job)  # the mass was not where we looked


def _correct_once(
    evidence: PEPEvidence, found: Candidates, guide: Candidates, n_terms: int, job: Job
) -> Correction:
    precision, count = job.settings.precision, 16 if evidence.score.nodes > 1 else 8
    typical = np.average(widths(evidence.data, guide.models), weights=guide.prob)
    seconds = 2 * BATCHES * count * seconds_per_fit(evidence.data, typical)
    most = int(np.clip(BUDGET_SECONDS / 24 / seconds, _FEWEST_SCORED, _MOST_SCORED))
    chosen, gaps = guide.measure(evidence, _worth_scoring(guide, most, job), count, "correct", job)
    weighed = np.union1d(guide.ranked[: max(_MOST_WEIGHED, 2 * job.settings.top)], chosen)
    models = found.models[weighed]

    log_posterior, own = (found.score + found.log_prior)[weighed], np.searchsorted(weighed, chosen)
    while True:
        trend = _Trend(found, guide, chosen[gaps.served], gaps.estimates()[:, gaps.served], n_terms)
        values = trend.gaps(weighed, slice(None))
        values -= values[:, :1]
        prob = shares(found.log_mass[weighed] + values[1:])
        error = jackknife_error([term_totals(models, row, n_terms) for row in prob]).max(initial=0)
        best_error = jackknife_error(values[1:, own[0]])
        corrected = log_posterior + values[0]
        order = np.argsort(-corrected, kind="stable")
        last = order[pick(prob[0, order], np.array(1 - 10 * _NEGLIGIBLE))]
        active = (corrected[own] >= corrected[last]) | (chosen == 0) | (chosen == chosen[0])
        affordable = min(_MOST_DRAWS, BUDGET_SECONDS / gaps.seconds_per_draw(active))
        needed = gaps.draws * max(3 * error / precision, best_error / _allowed(found, job)) ** 2
        more = int(min(max(1.3 * needed, 2 * gaps.draws), 8 * gaps.draws, affordable)) - gaps.draws
        if needed <= gaps.draws or more < gaps.draws / 2:
            break
        gaps.extend(more // BATCHES, active)

    blocks = np.array_split(np.arange(len(found.models)), 1 + len(found.models) // _MOST_WEIGHED)
    gap = np.concatenate([trend.gaps(block, slice(1))[0] for block in blocks])
    return Correction(
        gap - gap[0],
        weighed,
        values[1:],
        trend.scatter(weighed),
        gaps.draws,
        gaps.effective_share(),
        int(gaps.served.sum()),
    )


def _worth_scoring(found: Candidates, most: int, job: Job) -> list[Ints]:
    """The models with mass, or the leaders and a sample of them; then a spread of those listed."""
    ranked, top = found.ranked, job.settings.top
    held = int((np.cumsum(found.prob[ranked][::-1]) > _NEGLIGIBLE).sum())
    leaders = held if held <= most else most // 3
    sampled = most - leaders if held > most else 0
    quantiles = (np.arange(sampled) + job.settings.generator("models").random()) / max(sampled, 1)
    rest = ranked[leaders:top]
    spread = np.linspace(0, len(rest) - 1, min(len(rest), max(most - held, most // 8)))
    return [
        ranked[:leaders],
        found.at_quantiles(ranked[leaders:], quantiles),
        rest[spread.round().astype(np.int64)],
    ]


class _Trend:
    """The measured gaps, and a ridge regression that predicts the others.

    Its features are a model's quick score, its size and its terms. Errors are taken to grow with
    the distance below the probable models. Each replicate leaves out a share of the models too.
    """

    def __init__(
        self, found: Candidates, guide: Candidates, known: Ints, values: Floats, n_terms: int
    ) -> None:
        self._found, self._guide, self._n_terms = found, guide, n_terms
        order = np.argsort(known)
        self._known, self._values = known[order], values[:, order]
        self._complete = len(known) == len(found.models)
        if self._complete:
            return
        self._typical = guide.at_quantiles(guide.ranked, np.array([0.9]))[0]
        share = term_totals(found.models[known], np.full(len(known), 1 / len(known)), n_terms)
        self._terms = np.argsort(np.abs(share - 0.5), kind="stable")[:_MOST_TERMS_REGRESSED]
        scale = self._scale(known)
        x, y = self._features(known) / scale[:, None], values / scale
        ridge = np.diag(np.r_[1e-9, np.full(3, 1e-3), np.ones(len(self._terms))])
        fold = np.arange(len(known)) % BATCHES
        self._coefficients = np.array(
            [
                np.linalg.solve(x[used].T @ x[used] + ridge, x[used].T @ y[row, used])
                for row, used in enumerate(fold != np.arange(-1, BATCHES)[:, None])
            ]
        )
        missed = y[0] - (x * self._coefficients[1 + fold]).sum(axis=1)
        self._residual = float(np.sqrt(np.mean(missed**2)))

    def _scale(self, which: Ints) -> Floats:
        score, log_prior, typical = self._guide.score, self._guide.log_prior, self._typical
        below = score[typical] + log_prior[typical] - score[which] - log_prior[which]
        return 1 + np.maximum(below, 0) / 3

    def _features(self, which: Ints) -> Floats:
        found, typical = self._found, self._typical
        models = found.models[which]
        size = (models >= 0).sum(axis=1) - (found.models[typical] >= 0).sum()
        score = found.score[which] - found.score[typical]
        held = to_indicators(models, self._terms)
        return np.column_stack([np.ones(len(which)), size, size**2 / 10, score, held])

    def _find(self, which: Ints) -> tuple[Ints, np.ndarray]:
        position = np.searchsorted(self._known, which).clip(None, len(self._known) - 1)
        return position, self._known[position] == which

    def gaps(self, which: Ints, rows: slice) -> Floats:
        """Rows of (1 + batches, which): the gaps, then their replicates."""
        position, measured = self._find(which)
        values = self._values[rows, position]
        if not measured.all():
            predicted = self._coefficients[rows] @ self._features(which[~measured]).T
            margin = np.ptp(self._values[0]) / 2
            low, high = self._values[0].min() - margin, self._values[0].max() + margin
            values[:, ~measured] = predicted.clip(low, high)
        return values

    def scatter(self, which: Ints) -> Floats:
        if self._complete:
            return np.zeros(len(which))
        predicted = np.minimum(self._residual * self._scale(which), np.ptp(self._values[0]))
        return np.where(self._find(which)[1], 0, predicted)
