"""Short runs that look for the posterior's modes, so that the chains can jump between them.

A mode may lie where no path of small improvements leads: terms that matter only together, many
strong terms at once, or one of two codings of the same effect. They therefore start from random
models of all sizes, and from the terms that stand out in the full model.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from pepbayes.core.arrays import Floats, Ints
from pepbayes.search.evidence import Job
from pepbayes.search.legs import Chain, Sampler, Task
from pepbayes.space import models as lists
from pepbayes.space.model_space import ModelSpace
from pepbayes.space.models import Models

_RANKED_STARTS = 4
_RANDOM_STARTS = 8
_LARGEST_RANDOM_START = 60
_LARGEST_SOLVE = 3000
_LOST = 15.0  # a run this far below the best, in log posterior, starts no chain


def explore(
    space: ModelSpace, sampler: Sampler, run: Callable[[Task], Chain], sweeps: int, job: Job
) -> list[Chain]:
    """Make the pilot runs."""
    random, fits = job.settings.generator("starts"), space.rules.max_size
    if len(space.free_columns) + space.reference_width > space.most_columns:
        fits = min(fits, max(space.most_columns // 2, 1))  # stay clear of saturated models
    largest = min(fits, sampler.largest_start)
    ranking = full_model_ranking(sampler.columns, space.column_start)
    choices = [
        ranking[: round(size)] for size in np.geomspace(largest, min(4, largest), _RANKED_STARTS)
    ]
    for size in np.linspace(0, min(largest, _LARGEST_RANDOM_START), _RANDOM_STARTS):
        choices.append(random.permutation(space.n_free)[: round(size)])
    starts = [sorted({i for j in chosen for i in (j, *space.parents[j])}) for chosen in choices]
    no_jumps = lists.from_lists([])
    tasks = [
        Task(
            (job.settings.seed, i, 0),
            np.array(start, np.int64),
            np.zeros(4),
            no_jumps,
            0,
            sweeps,
            1,
            1,
        )
        for i, start in enumerate(starts)
    ]
    return list(job.workers.map(run, tasks))


def leaders(pilots: list[Chain], count: int) -> list[Chain]:
    """The runs whose ends start the chains: the best, and a spread of those not far behind."""
    height = np.array([each.best_log_posterior[0] for each in pilots])
    ranked = np.argsort(-height, kind="stable")[: (height >= height.max() - _LOST).sum()]
    return [pilots[i] for i in ranked[np.linspace(0, len(ranked) - 1, count).round().astype(int)]]


def jumps_between(chains: Sequence[Chain]) -> Models:
    """The sets of terms by which the best model met differs from the best of each stretch."""
    models = [set(model[model >= 0].tolist()) for chain in chains for model in chain.best]
    best = models[int(np.concatenate([chain.best_log_posterior for chain in chains]).argmax())]
    differences = {tuple(sorted(best ^ model)) for model in models}
    return lists.from_lists(sorted(terms for terms in differences if len(terms) > 1))


def full_model_ranking(columns: Floats, column_start: Ints) -> Ints:
    """Terms by falling |t| in the full linear model; if that is too wide, by its least-norm fit."""
    length = np.maximum(np.linalg.norm(columns[:, :-1], axis=0), np.finfo(float).tiny)
    x, y = columns[:, :-1] / length, columns[:, -1]
    rows, count = x.shape
    if min(rows, count) > _LARGEST_SOLVE:
        strength = (y @ x) ** 2
    elif count < rows:
        inverse = np.linalg.inv(x.T @ x + 1e-10 * np.eye(count))
        strength = (inverse @ (y @ x)) ** 2 / np.diag(inverse)
    else:
        strength = (np.linalg.solve(x @ x.T + 1e-8 * np.eye(rows), y) @ x) ** 2
    return np.argsort(-np.maximum.reduceat(strength, column_start[:-1]), kind="stable")
