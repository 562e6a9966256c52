"""The second walk, made only when coefficients are wanted: exact moments, and draws of models."""

from __future__ import annotations

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from pepbayes.core import lanes
from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.jit import random_state
from pepbayes.core.progress import Progress
from pepbayes.linear.tree import averages as moments
from pepbayes.linear.tree import state, walk
from pepbayes.linear.tree.plan import Batches, Tree
from pepbayes.linear.tree.tasks import Tasks
from pepbayes.linear.tree.triangle import entries
from pepbayes.linear.tree.weights import PruningBounds, WeightApproximation, approximate_weights
from pepbayes.search.evidence import Job
from pepbayes.space.models import Models


class Summary(NamedTuple):
    """Posterior moments of the scaled free coefficients, and draws of models."""

    mean: Floats
    covariance: Floats
    variance: float  # E[sigma^2] / RSS(reference)
    joint_inclusion: Floats
    models: Models


def summarise_tree(tasks: Tasks, log_total: float, inverse_df: Floats, job: Job) -> Summary:
    """Average over all models; `log_total` is the log of the sum of their weights."""
    plan, draws = tasks.plan, job.settings.draws
    expected = draws + 10 * math.sqrt(draws)  # of a Poisson count: all but never below `draws`
    approx = approximate_weights(tasks.bounds, log_total, moments=True)
    run = partial(
        _average, plan.tree, tasks.bounds, approx, inverse_df, expected, job.settings.seed
    )
    parts: list[_Part] = []
    drawn = []
    with Progress(f"Averaging over {tasks.count} models", job.progress) as progress:
        for part, models in job.workers.map(run, enumerate(tasks.batches(0, tasks.n_tasks))):
            parts = [_pooled(_Part._make(map(np.array, zip(*parts, part, strict=True))))]
            drawn.append(models)
            progress.update(len(drawn) / tasks.n_tasks)
    shuffled = job.settings.generator("models").permutation(np.concatenate(drawn))
    total, terms, columns = parts[0], np.argsort(plan.terms), np.argsort(plan.columns)
    return Summary(
        total.mean[columns],
        total.covariance[np.ix_(columns, columns)],
        float(total.variance / total.weight),
        np.clip(total.joint[np.ix_(terms, terms)] / total.weight, 0, 1),
        plan.models(np.resize(shuffled, draws)),
    )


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
    bounds: PruningBounds,
    approx: WeightApproximation,
    inverse_df: Floats,
    draws: float,
    seed: int,
    task: tuple[int, Batches],
) -> tuple[_Part, Ints]:
    terms, columns, end = len(tree.parents), tree.remaining[0], tree.slot[-1]
    room = end + entries(columns)  # the stack's rows, then the total over batches
    w = state.new_work(tree, 1, np.inf, approx.log_unit)
    a = moments.Averages(
        mean=lanes.zeros(room),
        covariance=lanes.zeros(room),
        noise=lanes.zeros(room),
        rows=lanes.zeros(moments.DELTAS + columns + 1),
        joint=lanes.zeros(terms * terms),
        inverse_df=inverse_df,
        spacing=1 / draws,
        random=random_state(seed, task[0], 1),
        drawn=np.zeros(2 * int(draws), np.int64),
    )
    a.rows[moments.CLOCK] = np.random.default_rng([seed, task[0], 2]).exponential(
        a.spacing, lanes.LANES
    )
    walk.walk(tree, task[1], approx, w, a, bounds.stage_path(approx.log_unit))
    upper = np.triu_indices(columns + 1)
    covariance = np.empty((lanes.LANES, columns + 1, columns + 1))
    covariance[:, upper[0], upper[1]] = covariance[:, upper[1], upper[0]] = a.covariance[end:].T
    joint = a.joint.sum(axis=1).reshape(terms, terms)
    joint += joint.T + np.diag(w.inclusion.sum(axis=1))
    mean = a.mean[end:][upper[0] == upper[1]].T
    by_lane = _Part(w.rows[state.TOTAL], mean, covariance, a.rows[moments.VARIANCE], joint[None])
    return _pooled(by_lane), a.drawn[1 : 1 + a.drawn[0]].copy()
