"""The mean over g of BF(g) = (1 + g)^A (1 + g rho)^-B, where A = (n - k)/2 and B = (n - k0)/2.

With g = shift + scale e^z the integrand is smooth in z, and has one or two peaks. It may be a spike
of width n^(-1/2) or a long plateau, so the trapezoid rule starts from each peak, with a step set by
the curvature there, and marches out until nothing is left. The rule converges geometrically; the
step is halved until the sum over every second node agrees with the whole.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pepbayes.core.arrays import Floats
from pepbayes.core.jit import compiled, kernel, uniform

_DEPTH = 32.0  # how far below its peak, in logs, the integrand is followed
_Z_LIMIT = 690.0


class Integrand(NamedTuple):
    """One row of the kernels' `problems`. The last four fields are those of `priors.GLaw`."""

    A: float
    B: float
    rho: float
    shift: float
    scale: float
    alpha: float
    beta: float


@compiled(inline=True)
def _log_bf_given(f: Integrand, g: float) -> float:
    """Of two equal forms, take the one whose terms are smaller, since they nearly cancel."""
    log_g = math.log1p(g)
    explained = g / (1 + g) * (1 - f.rho)
    if explained < 0.5:
        return (f.A - f.B) * log_g - f.B * math.log1p(-explained)
    if f.B - f.A < f.A:
        return (f.A - f.B) * log_g - f.B * math.log((1 + g * f.rho) / (1 + g))
    return f.A * log_g - f.B * math.log1p(g * f.rho)


@compiled()
def _stirling_error(x: float) -> float:
    if x > 50:
        return (1 / 12 - (1 / 360 - 1 / (1260 * x * x)) / (x * x)) / x
    return math.lgamma(x) - (x - 0.5) * math.log(x) + x - 0.5 * math.log(2 * math.pi)


@compiled()
def _log_prior_constant(f: Integrand) -> float:
    if f.alpha == np.inf:
        return -math.lgamma(f.beta)
    a, b = f.alpha, f.beta
    error = _stirling_error(a + b) - _stirling_error(a) - _stirling_error(b)
    return 0.5 * math.log(a * b / (2 * math.pi * (a + b))) + error


@compiled()
def _log_integrand(f: Integrand, z: float) -> tuple[float, float]:
    """The log integrand less `_log_prior_constant`, and g."""
    u = math.exp(z)
    if f.alpha == np.inf:
        log_prior = -f.beta * z - 1 / u
    else:  # measured from the prior's mode, which keeps its precision when alpha is in the millions
        share = min(f.alpha, f.beta) / (f.alpha + f.beta)
        d = (z - math.log(f.alpha / f.beta)) * (1.0 if f.alpha <= f.beta else -1.0)
        log_prior = -(f.alpha + f.beta) * (math.log1p(share * math.expm1(d)) - share * d)
    g = f.shift + f.scale * u
    return log_prior + _log_bf_given(f, g), g


@compiled()
def _slope_and_curvature(f: Integrand, z: float) -> tuple[float, float]:
    v = math.exp(-z)
    up = 1 / (1 + v * (1 + f.shift) / f.scale)
    down = 1 / (1 + v * (1 / f.rho + f.shift) / f.scale)
    slope, curvature = f.A * up - f.B * down, f.B * down * (1 - down) - f.A * up * (1 - up)
    if f.alpha == np.inf:
        return slope + v - f.beta, curvature + v
    t = 1 / (1 + v)
    return slope + f.alpha * v * t - f.beta * t, curvature + (f.alpha + f.beta) * v * t * t


@compiled()
def _peak(f: Integrand, low: float, high: float) -> float:
    for _ in range(27):
        middle = (low + high) / 2
        if _slope_and_curvature(f, middle)[0] > 0:
            low = middle
        else:
            high = middle
    return low


