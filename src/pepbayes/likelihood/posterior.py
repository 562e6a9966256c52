"""Draws of the coefficients, averaged over models.

The draws come in independent batches, each with any imaginary data of its own, so the spread
between batches shows all of the Monte Carlo error.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.jit import random_state
from pepbayes.core.montecarlo import BATCHES, batch_error
from pepbayes.core.parallel import stop_flag
from pepbayes.core.progress import Progress
from pepbayes.likelihood.data import Units
from pepbayes.search.evidence import Job
from pepbayes.search.posterior import CoefficientPosterior
from pepbayes.space.models import Models, distinct

# For each model in turn: its columns, its draws of them, and of g or delta.
Draws = Iterator[tuple[Ints, Floats, Floats]]
# From models, the number of draws for each, a generator, and the state of `jit.uniform`.
Drawer = Callable[[Models, Ints, np.random.Generator, np.ndarray], Draws]


class _Batch(NamedTuple):
    key: tuple[int, ...]
    models: Models  # of each draw


def posterior(
    draw: Drawer, scale_name: str, count: int, units: Units, models: Models, job: Job
) -> CoefficientPosterior:
    """One draw of the `count` coefficients for each row of `models`, in the same order."""
    batches = [
        _Batch((job.settings.seed, number, len(models)), part)
        for number, part in enumerate(np.array_split(models, BATCHES))
    ]
    results = []
    with Progress("Drawing coefficients", job.progress) as progress:
        for result in job.workers.map(partial(_draw_batch, draw, count, units), batches):
            results.append(result)
            progress.update(len(results) / BATCHES)
    parts, scales = zip(*results, strict=True)
    draws = sparse.csr_array(sparse.vstack(parts))

    mean = draws.mean(axis=0)
    variances = np.array([_mean_square(part, mean) for part in parts])
    sd, scale = np.sqrt(_mean_square(draws, mean)), np.concatenate(scales)
    return CoefficientPosterior(
        mean,
        sd,
        batch_error(np.array([part.mean(axis=0) for part in parts])),
        batch_error(variances / np.maximum(2 * sd, np.finfo(float).tiny)),
        np.bincount(draws.indices, minlength=draws.shape[1]) / len(models),
        draws,
        models,
        {scale_name: scale} if np.isfinite(scale).all() else {},
    )


def _mean_square(draws: sparse.csr_array, centre: Floats) -> Floats:
    """Each column's mean square about the centre, counting the absent draws as 0."""
    count, column = draws.shape[0], draws.indices
    present = np.bincount(column, (draws.data - centre[column]) ** 2, len(centre))
    return (present + (count - np.bincount(column, minlength=len(centre))) * centre**2) / count


def _draw_batch(
    draw: Drawer, count: int, units: Units, batch: _Batch
) -> tuple[sparse.csr_array, Floats]:
    random, (models, position) = np.random.default_rng([*batch.key, 1]), distinct(batch.models)
    counts = np.bincount(position)
    drawn = draw(models, counts, random, random_state(*batch.key))

    entries, scale = [], np.zeros(len(position))
    where = np.split(np.argsort(position, kind="stable"), np.cumsum(counts)[:-1])
    for rows, (columns, beta, own_scale) in zip(where, drawn, strict=False):
        beta /= units.scale[columns]
        beta[:, 0] -= (beta * units.centre[columns]).sum(axis=1) + units.offset
        rows = random.permutation(rows)
        scale[rows] = own_scale
        entries.append(
            (beta.ravel(), rows.repeat(len(columns)), np.tile(units.position[columns], len(rows)))
        )
        if stop_flag()[0]:
            break
    values, *cells = map(np.concatenate, zip(*entries, strict=True))
    draws = sparse.csr_array((values, tuple(cells)), shape=(len(position), count))
    return draws.sorted_indices(), scale
