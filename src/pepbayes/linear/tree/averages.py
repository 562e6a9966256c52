"""Exact posterior moments of the coefficients, gathered on the way back up the tree.

A subtree is summarised by the mean and covariance of phi = (its undecided coefficients, -s) over
its models, where s = g/(1 + g). Row i of the triangle gives, by back substitution,

    beta_i = -u_i . phi + noise of variance s sigma^2 / d_i,

which is linear in phi, so a column that was taken in just adds a row to the moments. Two branches
join as a mixture, which cancels no digits. Moments are laid out like the triangle that they belong
to, with a variable's mean at the start of its row.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.jit import compiled, uniform
from pepbayes.core.lanes import Lanes, below, filled, first_bit, load, only, store
from pepbayes.linear.table import LOG_T, LOG_T_SQUARED, look_up
from pepbayes.linear.tree.triangle import entries
from pepbayes.linear.tree.weights import WeightApproximation, in_window

T, T_SQUARED, VARIANCE, CLOCK, DELTAS = range(5)


class Averages(NamedTuple):
    """The sums of a walk that also averages coefficients and draws models."""

    mean: Floats  # rows as in the stack
    covariance: Floats
    noise: Floats  # E[s sigma^2], at the last row of a triangle
    rows: Floats  # at T .. DELTAS; VARIANCE sums weight times sigma^2
    joint: Floats  # row i * terms + j, i < j: the weight of models with both
    inverse_df: Floats  # 1 / (df - 2), by whether the limit is flat and by width
    spacing: float  # the mean weight between two drawn models
    random: np.ndarray
    drawn: Ints  # their number, then the models


@compiled()
def start_leaf(
    a: Averages,
    approx: WeightApproximation,
    at: int,
    width: int,
    rho: Lanes,
    z: Lanes,
    weight: Lanes,
    slow: int,
    flat: bool,
) -> None:
    """The moments of s and sigma^2 in single models, whose `slow` lanes lie outside the window."""
    store(a.rows, T, filled(0.0) if flat else in_window(approx, width, z, LOG_T))
    store(a.rows, T_SQUARED, filled(0.0) if flat else in_window(approx, width, z, LOG_T_SQUARED))
    store(a.rows, DELTAS, rho)
    while slow and not flat:
        lane = first_bit(slow)
        slow &= slow - 1
        for row, which in ((T, LOG_T), (T_SQUARED, LOG_T_SQUARED)):
            a.rows[row, lane] = math.exp(look_up(approx.table, width, a.rows[DELTAS, lane], which))
    live = below(0.0, weight)
    t, t_squared = only(live, load(a.rows, T)), only(live, load(a.rows, T_SQUARED))
    variance, noise = expected_variances(t, t_squared, rho, a.inverse_df[int(flat), width])
    store(a.mean, at, only(live, t - 1.0))
    store(a.covariance, at, t_squared - t * t)
    store(a.noise, at, only(live, noise))
    store(a.rows, VARIANCE, load(a.rows, VARIANCE) + weight * variance)


@compiled(inline=True)
def expected_variances(
    t: Lanes, t_squared: Lanes, rho: Lanes, inverse_df: Lanes
) -> tuple[Lanes, Lanes]:
    """E[sigma^2] and E[s sigma^2] over RSS(reference), from E[t] and E[t^2], where t = 1 - s."""
    variance = (t + (1.0 - t) * rho) * inverse_df
    return variance, (t - t_squared + (1.0 - 2.0 * t + t_squared) * rho) * inverse_df


@compiled(inline=True)
def draw_models(a: Averages, weight: Lanes, models: Ints, suffix: int) -> None:
    """Run each lane's Poisson process on by its weight, and note the models where it strikes."""
    clock = load(a.rows, CLOCK) - weight
    store(a.rows, CLOCK, clock)
    struck = below(clock, 0.0)
    while struck:
        lane = first_bit(struck)
        struck &= struck - 1
        while a.rows[CLOCK, lane] < 0 and a.drawn[0] + 1 < len(a.drawn):
            a.drawn[0] += 1
            a.drawn[a.drawn[0]] = models[lane] | suffix
            a.rows[CLOCK, lane] -= a.spacing * math.log1p(-uniform(a.random))


@compiled()
def add_columns(a: Averages, stack: Floats, at: int, m: int, count: int, lanes: int) -> None:
    """Extend the moments below the triangle at `at` to its first `count` columns, in some lanes."""
    end = at + entries(m)
    for later in range(m - count + 1, m + 1):  # how many variables follow the new one
        new = end - entries(later)
        for j in range(1, later + 1):
            store(a.covariance, new + j, 0.0)
        store(a.mean, new, 0.0)
        variance = only(lanes, load(a.noise, end - 1) / load(stack, new))
        row = new + later + 1
        for i in range(1, later + 1):
            u = only(lanes, load(stack, new + i))
            store(a.mean, new, load(a.mean, new) - u * load(a.mean, row))
            with_new = load(a.covariance, new + i) - u * load(a.covariance, row)
            for j in range(i + 1, later + 1):
                c = load(a.covariance, row + j - i)
                with_new -= only(lanes, load(stack, new + j)) * c
                store(a.covariance, new + j, load(a.covariance, new + j) - u * c)
            store(a.covariance, new + i, with_new)
            variance -= u * with_new
            row += later + 1 - i
        store(a.covariance, new, variance)


@compiled()
def clear(a: Averages, at: int, m: int) -> None:
    """The moments of a subtree without weight."""
    for row in range(at, at + entries(m)):
        store(a.mean, row, 0.0)
        store(a.covariance, row, 0.0)
    store(a.noise, at + entries(m) - 1, 0.0)


@compiled()
def mix(a: Averages, at: int, m: int, weight: Lanes, other: int, m_other: int, more: Lanes) -> None:
    """Mix in the moments at `other`, in which the first m - m_other coefficients are 0."""
    inverse = 1.0 / (weight + more + 1e-300)
    share, other_share = weight * inverse, more * inverse
    end, shift = at + entries(m), other + entries(m_other) - at - entries(m)
    noise = share * load(a.noise, end - 1) + other_share * load(a.noise, end - 1 + shift)
    store(a.noise, end - 1, noise)
    for later in range(m + 1):
        row = end - entries(later)
        mean, shared = load(a.mean, row), -1 if later <= m_other else 0
        there = row + (shift & shared)
        other_mean = only(shared, load(a.mean, there))
        store(a.mean, row, share * mean + other_share * other_mean)
        store(a.rows, DELTAS + later, other_mean - mean)
        apart = share * other_share * (other_mean - mean)
        for j in range(later + 1):
            c = share * load(a.covariance, row + j) + apart * load(a.rows, DELTAS + later - j)
            store(
                a.covariance, row + j, c + other_share * only(shared, load(a.covariance, there + j))
            )


@compiled(inline=True)
def count_pairs(a: Averages, inclusion: Floats, d: int, sign: float) -> None:
    """Term d shares with later terms what their sums gain between a call with -1 and one with 1."""
    terms = len(inclusion)
    for j in range(d + 1, terms):
        store(a.joint, d * terms + j, load(a.joint, d * terms + j) + sign * load(inclusion, j))
