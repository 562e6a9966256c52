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
from pepbayes.families.base import Family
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
    draw: Drawer,
    scale_name: str,
    count: int,
    units: Units,
    family: Family,
    models: Models,
    job: Job,
) -> CoefficientPosterior:
    """One draw of the `count` coefficients for each row of `models`, in the same order."""
    batches = [
        _Batch((job.settings.seed, number, len(models)), part)
        for number, part in enumerate(np.array_split(models, BATCHES))
    ]
    results, of_batch = [], partial(_draw_batch, draw, count, units, family.has_intercept)
    with Progress("Drawing coefficients", job.progress) as progress:
        for result in job.workers.map(of_batch, batches):
            results.append(result)
            progress.update(len(results) / BATCHES)
    parts, scales, nuisance = zip(*results, strict=True)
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
        nuisance={"draws": np.vstack(nuisance)} if family.nuisance_names else {},
    )


def _mean_square(draws: sparse.csr_array, centre: Floats) -> Floats:
    """Each column's mean square about the centre, counting the absent draws as 0."""
    count, column = draws.shape[0], draws.indices
    present = np.bincount(column, (draws.data - centre[column]) ** 2, len(centre))
    return (present + (count - np.bincount(column, minlength=len(centre))) * centre**2) / count


def _draw_batch(
    draw: Drawer, count: int, units: Units, has_intercept: bool, batch: _Batch
) -> tuple[sparse.csr_array, Floats, Floats]:
    """Coefficients, the prior's scale and the nuisance parameters, one draw to a row."""
    random, (models, position) = np.random.default_rng([*batch.key, 1]), distinct(batch.models)
    counts = np.bincount(position)
    drawn = draw(models, counts, random, random_state(*batch.key))

    q = units.n_nuisance
    entries, scale, nuisance = [], np.zeros(len(position)), np.zeros((len(position), q))
    where = np.split(np.argsort(position, kind="stable"), np.cumsum(counts)[:-1])
    for rows, (columns, beta, own_scale) in zip(where, drawn, strict=False):
        beta /= units.scale[columns]
        rows, slopes = random.permutation(rows), np.append(0, units.position[columns[q:]])
        scale[rows], nuisance[rows] = own_scale, beta[:, :q]
        # In a family without an intercept, its place holds what makes eta 0 at the centre.
        level = (beta[:, 0] if has_intercept else 0) - beta @ units.centre[columns] - units.offset
        values = np.column_stack([level, beta[:, q:]]).ravel()
        entries.append((values, rows.repeat(len(slopes)), np.tile(slopes, len(rows))))
        if stop_flag()[0]:
            break
    values, *cells = map(np.concatenate, zip(*entries, strict=True))
    draws = sparse.csr_array((values, tuple(cells)), shape=(len(position), count))
    return draws.sorted_indices(), scale, nuisance
