"""The approximations and thresholds of Fouskakis, Innocent and Pericchi (2020), as published.

The full model has p columns and the reduced one d; r = n/p, and rho is the RSS ratio.
Arrays broadcast. `pb.theory.consistency` says where the exact Bayes factor departs from these.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pepbayes.core.arrays import Floats
from pepbayes.core.checks import check_choice
from pepbayes.theory import arguments


def power_rule(delta: str, choices: tuple[str, ...] = ("n", "n-p", "p")) -> str:
    """The paper's name for a power; `pb.priors.PEP` writes k for its p."""
    rule = delta.replace(" ", "")
    rule = {"k": "p", "n-k": "n-p"}.get(rule, rule)
    check_choice("power", rule, choices)
    return rule


def _setting(
    n: ArrayLike, full: ArrayLike, reduced: ArrayLike, rss_ratio: ArrayLike, delta: ArrayLike
) -> tuple[Floats, ...]:
    rows, p, d = arguments.sizes(n, full, reduced)
    if isinstance(delta, str):
        delta = {"n": rows, "n-p": rows - p, "p": p}[power_rule(delta)]
    rho = arguments.ratios(rss_ratio)
    return arguments.together(rows, p, d, rho, arguments.above("delta", delta))


def log_bf_fixed_dimension(
    n: ArrayLike, full: ArrayLike, reduced: ArrayLike, rss_ratio: ArrayLike, delta: ArrayLike = "n"
) -> Any:
    """Approximation (8), in logs: BF = rho^(-(n - d)/2) (2 delta)^(-(p - d)/2).

    `delta` is a number, "n", "n-p" or "p". At delta = n the result stays too high by
    (1/rho - 1)/4 however large n is; at a fixed delta the error grows in proportion to n.
    """
    n, p, d, rho, delta = _setting(n, full, reduced, rss_ratio, delta)
    return arguments.plain(-(n - d) / 2 * np.log(rho) - (p - d) / 2 * np.log(2 * delta))


def log_bf_growing_dimension(
    n: ArrayLike, full: ArrayLike, reduced: ArrayLike, rss_ratio: ArrayLike, delta: ArrayLike = "n"
) -> Any:
    """Approximation (9), in logs, for n = r p.

    `delta` is a number, "n", "n-p" or "p". The approximation needs delta to grow with n;
    for a fixed delta see `rate`.
    """
    n, p, d, rho, delta = _setting(n, full, reduced, rss_ratio, delta)
    r = n / p
    twice = (
        -(r * p - d) * np.log(rho)
        - (p - d) * np.log(delta)
        + (2 * (r - 1) * p - 1) * np.log(2)
        + (r - 1) * p * np.log(r - 1)
        + (r * p - d - 1) * np.log(r)
        - ((2 * r - 1) * p - d - 1) * np.log(2 * r - 1)
    )
    return arguments.plain(twice / 2)


def eps1(r: ArrayLike, full: ArrayLike) -> Any:
    """(2p)^(1/r) - 1: Theorem 5's least effect for delta = p. Compare `break_even_effect`."""
    r, p = arguments.together(arguments.above("r", r, 1), arguments.counts("full", full))
    return arguments.plain(np.expm1(np.log(2 * p) / r))


def eps2(r: ArrayLike, full: ArrayLike) -> Any:
    """(2rp)^(1/r) - 1: the least effect in Theorems 2 and 3, for delta = n and n - p."""
    r, p = arguments.together(arguments.above("r", r, 1), arguments.counts("full", full))
    return arguments.plain(np.expm1(np.log(2 * r * p) / r))


def beta1(r: ArrayLike) -> Any:
    """(2r / (2r - 1))^(2r - 1) r / (2 (r - 1)): Theorem 7's least delta under the reduced model."""
    r = arguments.above("r", r, 1)
    return arguments.plain(np.exp((2 * r - 1) * np.log1p(1 / (2 * r - 1))) * r / (2 * (r - 1)))


def beta2(
    r: ArrayLike, effect: ArrayLike | None = None, *, partial_r2: ArrayLike | None = None
) -> Any:
    """Theorem 7's greatest delta under the full model.

    Without an effect this is beta1(r) (1 + r)^r, as the theorem prints it. With one it is
    beta1(r) (1 + eps)^r, which is what the theorem's proof gives. Compare `rate_root`.
    """
    r = arguments.above("r", r, 1)
    printed = effect is None and partial_r2 is None
    r, eps = arguments.together(r, r if printed else arguments.eps(effect, partial_r2))
    with np.errstate(over="ignore"):
        return arguments.plain(beta1(r) * (1 + eps) ** r)
