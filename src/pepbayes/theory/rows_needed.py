"""The sample size that a comparison needs."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pepbayes.core.arrays import Floats
from pepbayes.options import Coefficients
from pepbayes.priors import Prior
from pepbayes.theory import arguments, chances


def sample_size(
    full: ArrayLike,
    reduced: ArrayLike,
    effect: ArrayLike | None = None,
    threshold: ArrayLike = 10,
    power: ArrayLike = 0.8,
    prior: str | Prior = Coefficients.prior,
    *,
    partial_r2: ArrayLike | None = None,
) -> Any:
    """The least n from which on the true model gets its evidence with chance `power` or more.

    That evidence is BF > threshold, or BF < 1 / threshold if the effect is 0. The chance need not
    rise with n: with almost no residual degrees of freedom a chance fit can pass the threshold.
    A size that reaches the target only to fall short of it again does not count.
    The arguments are those of `pb.theory.power`.

    Returns:
        A whole number, or infinity if 10^10 rows are not enough; an array if any argument is one.
    """

    def one(p: Floats, d: Floats, eps: Floats, k: Floats, target: float) -> float:
        chance = chances.for_full if eps > 0 else chances.for_reduced
        return _settles_at(lambda n: chance(n, p, d, eps, k, prior), target, least=float(p) + 1)

    p, d = arguments.columns(full, reduced)
    eps = arguments.eps(effect, partial_r2)
    k = arguments.above("threshold", threshold)
    if (eps == 0).any():
        arguments.two_way_threshold(k)
    settings = arguments.together(p, d, eps, k, arguments.chances("power", power))
    sizes = np.reshape([one(*setting) for setting in np.broadcast(*settings)], settings[0].shape)
    return sizes if sizes.ndim else int(sizes) if sizes < np.inf else math.inf


def _settles_at(chance: Callable[[Floats], Floats], target: float, least: float) -> float:
    """One more than the last n whose chance is short of the target.

    The chance is smooth in log(n - p). A grid on that scale is refined where the chance last
    crosses the target, and around its deepest dip after that, until both are resolved to one row.
    """
    if least > arguments.MOST_ROWS:
        return math.inf
    n = np.unique(np.round(least - 1 + np.geomspace(1, arguments.MOST_ROWS - least + 1, 120)))
    values = chance(n)
    if values[-1] < target:
        return math.inf
    while True:
        first = int(np.flatnonzero(values < target).max(initial=-1)) + 1
        gaps = [first - 1] if first else []
        inner = np.arange(first + 1, len(n) - 1)
        dips = inner[(values[inner] < values[inner - 1]) & (values[inner] <= values[inner + 1])]
        if dips.size:
            deepest = int(dips[np.argmin(values[dips])])
            gaps += [deepest - 1, deepest]
        more = np.setdiff1d(np.round([np.linspace(n[i], n[i + 1], 9) for i in gaps]), n)
        if not more.size:
            return float(n[first])
        n, order = np.unique(np.append(n, more), return_index=True)
        values = np.append(values, chance(more))[order]