@compiled()
def _peaks(f: Integrand) -> tuple[float, float]:
    """The first and the last peak. The slope's numerator is a cubic in e^z, which parts them."""
    left_end, right_start = _Z_LIMIT, _Z_LIMIT
    if f.alpha < np.inf:
        a, b = f.scale / (1 + f.shift), f.scale / (1 / f.rho + f.shift)
        c1 = f.alpha * (a + b) - f.beta + f.A * a - f.B * b
        c2 = (f.alpha + f.A - f.B) * a * b - f.beta * (a + b) + f.A * a - f.B * b
        c3 = (f.A - f.B - f.beta) * a * b
        if c1 < 0 < c2 and c2 * c2 > 3 * c1 * c3:
            q = c2 + math.sqrt(c2 * c2 - 3 * c1 * c3)
            dip, rise = math.log(-c1 / q), min(math.log(-q / (3 * c3)), _Z_LIMIT)
            if _slope_and_curvature(f, dip)[0] < 0 < _slope_and_curvature(f, rise)[0]:
                left_end, right_start = dip, rise
    first = _peak(f, -_Z_LIMIT, left_end)
    return first, first if right_start == _Z_LIMIT else _peak(f, right_start, _Z_LIMIT)


@compiled()
def _sums(
    f: Integrand, peak: float, top: float, floor: float, ceiling: float
) -> tuple[float, float, float, float, float]:
    """The integrals of 1, t and t^2, t = 1/(1 + g), over e^top around one peak; and their range."""
    step = 0.6 / math.sqrt(max(_slope_and_curvature(f, peak)[1], 4.0))
    total = first = second = low = high = 0.0
    for _ in range(8):
        total = first = second = even = 0.0
        for direction in range(-1, 2, 2):
            i = max(direction, 0)
            while True:
                z = peak + i * step
                log_value, g = _log_integrand(f, z)
                value, t = math.exp(log_value - top), 1 / (1 + g)
                total += value
                first += value * t
                second += value * t * t
                even += value * (1 - i % 2)
                i += direction
                # Towards small g, t grows: follow its integral too.
                spent = log_value < top - _DEPTH and value * t * t <= 1e-13 * second
                if spent or not floor < z < ceiling:
                    break
            low, high = high, z
        if abs(2 * even - total) <= 2e-5 * total:
            break
        step /= 2
    return total * step, first * step, second * step, low, high


@compiled()
def _integrate(f: Integrand) -> tuple[float, float, float, float, float, float]:
    """The integrand's log maximum, then the same as `_sums` over all its peaks."""
    main, other = _peaks(f)
    top, other_top = _log_integrand(f, main)[0], _log_integrand(f, other)[0]
    if other_top > top:
        main, other, top, other_top = other, main, other_top, top
    total, first, second, low, high = _sums(f, main, top, -_Z_LIMIT, _Z_LIMIT)
    if not low <= other <= high and other_top > top - _DEPTH:
        floor, ceiling = (high, _Z_LIMIT) if other > high else (-_Z_LIMIT, low)
        more = _sums(f, other, top, floor, ceiling)
        total, first, second = total + more[0], first + more[1], second + more[2]
        low, high = min(low, more[3]), max(high, more[4])
    return top, total, first, second, low, high


@compiled(inline=True)
def _row(problems: Floats, i: int) -> Integrand:
    p = problems[i]
    return Integrand(p[0], p[1], p[2], p[3], p[4], p[5], p[6])


@kernel
def integrate(problems: Floats, out: Floats) -> None:
    """For each problem: the log Bayes factor, and log E[t] and log E[t^2] under the posterior."""
    for i in range(len(problems)):
        f = _row(problems, i)
        if f.A == f.B:  # the reference model itself, where g plays no part
            out[i, 0] = out[i, 1] = out[i, 2] = 0.0
        elif f.scale == 0:
            out[i, 0] = _log_bf_given(f, f.shift)
            out[i, 1] = -math.log1p(f.shift)
            out[i, 2] = 2 * out[i, 1]
        else:
            top, total, first, second, _, _ = _integrate(f)
            out[i, 0] = top + math.log(total) + _log_prior_constant(f)
            out[i, 1] = math.log(first / total)
            out[i, 2] = math.log(second / total)


@kernel
def draw_g(problems: Floats, random: np.ndarray, out: Floats) -> None:
    """One exact posterior draw of g for each problem, by rejection; NaN for the reference model."""
    for i in range(len(problems)):
        f = _row(problems, i)
        out[i] = np.nan if f.A == f.B else f.shift
        if f.scale > 0 and f.A < f.B:
            top, _, _, _, low, high = _integrate(f)
            while True:
                log_value, out[i] = _log_integrand(f, low + (high - low) * uniform(random))
                if not uniform(random) >= math.exp(log_value - top):
                    break
