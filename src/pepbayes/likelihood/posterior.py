"""Draws of the coefficients, averaged over models.

The draws come in independent batches, each with imaginary data of its own, so the spread between
batches shows all of the Monte Carlo error.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.jit import random_state
from pepbayes.core.logs import pick, softmax
from pepbayes.core.parallel import stop_flag
from pepbayes.core.progress import Progress
from pepbayes.likelihood import laplace
from pepbayes.likelihood.coefficients import draw_coefficients, slicer
from pepbayes.likelihood.data import Units, columns_of, widths
from pepbayes.likelihood.newton import work_space
from pepbayes.likelihood.pep.evidence import PEPEvidence, Score, node_chances, stratified_nodes
from pepbayes.likelihood.pep.imaginary import Imaginary
from pepbayes.likelihood.scoring import Separated
from pepbayes.search.evidence import Job
from pepbayes.search.posterior import BATCHES, CoefficientPosterior, batch_error
from pepbayes.space.models import Models, distinct

_MOST_CELLS = 2**23  # of imaginary data in one batch
_LIGHT_DELTA = 50  # from here on the imaginary data hardly move the coefficients
_MODELS_FOR_NODES = 32


class _Batch(NamedTuple):
    key: tuple[int, ...]
    models: Models  # of each draw


def posterior(
    source: PEPEvidence | Score, units: Units, models: Models, job: Job
) -> CoefficientPosterior:
    """One draw of the coefficients for each row of `models`, in the same order."""
    batches = [
        _Batch((job.settings.seed, number, len(models)), part)
        for number, part in enumerate(np.array_split(models, BATCHES))
    ]
    results = []
    with Progress("Drawing coefficients", job.progress) as progress:
        for result in job.workers.map(partial(_draw_batch, source, units), batches):
            results.append(result)
            progress.update(len(results) / BATCHES)
    parts, scales = zip(*results, strict=True)
    draws = sparse.csr_array(sparse.vstack(parts))

    mean = draws.mean(axis=0)
    variances = np.array([_mean_square(part, mean) for part in parts])
    sd, scale = np.sqrt(_mean_square(draws, mean)), np.concatenate(scales)
    name = "delta" if isinstance(source, PEPEvidence) else "g"
    return CoefficientPosterior(
        mean,
        sd,
        batch_error(np.array([part.mean(axis=0) for part in parts])),
        batch_error(variances / np.maximum(2 * sd, np.finfo(float).tiny)),
        np.bincount(draws.indices, minlength=draws.shape[1]) / len(models),
        draws,
        models,
        {name: scale} if np.isfinite(scale).all() else {},
    )


def _mean_square(draws: sparse.csr_array, centre: Floats) -> Floats:
    """Each column's mean square about the centre, counting the absent draws as 0."""
    count, column = draws.shape[0], draws.indices
    present = np.bincount(column, (draws.data - centre[column]) ** 2, len(centre))
    return (present + (count - np.bincount(column, minlength=len(centre))) * centre**2) / count


def _draw_batch(
    source: PEPEvidence | Score, units: Units, batch: _Batch
) -> tuple[sparse.csr_array, Floats]:
    data, random = source.data, np.random.default_rng([*batch.key, 1])
    models, position = distinct(batch.models)
    counts = np.bincount(position)
    if isinstance(source, PEPEvidence):
        drawn = _pep_draws(source, models, counts, random, random_state(*batch.key))
    else:
        drawn = _laplace_draws(source, models, counts, random)

    start = np.append(0, np.cumsum(widths(data, batch.models)))
    values, indices = np.zeros(start[-1]), np.zeros(start[-1], np.int64)
    scale = np.zeros(len(position))
    where = np.split(np.argsort(position, kind="stable"), np.cumsum(counts)[:-1])
    for rows, (columns, beta, own_scale) in zip(where, drawn, strict=False):
        beta /= units.scale[columns]
        beta[:, 0] -= (beta * units.centre[columns]).sum(axis=1) + units.log_exposure
        rows = random.permutation(rows)
        cells = start[rows, None] + np.arange(len(columns))
        values[cells], indices[cells], scale[rows] = beta, units.position[columns], own_scale
        if stop_flag()[0]:
            break
    draws = sparse.csr_array((values, indices, start), shape=(len(position), len(data.x)))
    return draws.sorted_indices(), scale


def _laplace_draws(
    score: Score, models: Models, counts: Ints, random: np.random.Generator
) -> Iterator[tuple[Ints, Floats, Floats]]:
    assert isinstance(score.rule, laplace.Laplace)
    for model, count in zip(models, counts, strict=True):
        columns = columns_of(score.data, model)
        if (drawn := laplace.draw(score.rule, score.data, columns, count, random)) is None:
            raise Separated(model)
        yield columns, *drawn


def _pep_draws(
    evidence: PEPEvidence,
    models: Models,
    counts: Ints,
    random: np.random.Generator,
    state: np.ndarray,
) -> Iterator[tuple[Ints, Floats, Floats]]:
    """Each model resamples some of a pool of imaginary data by omega R, then draws given them."""
    data, stop = evidence.data, stop_flag()
    pool, tried_a_draw = _pool(evidence, models, counts, random)
    at = slicer(data, work_space(data, int(widths(data, models).max())), state)
    for model, count in zip(models, counts, strict=True):
        some = pool
        if tried_a_draw * count < len(pool.y):  # the pool is in order, so this spans it evenly
            step = len(pool.y) / (tried_a_draw * count)
            tried = ((np.arange(tried_a_draw * count) + random.random()) * step).astype(np.int64)
            some = Imaginary(*(field[tried] for field in pool))
        log_weight = Score(some, data, len(some.y)).by_node(model[None])[0]
        if stop[0]:
            return
        sets = pick(softmax(log_weight), (np.arange(count) + random.random()) / count)
        columns = columns_of(data, model)
        beta = np.zeros((count, len(columns)))
        draw_coefficients(data, at, columns, some, sets, stop, beta)
        yield columns, beta, some.delta[sets]


def _pool(
    evidence: PEPEvidence, models: Models, counts: Ints, random: np.random.Generator
) -> tuple[Imaginary, int]:
    """Imaginary data for a batch, and how many of them a model should weigh for each draw."""
    data, delta = evidence.data, evidence.powers.delta
    typical = models[pick(counts, (np.arange(_MODELS_FOR_NODES) + 0.5) / _MODELS_FOR_NODES)]
    chances = np.ones(1)
    if len(delta) > 1:
        typical, position = distinct(typical)
        by_node = softmax(evidence.score.by_node(typical).clip(-1e300))
        chances = node_chances(by_node[position].sum(axis=0))
    light = not evidence.rough and len(delta) == 1 and delta[0] >= _LIGHT_DELTA
    size = 16 if light else int(np.clip(_MOST_CELLS // len(data.y), 16, 256))
    nodes, quantiles = stratified_nodes(chances, 1, size, random)
    pool = evidence.proposal(models[counts.argmax()]).draw(nodes, quantiles, random)
    return pool._replace(log_weight=pool.log_weight - np.log(chances[nodes])), 4 if light else 32
