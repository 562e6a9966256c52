"""Passes over the rows of the data, written so that the compiler turns them into vector code.

The library's exp and log take one number at a time, so polynomials stand in for them here.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from pepbayes.core import jit
from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.jit import compiled

_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(13))
_ATANH_SERIES = tuple(2 / k for k in range(1, 32, 2))
_LOG_2_HIGH, _LOG_2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_ROUNDER = 1.5 * 2.0**52 + 1023  # a sum with this holds a biased exponent in its lowest bits
_ROWS_IN_CACHE = 1024


@intrinsic
def _two_to_the(_: Any, rounded: Any) -> Any:
    """2^k, given k + _ROUNDER."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(values[0], context.get_value_type(types.int64))
        return builder.bitcast(builder.shl(bits, bits.type(52)), values[0].type)

    return types.float64(types.float64), emit


@intrinsic
def _polynomial(_: Any, series: Any, x: Any) -> Any:
    """Estrin's scheme, lowest power first, written out in full: a loop would not be vectorised.

    Horner's rule would keep the processor waiting for each step in turn.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        terms, power = [builder.extract_value(values[0], k) for k in range(len(series))], values[1]
        while len(terms) > 1:
            for k in range(1, len(terms), 2):
                product = builder.fmul(terms[k], power, flags=["contract"])
                terms[k - 1] = builder.fadd(product, terms[k - 1], flags=["contract"])
            terms, power = terms[::2], builder.fmul(power, power)
        return terms[0]

    return types.float64(series, types.float64), emit


@compiled(inline=True)
def exp(x: float) -> float:
    """e^x to rounding error, with x held between -600 and 600."""
    x = x if x > -600.0 else -600.0
    x = x if x < 600.0 else 600.0
    rounded = x * 1.4426950408889634 + _ROUNDER
    k = rounded - _ROUNDER
    return _polynomial(_EXP_SERIES, x - k * _LOG_2_HIGH - k * _LOG_2_LOW) * _two_to_the(rounded)


@compiled(inline=True)
def log1p_parts(e: float) -> tuple[float, float]:
    """log(1 + e) and 1 / (1 + e) for e in [0, 1], with a single division."""
    both = 1 / ((1 + e) * (2 + e))
    t = e * (1 + e) * both  # e / (2 + e)
    return t * _polynomial(_ATANH_SERIES, t * t), (2 + e) * both


@compiled()
def exponentiate(values: Floats) -> None:
    for i in range(len(values)):
        values[i] = exp(values[i])


@compiled()
def add_columns(x: Floats, columns: Ints, beta: Floats, out: Floats) -> None:
    """out += X beta, where X holds the rows `columns` of x."""
    last = len(columns) - 1
    for j in range(0, last + 1, 2):
        first, second = x[columns[j]], x[columns[min(j + 1, last)]]
        one, other = beta[j], beta[j + 1] if j < last else 0.0
        for i in range(len(out)):
            out[i] += one * first[i] + other * second[i]


@compiled()
def combine(x: Floats, columns: Ints, beta: Floats, out: Floats) -> None:
    """out = X beta, where the first of the columns is all ones."""
    for i in range(len(out)):
        out[i] = beta[0]
    add_columns(x, columns[1:], beta[1:], out)


@compiled(reassociate=True)
def total(a: Floats) -> float:
    value = 0.0
    for i in range(len(a)):
        value += a[i]
    return value


@compiled(reassociate=True)
def dot(a: Floats, b: Floats) -> float:
    return jit.dot(a, b, len(a))


@compiled(reassociate=True)
def spread(values: Floats, weights: Floats, centre: float) -> float:
    """The weighted sum of squares about `centre`."""
    value = 0.0
    for i in range(len(values)):
        value += weights[i] * (values[i] - centre) * (values[i] - centre)
    return value


@compiled()
def cross_products(x: Floats, columns: Ints, v: Floats, out: Floats) -> None:
    """The lower triangle of X' diag(v) X. `out` needs three spare rows and columns."""
    last = len(columns) - 1
    for j in range(last + 2):
        for k in range(j + 4):
            out[j, min(k, last + 3)] = 0.0
    add_cross_products(x, columns, v, out)


@compiled(reassociate=True)
def add_cross_products(x: Floats, columns: Ints, v: Floats, out: Floats) -> None:
    """Add them to `out`, in tiles of 2 by 4 that stay in registers."""
    last = len(columns) - 1
    for start in range(0, len(v), _ROWS_IN_CACHE):
        rows = slice(start, start + _ROWS_IN_CACHE)
        weight = v[rows]
        for j in range(0, last + 1, 2):
            p, q = x[columns[j]][rows], x[columns[min(j + 1, last)]][rows]
            for k in range(0, j + 1, 4):
                a, b = x[columns[k]][rows], x[columns[min(k + 1, last)]][rows]
                c, d = x[columns[min(k + 2, last)]][rows], x[columns[min(k + 3, last)]][rows]
                pa = pb = pc = pd = qa = qb = qc = qd = 0.0
                for i in range(len(weight)):
                    vp, vq = weight[i] * p[i], weight[i] * q[i]
                    pa, pb, pc, pd = pa + vp * a[i], pb + vp * b[i], pc + vp * c[i], pd + vp * d[i]
                    qa, qb, qc, qd = qa + vq * a[i], qb + vq * b[i], qc + vq * c[i], qd + vq * d[i]
                upper, lower = (pa, pb, pc, pd), (qa, qb, qc, qd)
                for i in range(4):
                    out[j, k + i] += upper[i]
                    out[j + 1, k + i] += lower[i]


@compiled()
def log_sum_exp(values: Floats) -> float:
    """log sum e^values; `values` is overwritten."""
    top = -np.inf
    for i in range(len(values)):
        top = max(top, values[i])
    for i in range(len(values)):
        values[i] = exp(values[i] - top)
    return top + math.log(total(values))
