"""Check the quick score of a PEP prior by importance sampling, and correct it where it is off.

The check scores a few models both ways. If they agree, the quick score stands, and their
disagreement is its error. If not, importance sampling scores the models that hold the mass. Where
those are too many, it scores the leaders and a sample of the rest, and a regression on the terms
carries the correction to the others.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from pepbayes.core.arrays import Ints
from pepbayes.core.logs import pick, softmax
from pepbayes.core.montecarlo import BATCHES, jackknife_error
from pepbayes.likelihood.data import widths
from pepbayes.likelihood.pep.importance import (
    LEAST_EFFECTIVE_SHARE,
    Corrections,
    seconds_per_imaginary_fit,
)
from pepbayes.likelihood.pep.integral import PEPIntegral
from pepbayes.likelihood.trend import Trend
from pepbayes.search.evidence import Job
from pepbayes.search.posterior import Details
from pepbayes.search.refinement import Candidates, Check, Correction
from pepbayes.space.models import term_totals

BUDGET_SECONDS = 10.0  # of one core, judged from sizes
_CHEAP_SECONDS = 0.75  # within which a third of the precision is sought
_HOPELESS = 20.0  # below the best, in log posterior; further down, the error allowed grows in step
_MANY_ROWS = 2000  # from which data sets are costly, and differ little in their weight
_MOST_DRAWS = 2**15
_FEWEST_SCORED, _MOST_SCORED = 64, 256
_MOST_WEIGHED = 2**15  # models that enter the errors
_NEGLIGIBLE = 1e-5
_MORE_DRAWS = (3, 12)  # in further rounds of the check, as multiples of the first


def _measure(
    integral: PEPIntegral, found: Candidates, wanted: list[Ints], count: int, purpose: str, job: Job
) -> tuple[Ints, Corrections]:
    """Draw for the wanted candidates and the reference model, which come back best first."""
    chosen = np.unique(np.concatenate([*wanted, np.zeros(1, np.int64)]))
    chosen = chosen[np.argsort(-found.log_posterior[chosen], kind="stable")]
    random, reference = job.settings.generator(purpose), int(chosen.argmin())
    models, prob = found.models[chosen], found.prob[chosen]
    return chosen, Corrections(integral, models, prob, reference, count, random, job)


def _allowed(found: Candidates, job: Job) -> float:
    """The error allowed in a log Bayes factor: less where it is the whole answer."""
    return job.settings.precision * (4 if len(found.models) > 2 else 1)


def check(integral: PEPIntegral, found: Candidates, job: Job) -> Check:
    """Compare the two scores on the leaders, typical models, and the last and widest listed."""
    data, settings, ranked = integral.data, job.settings, found.ranked
    listed = ranked[: settings.top]
    probable = np.union1d(ranked[:3], found.at_quantiles(ranked, np.array([0.5, 0.8, 0.95, 0.99])))
    extreme = listed[[-1, int(widths(data.term_start, found.models[listed]).argmax())]]
    count = 6 if integral.score.nodes > 1 else 2 if len(data.y) < _MANY_ROWS else 1
    chosen, corrections = _measure(integral, found, [probable, extreme], count, "check", job)
    others = np.isin(chosen, probable) & (chosen != ranked[0])
    below = found.log_posterior[ranked[0]] - found.log_posterior[chosen]
    allowed, precision = _allowed(found, job) * np.maximum(below / _HOPELESS, 1), settings.precision
    # Where only noise stands in the way, more draws for these few cost less than draws for all.
    further_rounds = list(_MORE_DRAWS) if len(found.models) > 4 * len(chosen) else []
    while True:
        values = corrections.estimates()
        against_reference = values - values[:, chosen == 0]
        miss, noise = np.abs(against_reference[0]), jackknife_error(against_reference[1:])
        against_best = values[:, others] - values[:, :1]
        squares = np.array([against_best[0], jackknife_error(against_best[1:])]) ** 2
        square_miss, square_noise = squares.sum(axis=1) / max(others.sum(), 1)
        # An inclusion probability is off by at most spread * sqrt(p (1 - p)), by Cauchy-Schwarz.
        spread = float(np.sqrt(square_miss + square_noise))

        probable_models_agree = square_miss - square_noise <= precision**2
        bayes_factors_agree = (miss - 2 * noise <= allowed).all()
        noise_is_small = (noise <= 2 * allowed).all() and spread <= 2 * precision
        passed = probable_models_agree and bayes_factors_agree and noise_is_small
        clearly_off = not bayes_factors_agree or square_miss - 4 * square_noise > precision**2
        if passed or clearly_off or not further_rounds:
            break
        corrections.extend(further_rounds.pop(0) * count, np.ones(len(chosen), np.bool_))
    error = np.where(chosen == 0, spread, np.hypot(miss, noise))
    return Check(
        bool(passed),
        found.log_posterior[chosen][::-1],
        np.maximum.accumulate(error)[::-1],
        spread,
        _details(corrections, miss.max()),
    )


def _details(corrections: Corrections, largest: float) -> Details:
    return {
        "gap": float(largest),
        "imaginary_draws": corrections.draws,
        "effective_size": corrections.draws * corrections.effective_share(),
    }


def correct(integral: PEPIntegral, found: Candidates, n_terms: int, job: Job) -> Correction:
    """Estimate the corrections, until inclusion probabilities have the precision."""
    first = _correct_once(integral, found, found, n_terms, job)
    moved = replace(found, score=found.score + first.log_bf, log_mass=found.log_mass + first.log_bf)
    if not first.scatter.any() or np.abs(moved.prob - found.prob).sum() < 0.6:
        return first
    return _correct_once(integral, found, moved, n_terms, job)  # the mass was not where we looked


def _correct_once(
    integral: PEPIntegral, found: Candidates, focus: Candidates, n_terms: int, job: Job
) -> Correction:
    precision, count = job.settings.precision, 16 if integral.score.nodes > 1 else 8
    typical = np.average(widths(integral.data.term_start, focus.models), weights=focus.prob)
    seconds = 2 * BATCHES * count * seconds_per_imaginary_fit(integral.data, float(typical))
    most = int(np.clip(BUDGET_SECONDS / 24 / seconds, _FEWEST_SCORED, _MOST_SCORED))
    wanted = _worth_scoring(focus, most, job)
    count //= 8 if len(integral.data.y) >= _MANY_ROWS else 1
    # After sampling, the chains have used most of the error allowed.
    enough = precision * (0.45 if found.sampled else 0.9)
    chosen, corrections = _measure(integral, focus, wanted, count, "correct", job)
    weighed = np.union1d(focus.ranked[: max(_MOST_WEIGHED, 2 * job.settings.top)], chosen)
    models = found.models[weighed]

    log_posterior, own = found.log_posterior[weighed], np.searchsorted(weighed, chosen)
    while True:
        trend = Trend(
            found,
            focus,
            chosen[corrections.served],
            corrections.estimates()[:, corrections.served],
            n_terms,
        )
        values = trend.corrections(weighed, slice(None))
        values -= values[:, :1]
        prob = softmax(found.log_mass[weighed] + values[1:])
        error = jackknife_error([term_totals(models, row, n_terms) for row in prob]).max(initial=0)
        best_error = jackknife_error(values[1:, own[0]])
        corrected = log_posterior + values[0]
        order = np.argsort(-corrected, kind="stable")
        last = order[pick(prob[0, order], np.array(1 - 10 * _NEGLIGIBLE))]
        active = (corrected[own] >= corrected[last]) | (chosen == 0) | (chosen == chosen[0])
        rate, draws = 1 / corrections.seconds_per_draw(active), corrections.draws
        affordable = min(_MOST_DRAWS, BUDGET_SECONDS * rate)
        needed = max(
            draws * max(error / enough, best_error / _allowed(found, job)) ** 2,
            min(draws * (3 * error / precision) ** 2, _CHEAP_SECONDS * rate),
        )
        more = (
            int(min(max(1.3 * needed, 2 * corrections.draws), 8 * corrections.draws, affordable))
            - corrections.draws
        )
        if needed <= corrections.draws or more < corrections.draws / 2:
            break
        corrections.extend(more // BATCHES, active)

    blocks = np.array_split(np.arange(len(found.models)), 1 + len(found.models) // _MOST_WEIGHED)
    log_bf = np.concatenate([trend.corrections(block, slice(1))[0] for block in blocks])
    log_bf -= log_bf[0]
    details = _details(corrections, np.abs(log_bf[found.ranked[:10]]).max())
    details |= {
        "algorithm": "importance sampling",
        "models_rescored": int(corrections.served.sum()),
    }
    share = corrections.effective_share()
    uneven = (
        f"The effective size of the {corrections.draws:,} imaginary data sets is only {share:.1%} "
        "of their number, so errors may be understated. A larger delta makes them more even."
    )
    notes = (uneven,) * (share < LEAST_EFFECTIVE_SHARE)
    return Correction(log_bf, weighed, values[1:], trend.scatter(weighed), details, notes)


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
