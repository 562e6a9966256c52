"""Every term's rough odds of entering some models, or of standing in for one of their terms."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.matrix import Matrix
from pepbayes.space import models as lists
from pepbayes.wide.neighbours import largest
from pepbayes.wide.screen import gains

if TYPE_CHECKING:
    from pepbayes.wide.evidence import WideEvidence, Working

_PROBES = 24
_STAND_INS = 4.0  # what they count for, since their share comes out of a probable term's


class Odds(NamedTuple):
    """By free term."""

    log_odds: Floats  # the largest over the models
    inclusion: Floats  # the mean over the models
    need: Floats  # how much it matters that the term be tried, on the scale of its inclusion
    with_residual: Floats  # by column of the design, for the first model
    working: Working


def rough_odds(evidence: WideEvidence, models: Sequence[Ints]) -> Odds:
    """From one pass, in the working linear model of the first of the models."""
    space, working = evidence.space, evidence.working(models[0])
    free, count = space.free_columns, evidence.x.shape[1]
    slope, intercept = _calibration(evidence, working, models[0])
    own_prior = np.full(count, -np.inf, np.float32)
    own_prior[free] = space.rules.log_in - space.rules.log_out
    entering, standing_in = np.full((2, count), -np.inf, np.float32)
    inclusion, with_residual = np.zeros(count), np.zeros(count, np.float32)
    held, urn = [free[model] for model in models], space.rules.log_urn
    for part in gains(evidence.x, working.reference, working.length, working.y, held):
        own, k = part.columns, min(len(held[part.model]), space.n_free - 1)
        sizes = np.append(np.full(len(part.own) - 1, max(k - 1, 0)), k)
        charge = (
            intercept + urn[0, sizes + 1] - urn[0, sizes] + urn[1, -sizes - 2] - urn[1, -sizes - 1]
        )
        # Against the base and the model together, since either may be the better.
        against = np.logaddexp(
            0, slope * part.own + charge + np.append(own_prior[held[part.model]], -np.inf)
        )
        against[-1] = 0.0 if k < space.rules.max_size else np.inf
        log_odds = slope * part.added + (charge - against).astype(np.float32)[:, None]
        added = log_odds[-1] + own_prior[own]
        swapped = log_odds[:-1].max(axis=0, initial=-np.inf) + own_prior[own]
        entering[own] = np.maximum(entering[own], added)
        standing_in[own] = np.maximum(
            standing_in[own], np.where(swapped > added + 1, swapped, -np.inf)
        )
        inclusion[own] += _chance(np.maximum(added, swapped)) / len(models)
        if part.model == 0:
            with_residual[own] = part.with_residual
    need = np.maximum(_chance(entering), _STAND_INS * _chance(standing_in))
    log_odds = np.maximum(entering, standing_in)
    return Odds(log_odds[free], inclusion[free], need[free], with_residual, working)


def _chance(log_odds: Floats) -> Floats:
    return np.exp(np.minimum(log_odds, 0).astype(float))


def _calibration(evidence: WideEvidence, working: Working, model: Ints) -> tuple[float, float]:
    """The line from a column's gain to the true change in the log Bayes factor, from a few."""
    space = evidence.space
    model = model[: max(space.rules.max_size - 1, 0)]
    others = np.setdiff1d(np.linspace(0, space.n_free - 1, 4 * _PROBES).astype(int), model)
    columns = space.free_columns[np.append(model, others)]
    parts = Matrix(evidence.x[:, columns]), working.reference, working.length[columns], working.y
    gain = np.concatenate([part.added[-1] for part in gains(*parts, [np.arange(len(model))])])
    gain = gain[len(model) :]
    probes = np.union1d(largest(gain, _PROBES // 2), largest(-gain, _PROBES // 2))
    scores = evidence.score(lists.from_lists([list(model), *([*model, j] for j in others[probes])]))
    fitted = np.isfinite(scores[1:])
    gain, change = gain[probes][fitted], scores[1:][fitted] - scores[0]
    if not (len(gain) > 2 and np.ptp(gain) > 1e-6):
        return 1.0, -np.log(len(evidence.x)) / 2
    slope = float(np.clip(np.polyfit(gain, change, 1)[0], 0.1, 10))
    return slope, float(np.median(change - slope * gain))
