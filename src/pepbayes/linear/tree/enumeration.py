"""The first walk, which weighs every model.

Tasks go in waves of growing size. Each wave is guided by the weight found before it, so later ones
skip more. Results are merged in order, so the answer is the same on any number of workers, and
after resuming from a checkpoint.
"""

from __future__ import annotations

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.progress import Progress
from pepbayes.linear.tree import state, walk
from pepbayes.linear.tree.plan import Batches, Tree
from pepbayes.linear.tree.tasks import SKIPPED_MASS, Tasks
from pepbayes.linear.tree.weights import PruningBounds, WeightApproximation, approximate_weights
from pepbayes.search.evidence import Job
from pepbayes.search.posterior import ModelPosterior
from pepbayes.search.support import Support

_POSITION = ("done", "log_total", "threshold")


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


def enumerate_tree(
    tasks: Tasks, log_known_weight: float, support: Support, job: Job
) -> ModelPosterior:
    """The posterior over models, given the log weight of any one of them."""
    tree, top, checkpoint = tasks.plan.tree, job.settings.top, job.checkpoint
    done, log_total, threshold = 0, log_known_weight, -math.inf
    tally = _tally(tree, state.new_work(tree, 1, threshold, log_total), log_total)
    if checkpoint and (saved := checkpoint.state):
        tally = Tally(*(saved[name][()] for name in Tally._fields))
        done, log_total, threshold = (saved[name].item() for name in _POSITION)
    with Progress(f"Enumerating {tasks.count} models", job.progress) as progress:
        while done < tasks.n_tasks:
            end = min(tasks.n_tasks, next(4**i for i in range(1, 9) if 4**i > done))
            run = partial(
                _weigh,
                tree,
                tasks.bounds,
                approximate_weights(tasks.bounds, log_total),
                top,
                threshold,
            )
            for result in job.workers.map(run, tasks.batches(done, end)):
                tally, done = tally.merged(result, top), done + 1
                if done == end:
                    log_total = max(log_total, tally.log_total)
                    threshold = np.append(tally.top_log_weight, [-np.inf] * top)[top - 1]
                progress.update(done / tasks.n_tasks)
                if checkpoint:
                    position = dict(zip(_POSITION, (done, log_total, threshold), strict=True))
                    checkpoint.save(tally._asdict() | position, final=done == tasks.n_tasks)
    return _posterior(tasks, tally, support)


def _posterior(tasks: Tasks, tally: Tally, support: Support) -> ModelPosterior:
    total, bound = tally.sizes.sum(), SKIPPED_MASS * tasks.bounds.skips
    inclusion = np.minimum(tally.inclusion[np.argsort(tasks.plan.terms)] / total, 1)
    models = tasks.plan.models(tally.top_models)
    prob = np.minimum(np.exp(tally.top_log_weight - tally.log_total), 1)
    scored = int(tally.counts[state.SCORED])
    details = {
        "models_scored": scored,
        "vector_steps": int(tally.counts[state.VECTORS]),
        "skipped_mass_bound": bound,
    }
    if tasks.count.exact and bound:
        details["share_skipped"] = 1 - scored / tasks.count.value
    return ModelPosterior(
        support,
        tally.log_total,
        inclusion,
        np.full(len(inclusion), bound),
        logit(inclusion),
        tally.sizes / total,
        np.full(len(tally.sizes), bound),
        models,
        tally.top_log_weight - tasks.space.log_prior(models),
        np.zeros(len(models)),
        prob,
        bound * prob,
        details=dict(details),
    )


def _tally(tree: Tree, w: state.Work, log_unit: float) -> Tally:
    found = w.top_models >= 0
    sums = state.inclusion_sums(tree, w), w.sizes.sum(axis=1)
    return Tally(log_unit, *sums, w.top_log_weight[found], w.top_models[found], w.counts)


def _weigh(
    tree: Tree,
    bounds: PruningBounds,
    approx: WeightApproximation,
    top: int,
    threshold: float,
    batches: Batches,
) -> Tally:
    while True:
        w = state.new_work(tree, top, threshold, approx.log_unit, bounds.allowance)
        walk.walk(tree, batches, approx, w, None, bounds.stage_path(approx.log_unit))
        if w.top_log_weight.max() < approx.log_unit + state.LOG_WEIGHT_LIMIT:
            return _tally(tree, w, approx.log_unit)
        approx = approximate_weights(bounds, w.top_log_weight.max())
