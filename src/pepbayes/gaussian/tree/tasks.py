"""Run a plan's batches as tasks, and merge what they sum.

Tasks go in waves of growing size. Each wave is guided by the weight found before it, so later ones
skip more. The split depends on the problem alone and results are merged in order, so the answer is
the same on any number of workers, and after resuming from a checkpoint.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from pepbayes import lanes
from pepbayes.arrays import Floats, Ints
from pepbayes.gaussian.table import Table
from pepbayes.gaussian.tree import averages as moments
from pepbayes.gaussian.tree import state, walk
from pepbayes.gaussian.tree.plan import Batches, Plan, Tree, least_log_prior
from pepbayes.gaussian.tree.triangle import entries
from pepbayes.gaussian.tree.weights import Guide, make_guide
from pepbayes.jit import random_state
from pepbayes.progress import Progress
from pepbayes.search.engine import Job
from pepbayes.search.outcome import Outcome
from pepbayes.space.census import Count
from pepbayes.space.model_space import ModelSpace
from pepbayes.space.models import Models

SKIPPED_MASS = 1e-8  # the most posterior mass that skipped models may hold
_SKIP_FROM = 2**16  # a space of no more models than this is scored in full


class Tally(NamedTuple):
    """Sums of weights in units of e^log_unit, and the heaviest models, best first."""

    log_unit: float
    inclusion: Floats
    sizes: Floats
    top_log_weight: Floats
    top_models: Ints
    counts: Ints

    @property
    def log_total(self) -> float:
        """The log of the sum of all weights."""
        return self.log_unit + math.log(total) if (total := self.sizes.sum()) else -math.inf

    def merged(self, other: Tally, top: int) -> Tally:
        """Both tallies together."""
        log_unit = max(self.log_unit, other.log_unit)
        mine, theirs = math.exp(self.log_unit - log_unit), math.exp(other.log_unit - log_unit)
        log_weight = np.concatenate([self.top_log_weight, other.top_log_weight])
        best = np.argsort(-log_weight, kind="stable")[:top]
        return Tally(
            log_unit,
            mine * self.inclusion + theirs * other.inclusion,
            mine * self.sizes + theirs * other.sizes,
            log_weight[best],
            np.concatenate([self.top_models, other.top_models])[best],
            self.counts + other.counts,
        )


class Summary(NamedTuple):
    """Posterior moments of the scaled free coefficients, and draws of models."""

    mean: Floats
    covariance: Floats
    variance: float  # E[sigma^2] / RSS(reference)
    joint_inclusion: Floats
    models: Models


@dataclass(frozen=True)
class _Guides:
    """Makes the guide for a lower bound on the total weight."""

    table: Table
    log_tolerance: float
    least_log_prior: float

    def __call__(self, log_total: float, moments: bool = False) -> Guide:
        return make_guide(self.table, log_total, self.log_tolerance, self.least_log_prior, moments)


class TreeSearch:
    """The enumeration of one space under one table, given the log weight of any one model."""

    def __init__(
        self, space: ModelSpace, count: Count, plan: Plan, table: Table, log_known_weight: float
    ) -> None:
        self.space, self.count, self.plan = space, count, plan
        self._log_known_weight = log_known_weight
        self.skipped_mass = SKIPPED_MASS if count.value > _SKIP_FROM else 0.0
        log_tolerance = math.log(self.skipped_mass) if self.skipped_mass else -math.inf
        self._guides = _Guides(
            table, log_tolerance - _log_prior_mass(space), least_log_prior(space)
        )
        n_tasks = np.clip(count.value >> 25, min(count.value >> 17, 128) or 1, 2**14)
        self._n_tasks = int(min(n_tasks, len(plan.batches.models)))

    def _tasks(self, start: int, end: int) -> Iterator[Batches]:
        total = len(self.plan.batches.models)
        for task in range(start, end):
            rows = slice(total * task // self._n_tasks, total * (task + 1) // self._n_tasks)
            yield Batches(*(array[rows] for array in self.plan.batches))

    def enumerate(self, job: Job) -> Outcome:
        """Weigh every model."""
        tree, top, checkpoint = self.plan.tree, job.settings.top, job.checkpoint
        done, log_total, threshold = 0, self._log_known_weight, -math.inf
        tally = _tally(tree, state.new_work(tree, 1, threshold, log_total), log_total)
        if checkpoint and (saved := checkpoint.state):
            tally = Tally(*(saved[name][()] for name in Tally._fields))
            done, log_total, threshold = (saved[name].item() for name in _POSITION)
        with Progress(f"Enumerating {self.count} models", job.progress) as progress:
            while done < self._n_tasks:
                end = min(self._n_tasks, next(4**i for i in range(1, 9) if 4**i > done))
                run = partial(_weigh, tree, self._guides, self._guides(log_total), top, threshold)
                for result in job.workers.map(run, self._tasks(done, end)):
                    tally, done = tally.merged(result, top), done + 1
                    if done == end:
                        log_total = max(log_total, tally.log_total)
                        threshold = np.append(tally.top_log_weight, [-np.inf] * top)[top - 1]
                    progress.update(done / self._n_tasks)
                    if checkpoint:
                        position = dict(zip(_POSITION, (done, log_total, threshold), strict=True))
                        checkpoint.save(tally._asdict() | position, final=done == self._n_tasks)
        return self._outcome(tally)

    def _outcome(self, tally: Tally) -> Outcome:
        total, bound = tally.sizes.sum(), self.skipped_mass
        inclusion = np.minimum(tally.inclusion[np.argsort(self.plan.terms)] / total, 1)
        least = max(bound, 1e-14)  # odds beyond what the sums can resolve are understated
        models = self.plan.models(tally.top_models)
        scored = int(tally.counts[state.SCORED])
        details = {
            "models_scored": scored,
            "vector_steps": int(tally.counts[state.VECTORS]),
            "skipped_mass_bound": bound,
        }
        if self.count.exact and bound:
            details["share_skipped"] = 1 - scored / self.count.value
        return Outcome(
            "enumerate",
            inclusion,
            np.full(len(inclusion), bound),
            np.log(np.maximum(inclusion, least)) - np.log(np.maximum(1 - inclusion, least)),
            tally.sizes / total,
            np.full(len(tally.sizes), bound),
            models,
            tally.top_log_weight - self.space.log_prior(models),
            np.zeros(len(models)),
            prob := np.minimum(np.exp(tally.top_log_weight - tally.log_total), 1),
            bound * prob,
            details=dict(details),
        )

    def average(self, log_total: float, inverse_freedom: Floats, job: Job) -> Summary:
        """Walk again, for the coefficients; `log_total` is the log of the sum of all weights."""
        draws, terms = job.settings.draws, np.argsort(self.plan.terms)
        expected = draws + 10 * math.sqrt(draws)  # of a Poisson count: all but never below `draws`
        guide = self._guides(log_total, moments=True)
        run = partial(_average, self.plan.tree, guide, inverse_freedom, expected, job.settings.seed)
        total, drawn = None, []
        with Progress(f"Averaging over {self.count} models", job.progress) as progress:
            for part, models in job.workers.map(run, enumerate(self._tasks(0, self._n_tasks))):
                total = (
                    part
                    if total is None
                    else _pooled(_Part(*map(np.array, zip(total, part, strict=True))))
                )
                drawn.append(models)
                progress.update(len(drawn) / self._n_tasks)
        assert total is not None
        chosen = np.resize(
            job.settings.generator("models").permutation(np.concatenate(drawn)), draws
        )
        columns = np.argsort(self.plan.columns)
        return Summary(
            total.mean[columns],
            total.covariance[np.ix_(columns, columns)],
            float(total.variance / total.weight),
            np.clip(total.joint[np.ix_(terms, terms)] / total.weight, 0, 1),
            self.plan.models(chosen),
        )


_POSITION = ("done", "log_total", "threshold")


def _log_prior_mass(space: ModelSpace) -> float:
    """A bound on the log of the sum of prior weights: 0, unless the prior weighs each model as 1."""
    rules = space.rules
    return 0.0 if rules.log_urn.any() else float(np.logaddexp(rules.log_in, rules.log_out).sum())


def _tally(tree: Tree, w: state.Work, log_unit: float) -> Tally:
    found = w.top_models >= 0
    sums = state.inclusion_sums(tree, w), w.sizes.sum(axis=1)
    return Tally(log_unit, *sums, w.top_log_weight[found], w.top_models[found], w.counts)


def _weigh(
    tree: Tree, guides: _Guides, guide: Guide, top: int, threshold: float, batches: Batches
) -> Tally:
    while True:
        w = state.new_work(tree, top, threshold, guide.log_unit)
        walk.walk(tree, batches, guide, w, None)
        if w.top_log_weight.max() < guide.log_unit + state.LOG_WEIGHT_LIMIT:
            return _tally(tree, w, guide.log_unit)
        guide = guides(w.top_log_weight.max())


class _Part(NamedTuple):
    """Moments over some models, and sums of weights. Parts to pool lie along a first axis."""

    weight: Floats
    mean: Floats
    covariance: Floats
    variance: Floats
    joint: Floats


def _pooled(parts: _Part) -> _Part:
    share = parts.weight / max(parts.weight.sum(), 1e-300)
    mean = share @ parts.mean
    apart = parts.mean - mean
    covariance = np.tensordot(share, parts.covariance, 1) + apart.T * share @ apart
    return _Part(
        parts.weight.sum(), mean, covariance, parts.variance.sum(), parts.joint.sum(axis=0)
    )


def _average(
    tree: Tree,
    guide: Guide,
    inverse_freedom: Floats,
    draws: float,
    seed: int,
    task: tuple[int, Batches],
) -> tuple[_Part, Ints]:
    terms, columns, end = len(tree.parents), tree.remaining[0], tree.slot[-1]
    w = state.new_work(tree, 1, np.inf, guide.log_unit)
    a = moments.Averages(
        *(lanes.zeros(end + entries(columns)) for _ in range(3)),
        rows=lanes.zeros(moments.DELTAS + columns + 1),
        joint=lanes.zeros(terms * terms),
        inverse_freedom=inverse_freedom,
        spacing=1 / draws,
        random=random_state(seed, task[0], 1),
        drawn=np.zeros(2 * int(draws), np.int64),
    )
    a.rows[moments.CLOCK] = np.random.default_rng([seed, task[0], 2]).exponential(
        a.spacing, lanes.LANES
    )
    walk.walk(tree, task[1], guide, w, a)
    upper = np.triu_indices(columns + 1)
    covariance = np.empty((lanes.LANES, columns + 1, columns + 1))
    covariance[:, upper[0], upper[1]] = covariance[:, upper[1], upper[0]] = a.covariance[end:].T
    joint = a.joint.sum(axis=1).reshape(terms, terms)
    joint += joint.T + np.diag(w.inclusion.sum(axis=1))
    mean = a.mean[end:][upper[0] == upper[1]].T
    by_lane = _Part(w.rows[state.TOTAL], mean, covariance, a.rows[moments.VARIANCE], joint[None])
    return _pooled(by_lane), a.drawn[1 : 1 + a.drawn[0]].copy()
