"""The data as a canonical exponential family, and its fit to any mix of real and imaginary counts.

    L(z) = sup over beta of l(z; beta),    l = sum_i [z_i eta_i - w_i b(eta_i)],    eta = X beta

z need not be whole, and may be separated or all zero.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pepbayes.core import vectorised
from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.jit import compiled, implements
from pepbayes.families import binomial, poisson
from pepbayes.families.base import Response
from pepbayes.families.likelihood import (
    Work,
    canonical_terms,
    information,
    log_likelihood,
    null_model,
)
from pepbayes.likelihood.data import Data
from pepbayes.likelihood.newton import Fit, fit_columns, newton
from pepbayes.linear.least_squares import Layout

TOLERANCE = 1e-7  # on the Newton decrement


class Sample(NamedTuple):
    """From `tolerance` on, the fields are those of `Data`."""

    poisson: bool  # or else logistic
    y: Floats
    S: float  # the sum of y
    W: float  # the sum of w
    tolerance: float
    x: Floats
    w: Floats
    N: float
    term_start: Ints
    layout: Layout
    reach: float
    near: Floats


def fit_response(data: Sample, columns: Ints, z: Floats) -> Fit:
    """The maximum likelihood fit to z, from Python."""
    family = poisson.Poisson() if data.poisson else binomial.Binomial()
    response = Response.of(z, trials=data.w, offset=np.log(data.w) * data.poisson)
    return fit_columns(Data(family.likelihood(data.x, response), *data[4:]), columns)


@compiled(inline=True)
def cumulants(data: Sample, eta: Floats, w: Floats, b: Floats, mean: Floats, v: Floats) -> None:
    """Fill b, mean and v with w b(eta), w b'(eta) and w b''(eta)."""
    if data.poisson:
        poisson.cumulants(eta, w, b, mean, v)
    else:
        binomial.cumulants(eta, w, b, mean, v)


@compiled()
def link(data: Sample, total: float) -> float:
    """The null model's intercept for a response with this total, kept inside the boundary."""
    if data.poisson:
        return math.log(max(total, 1e-9) / data.W)
    return math.log(max(total, 1e-9) / max(data.W - total, 1e-9))


@compiled()
def cumulant(data: Sample, eta: float) -> float:
    """b(eta)."""
    return math.exp(eta) if data.poisson else max(eta, 0.0) + math.log1p(math.exp(-abs(eta)))


@compiled()
def null_fit(data: Sample, total: float) -> float:
    """L_0: the null model's fit to a response with this total."""
    value = total * math.log(total / data.W) if total > 0 else 0.0
    if data.poisson:
        return value - total
    return value + ((data.W - total) * math.log1p(-total / data.W) if total < data.W else 0.0)


class Tilted(NamedTuple):
    """The likelihood l(z; beta), plus w_i b(shift + pull eta_i) in near rows if pull > 0."""

    data: Sample
    z: Floats
    w: Floats
    total: float  # of a response whose null model is near the fit
    shift: float
    pull: float


@implements(log_likelihood, Tilted)
def _log_likelihood(t: Tilted, work: Work, columns: Ints) -> tuple[float, float]:
    data, eta, u, v, b, mean = t.data, work.eta, work.u, work.v, work.spare[0], work.spare[1]
    vectorised.combine(data.x, columns, work.beta, eta)
    cumulants(data, eta, t.w, b, mean, v)
    value, magnitude = canonical_terms(t.z, b, mean, work)
    pull, pulled = t.pull, 0.0
    if pull > 0:
        theta, v_theta = work.spare[2], work.spare[3]
        for i in range(len(eta)):
            theta[i] = t.shift + pull * eta[i]
        cumulants(data, theta, data.near, b, mean, v_theta)
        pulled = vectorised.total(b)
        for i in range(len(eta)):
            u[i] += pull * mean[i]
            v[i] = max(v[i] - pull * pull * v_theta[i], 0.5 * (1 - pull) * v[i])  # kept concave
    for j in range(len(columns)):
        work.gradient[j] = vectorised.dot(data.x[columns[j]], u)
    return value + pulled, 1e-13 * (magnitude + pulled)


@implements(information, Tilted)
def _information(t: Tilted, work: Work, columns: Ints) -> None:
    vectorised.cross_products(t.data.x, columns, work.v, work.factor)


@implements(null_model, Tilted)
def _null_model(t: Tilted, work: Work) -> float:
    work.origin[0] = link(t.data, t.total)
    return -np.inf if t.pull > 0 else null_fit(t.data, t.total)


@compiled(inline=True)
def fit(data: Sample, work: Work, columns: Ints, kind: int, tolerance: float) -> float:
    """L(work.z), started where the last fit of this kind (0 or 1) ended."""
    plain = Tilted(data, work.z, data.w, vectorised.total(work.z), 0.0, 0.0)
    return newton(plain, work, columns, work.guesses[kind], tolerance, data.reach)


@compiled()
def blend(work: Work, share: float, first: Floats, other_share: float, other: Floats) -> None:
    """Make the response of the next fit a weighted sum of two."""
    for i in range(len(first)):
        work.z[i] = share * first[i] + other_share * other[i]


@compiled()
def blend_near(data: Sample, work: Work, share: float, rate: float) -> None:
    """Set z = share y + rate w in near rows, and z = y in far ones."""
    for i in range(len(data.y)):
        work.z[i] = share * data.y[i] + rate * data.w[i] if data.near[i] > 0 else data.y[i]


@compiled()
def far_rows(data: Sample, eta: Floats, shift: float, pull: float) -> float:
    """The sum over far rows of w_i b(shift + pull eta_i) - pull eta_i y_i."""
    value = 0.0
    for i in range(len(eta) if data.reach > 0 else 0):
        if data.near[i] == 0:
            value += data.w[i] * cumulant(data, shift + pull * eta[i]) - pull * eta[i] * data.y[i]
    return value
