"""Imaginary counts under the Poisson DR prior, whose predictive weight is

    M(y*) = Gamma(s/delta + 1/2) (delta/W)^(s/delta + 1/2) * product of (w_i^y*_i / y*_i!)^(1/delta)

Each y*_i is drawn from close to exp((theta_i y - log y!) / delta), through a density whose size
does not grow with the counts. At the anchor's saddle point, theta = log w + eta - eta* + log(s/W),
where eta fits (delta y + mean)/(1 + delta) and eta* fits the mean of y* alone.
"""

from __future__ import annotations

import math

import numpy as np
from scipy.special import gammaln

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.jit import compiled, kernel
from pepbayes.core.logs import log_sum, pick
from pepbayes.likelihood.pep.imaginary import UNTILTED_SHARE, Imaginary
from pepbayes.likelihood.pep.piecewise import PiecewiseExponential, empty_density, invert, normalise
from pepbayes.likelihood.pep.sample import (
    Sample,
    fit_response,
)

_KNOTS = 96
_DEPTH = 25.0  # how far below its peak, in logs, a count's law is followed
_MEANS_TABULATED = 32
_MOST_ROUNDS = 60
# With a small s/delta the Gamma function in M gives s a longer tail than any one theta does, so
# theta is shifted at random, in units of the standard deviation of the null model's intercept.
_SKEWED_SHAPE = 8.0
_SHIFTS = np.array([-1.0, 0.0, 0.7, 1.4, 2.2])
_CHANCES_OF_SHIFTS = np.array([0.15, 0.5, 0.2, 0.1, 0.05])


class DiffuseProposal:
    """The law of y* for one anchor."""

    def __init__(self, data: Sample, delta: float, anchor: Ints) -> None:
        self._data, self._delta = data, delta
        theta, far = np.log(data.w * data.S / data.W), data.near == 0
        if far.any():  # start where their y* is 0 if the slopes need that
            own = np.log(data.w) + fit_response(data, anchor, data.y).eta
            theta[far] = np.minimum(theta, own.clip(-_DEPTH * delta))[far]
        for _ in range(_MOST_ROUNDS):
            self.mean = _means(theta, delta)
            self.mean[far & (theta < -delta)] = 0
            joint = fit_response(data, anchor, (delta * data.y + self.mean) / (1 + delta)).eta
            alone = fit_response(data, anchor, self.mean).eta
            miss = np.log(data.w * self.mean.sum() / data.W) + joint - alone - theta
            if (self.mean * miss**2).sum() < 0.01 * delta:  # about the variance that it adds
                break
            theta = np.where(far, (theta + miss / 2).clip(-_DEPTH * delta), theta + miss / 2)
        shifts, chances = np.zeros(1), np.ones(1)
        if (shape := self.mean.sum() / delta + 0.5) < _SKEWED_SHAPE:
            shifts, chances = _SHIFTS / math.sqrt(shape), _CHANCES_OF_SHIFTS
        self._theta = theta
        self._chances: Floats = chances
        self._shifts = np.outer(shifts, np.ones(len(theta)))
        if far.any():  # other models need the counts that the anchor rules out
            untilt = far * (np.log(data.w * self.mean.sum() / data.W) - theta)
            self._shifts = np.vstack([self._shifts, self._shifts + untilt])
            self._chances = np.outer([1 - UNTILTED_SHARE, UNTILTED_SHARE], chances).ravel()

    def draw(self, nodes: Ints, quantiles: Floats, random: np.random.Generator) -> Imaginary:
        """As many data sets as there are `nodes`: delta is fixed; `quantiles` pick the shifts."""
        data, delta = self._data, self._delta
        y, log_weight = random.random((len(nodes), len(data.y))), np.zeros(len(nodes))
        shifts, chances = self._shifts, self._chances
        shifted, log_mass = pick(chances, quantiles), np.zeros(len(shifts))
        for k, shift in enumerate(shifts):
            draws, density = np.flatnonzero(shifted == k), empty_density(_KNOTS, True)
            theta = self._theta + shift
            log_mass[k] = _draw_counts(theta, data.w, delta, density, draws, y, log_weight)
        # Weigh each data set as a draw from the whole mixture, not from its own shift.
        power = y.sum(axis=1) / delta
        log_chance = np.einsum("ji,ki->jk", y, shifts) / delta - log_mass
        log_weight += log_chance[np.arange(len(y)), shifted] - log_sum(log_chance + np.log(chances))
        log_weight += gammaln(power + 0.5) + (power + 0.5) * math.log(delta / data.W)
        return Imaginary(np.full(len(nodes), delta), y, log_weight)


def _means(theta: Floats, delta: float) -> Floats:
    """The mean of each count. Its logarithm is close to linear in theta, so it is interpolated."""
    even = np.linspace(0, 1, _MEANS_TABULATED)
    grid = np.union1d(theta.min() + even * np.ptp(theta), np.quantile(theta, even))
    means = np.empty(len(grid))
    _fill_means(grid, delta, empty_density(_KNOTS, True), means)
    return np.exp(np.interp(theta, grid, np.log(means + 1e-100)))


@compiled()
def _height(theta: float, delta: float, y: float) -> float:
    return (theta * y - math.lgamma(y + 1)) / delta


@compiled()
def _outline(theta: float, delta: float, density: PiecewiseExponential) -> int:
    """Place knots evenly in the root of the count, and return how many are distinct."""
    mode = np.floor(math.exp(theta))
    floor, reach = _height(theta, delta, mode) - _DEPTH, 2 + math.sqrt(2 * _DEPTH * delta * mode)
    low = math.sqrt(max(mode - reach, 0.0))
    while _height(theta, delta, mode + reach) > floor:
        reach *= 1.25
    step, count = (math.sqrt(mode + reach + 1) - low) / (_KNOTS - 1), 0
    for i in range(_KNOTS):
        knot = np.floor((low + i * step) ** 2)
        if count == 0 or knot > density.knots[count - 1]:
            density.knots[count], density.heights[count] = knot, _height(theta, delta, knot)
            count += 1
    normalise(density, count)
    return count


@kernel
def _fill_means(theta: Floats, delta: float, density: PiecewiseExponential, out: Floats) -> None:
    knots, heights, cumulative = density.knots, density.heights, density.cumulative
    for i in range(len(theta)):
        out[i] = 0.0
        for j in range(_outline(theta[i], delta, density) - 1):
            last = knots[j + 1] - knots[j] - 1
            lean = math.tanh((heights[j + 1] - heights[j]) / 6)  # of a side's mean from its middle
            out[i] += (cumulative[j + 1] - cumulative[j]) * (knots[j] + last * (1 + lean) / 2)


@kernel
def _draw_counts(
    theta: Floats,
    w: Floats,
    delta: float,
    density: PiecewiseExponential,
    draws: Ints,
    y: Floats,
    log_weight: Floats,
) -> float:
    """Turn the uniform numbers in the rows `draws` of y into counts, and add each one's part of
    the log weight. Return the log of the law's total mass before it was normalised.
    """
    log_mass = 0.0
    for i in range(len(theta)):
        knots, log_w = _outline(theta[i], delta, density), math.log(w[i])
        log_mass += _height(theta[i], delta, density.knots[0]) - density.heights[0]
        for j in draws:
            y[j, i], log_chance = invert(density, knots, y[j, i])
            log_weight[j] += _height(log_w, delta, y[j, i]) - log_chance
    return log_mass
