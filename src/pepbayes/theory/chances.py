"""What a planned comparison of two linear models will show: exact, with no simulation.

The Bayes factor falls as the RSS ratio rises, so each answer is one root and one tail probability.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pepbayes import priors
from pepbayes.arrays import Floats
from pepbayes.gaussian.evidence import log_bayes_factor
from pepbayes.priors import Prior
from pepbayes.theory import arguments, noncentral
from pepbayes.theory.roots import crossing


def _ratio_at(log_bf: Floats, n: Floats, p: Floats, d: Floats, prior: str | Prior) -> Floats:
    """The RSS ratio below which the log Bayes factor exceeds `log_bf`."""
    chosen = priors.resolve(prior)

    def excess(z: Floats) -> Floats:  # z = log(1 - n log rho), which is moderate at any n
        return np.arcsinh(log_bayes_factor(n, p, d, np.exp(-np.expm1(z) / n), chosen) - log_bf)

    z = crossing(excess, 0.0, np.log1p(n * noncentral.MOST_LOG_RATIO))
    return np.exp(-np.expm1(z) / n)


def power(
    n: ArrayLike,
    full: ArrayLike,
    reduced: ArrayLike,
    effect: ArrayLike | None = None,
    threshold: ArrayLike = 10,
    prior: str | Prior = "pep",
    *,
    partial_r2: ArrayLike | None = None,
) -> Any:
    """P(BF > threshold): the chance of evidence for the full model. Arrays broadcast.

    Args:
        n: Rows.
        full: Columns of the larger model, with the intercept.
        reduced: Columns of the smaller model, with the intercept.
        effect: eps, the squared distance of the true mean from the reduced model, per row, in
            units of the error variance. It is 0 if the reduced model is true.
        threshold: The Bayes factor that counts as evidence.
        prior: A name, or an object from `pb.priors`.
        partial_r2: The effect as eps / (1 + eps), in place of `effect`.

    Returns:
        A float, or an array if any argument is one.
    """
    sizes, eps = arguments.sizes(n, full, reduced), arguments.eps(effect, partial_r2)
    k = arguments.above("threshold", threshold)
    arguments.together(*sizes, eps, k)
    return arguments.plain(noncentral.below(_ratio_at(np.log(k), *sizes, prior), *sizes, eps))


def detectable_effect(
    n: ArrayLike,
    full: ArrayLike,
    reduced: ArrayLike,
    threshold: ArrayLike = 10,
    power: ArrayLike = 0.8,
    prior: str | Prior = "pep",
) -> Any:
    """The smallest eps at which P(BF > threshold) reaches `power`. Arrays broadcast.

    It is infinite if the Bayes factor cannot reach the threshold, and 0 if no effect is needed.
    As a partial R^2 it is eps / (1 + eps). The other arguments are those of `power`.
    """
    sizes = arguments.sizes(n, full, reduced)
    k, target = arguments.above("threshold", threshold), arguments.chances("power", power)
    arguments.together(*sizes, k, target)
    rho = _ratio_at(np.log(k), *sizes, prior)
    return arguments.plain(noncentral.effect_with_chance(target, rho, *sizes))
