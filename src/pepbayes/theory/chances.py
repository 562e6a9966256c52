"""What a planned comparison of two linear models will show: exact, with no simulation.

The Bayes factor falls as the RSS ratio rises, so each answer is one root and one tail probability.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pepbayes import priors
from pepbayes.core.arrays import Floats
from pepbayes.linear.bayes_factor import log_bayes_factor
from pepbayes.options import Coefficients
from pepbayes.priors import Prior
from pepbayes.theory import arguments, noncentral


def _ratio_at(log_bf: Floats, n: Floats, p: Floats, d: Floats, prior: str | Prior) -> Floats:
    """The RSS ratio below which the log Bayes factor exceeds `log_bf`."""
    chosen = priors.resolve(prior)
    return noncentral.ratio_where(
        lambda rho: np.arcsinh(log_bayes_factor(n, p, d, rho, chosen) - log_bf), n
    )


def for_full(n: Floats, p: Floats, d: Floats, eps: Floats, k: Floats, prior: str | Prior) -> Floats:
    """P(BF > k), for checked arguments."""
    return noncentral.below(_ratio_at(np.log(k), n, p, d, prior), n, p, d, eps)


def for_reduced(
    n: Floats, p: Floats, d: Floats, eps: Floats, k: Floats, prior: str | Prior
) -> Floats:
    """P(BF < 1/k), for checked arguments."""
    # Strictly below: under `eb-local` the Bayes factor is exactly 1 whenever F <= 1.
    return noncentral.above(_ratio_at(-np.log(k) - 1e-300, n, p, d, prior), n, p, d, eps)


def power(
    n: ArrayLike,
    full: ArrayLike,
    reduced: ArrayLike,
    effect: ArrayLike | None = None,
    threshold: ArrayLike = 10,
    prior: str | Prior = Coefficients.prior,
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
    return arguments.plain(for_full(*sizes, eps, k, prior))


def null_power(
    n: ArrayLike,
    full: ArrayLike,
    reduced: ArrayLike,
    effect: ArrayLike | None = None,
    threshold: ArrayLike = 10,
    prior: str | Prior = Coefficients.prior,
    *,
    partial_r2: ArrayLike | None = None,
) -> Any:
    """P(BF < 1 / threshold): the chance of evidence for the reduced model.

    The arguments are those of `power`, but by default there is no effect.
    """
    sizes, eps = arguments.sizes(n, full, reduced), arguments.eps(effect, partial_r2, default=0)
    k = arguments.two_way_threshold(threshold)
    arguments.together(*sizes, eps, k)
    return arguments.plain(for_reduced(*sizes, eps, k, prior))


def misleading_evidence(
    n: ArrayLike,
    full: ArrayLike,
    reduced: ArrayLike,
    effect: ArrayLike | None = None,
    threshold: ArrayLike = 10,
    prior: str | Prior = Coefficients.prior,
    *,
    partial_r2: ArrayLike | None = None,
) -> Any:
    """The chance of evidence for the wrong model.

    With no effect (the default) this is P(BF > threshold); with one, P(BF < 1 / threshold).
    The arguments are those of `power`.
    """
    sizes, eps = arguments.sizes(n, full, reduced), arguments.eps(effect, partial_r2, default=0)
    k = arguments.two_way_threshold(threshold)
    arguments.together(*sizes, eps, k)
    setting = (*sizes, eps, k, prior)
    return arguments.plain(np.where(eps == 0, for_full(*setting), for_reduced(*setting)))


def detectable_effect(
    n: ArrayLike,
    full: ArrayLike,
    reduced: ArrayLike,
    threshold: ArrayLike = 10,
    power: ArrayLike = 0.8,
    prior: str | Prior = Coefficients.prior,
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


def critical_rss_ratio(
    n: ArrayLike,
    full: ArrayLike,
    reduced: ArrayLike,
    threshold: ArrayLike = 10,
    prior: str | Prior = Coefficients.prior,
) -> Any:
    """The RSS ratio below which the Bayes factor exceeds `threshold`.

    It is 0 if the threshold is out of reach (at ratios down to 1e-100), and 1 if it is always
    passed. The arguments are those of `power`.
    """
    sizes, k = arguments.sizes(n, full, reduced), arguments.above("threshold", threshold)
    arguments.together(*sizes, k)
    return arguments.plain(_ratio_at(np.log(k), *sizes, prior))


def break_even_effect(
    n: ArrayLike, full: ArrayLike, reduced: ArrayLike, prior: str | Prior = "pep"
) -> Any:
    """The eps at which the Bayes factor is 1, when the RSS ratio is (r - 1) / (r (1 + eps)).

    With r = n / full, this is the exact value that `eps1` and `eps2` approximate.
    """
    rows, p, d = arguments.sizes(n, full, reduced)
    with np.errstate(divide="ignore"):
        eps = (1 - p / rows) / _ratio_at(np.zeros(()), rows, p, d, prior) - 1
    return arguments.plain(np.maximum(eps, 0))


def log_bf_quantile(
    q: ArrayLike,
    n: ArrayLike,
    full: ArrayLike,
    reduced: ArrayLike,
    effect: ArrayLike | None = None,
    prior: str | Prior = Coefficients.prior,
    *,
    partial_r2: ArrayLike | None = None,
) -> Any:
    """The value that the log Bayes factor stays below with chance `q`, over repeated data sets.

    The other arguments are those of `power`, but by default there is no effect.
    """
    sizes, eps = arguments.sizes(n, full, reduced), arguments.eps(effect, partial_r2, default=0)
    level = arguments.chances("q", q)
    arguments.together(level, *sizes, eps)
    return log_bayes_factor(*sizes, noncentral.quantile(1 - level, level, *sizes, eps), prior)
