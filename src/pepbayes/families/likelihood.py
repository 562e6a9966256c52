"""What kernels see of a likelihood: its logarithm l, its gradient U and its information H.

A *likelihood* is a named tuple of arrays that gives the four functions below through
`jit.implements`. Its parameters are numbered: first its nuisance parameters (an intercept, cut
points, or none), then the slopes. A model is the list `columns` of those that it has.

Where l is a sum over rows of a function of eta = X beta, `RowSum` does all four, and a family gives
only `row_terms`. Its link need not be canonical.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from pepbayes.core import vectorised
from pepbayes.core.arrays import Bools, Floats, Ints
from pepbayes.core.cholesky import cholesky, solve_lower, solve_transposed
from pepbayes.core.jit import compiled, dot, implements, kernel

CELLS = 128


class Work(NamedTuple):
    """Work space for fits. After one, it describes the point where the fit ended."""

    beta: Floats
    step: Floats  # Newton's, from beta
    gradient: Floats
    factor: Floats  # H, and then its lower Cholesky factor; with three spare rows and columns
    origin: Floats  # the null model's parameters
    guesses: Floats  # (2, all parameters): where earlier fits of two kinds ended, less `origin`
    eta: Floats
    u: Floats  # dl / d eta, by row
    v: Floats  # -d^2 l / d eta^2, by row
    spare: Floats  # (4, rows)
    z: Floats  # a response, for rules that fit several
    cells: Floats  # for a rule's own sums
    own: Floats  # for the likelihood: (most + 8, its `room`, if it has that field)


def work_space(x: Floats, most: int, likelihood: Any = None) -> Work:
    """For models of up to `most` parameters. x has the shape (all parameters, rows)."""
    parameters, rows = x.shape
    (beta, step, gradient, origin), by_row = np.zeros((4, most)), np.zeros((8, rows))
    factor, guesses = np.zeros((most + 3, most + 3)), np.zeros((2, parameters))
    eta, u, v, z = by_row[:4]
    rest = by_row[4:], z, np.zeros(CELLS), np.zeros((most + 8, getattr(likelihood, "room", 0)))
    return Work(beta, step, gradient, factor, origin, guesses, eta, u, v, *rest)


def log_likelihood(likelihood: Any, work: Work, columns: Ints) -> tuple[float, float]:
    """l at work.beta, and the size of its rounding error. Sets work.gradient to U."""
    raise NotImplementedError


def information(likelihood: Any, work: Work, columns: Ints) -> None:
    """Set the lower triangle of work.factor to H, where l was last evaluated."""
    raise NotImplementedError


def null_model(likelihood: Any, work: Work) -> float:
    """Start work.origin with the nuisance parameters, at or near their fit; return l there."""
    raise NotImplementedError


def is_separated(likelihood: Any, work: Work, columns: Ints, tolerance: float) -> bool:
    """After a fit to that tolerance: whether no finite beta attains the supremum."""
    raise NotImplementedError


@compiled()
def newton_step(work: Work, d: int) -> float:
    """Set step = H^-1 gradient, and return the decrement gradient' step."""
    for j in range(d):
        work.step[j] = work.gradient[j]
    solve_lower(work.factor, d, work.step)
    decrement = dot(work.step, work.step, d)
    solve_transposed(work.factor, d, work.step)
    return decrement


@compiled()
def keeps_moving(likelihood: Any, work: Work, columns: Ints) -> bool:
    """`is_separated` for any likelihood with the field x: l has converged, but eta has not."""
    d, change = len(columns), work.spare[3]
    information(likelihood, work, columns)
    singular, largest, farthest = cholesky(work.factor, d) < d, 0.0, 0.0
    newton_step(work, d)
    for i in range(len(change)):
        change[i] = 0.0
    vectorised.add_columns(likelihood.x, columns, work.step, change)
    for i in range(len(change)):
        largest, farthest = max(largest, abs(change[i])), max(farthest, abs(work.eta[i]))
    return largest > 0.05 or (singular and farthest > 10)


def derivatives(likelihood: Any, columns: Ints, beta: Floats) -> tuple[Floats, Floats]:
    """U and H at any point, for a likelihood with the field x."""
    d = len(columns)
    work = work_space(likelihood.x, d, likelihood)
    work.beta[:] = beta
    _evaluate(likelihood, work, columns)
    lower = np.tril(work.factor[:d, :d])
    return work.gradient, lower + np.tril(lower, -1).T


@kernel
def _evaluate(likelihood: Any, work: Work, columns: Ints) -> None:
    log_likelihood(likelihood, work, columns)
    information(likelihood, work, columns)


class RowSum(NamedTuple):
    """The likelihood of independent rows, with an intercept."""

    law: Any  # the family's own named tuple, which implements `row_terms`
    x: Floats  # (1 + columns, rows), with the ones first
    size: Floats
    extreme: Bools  # whether y is at an end of its range, where an infinite eta fits it
    intercept: float  # of the null model
    null_value: float  # l there, or -inf if that is not known


def row_terms(law: Any, work: Work) -> tuple[float, float]:
    """l at work.eta, and the sum of the sizes of its parts. Sets work.u and work.v."""
    raise NotImplementedError


@compiled()
def canonical_terms(y: Floats, b: Floats, mean: Floats, work: Work) -> tuple[float, float]:
    """`row_terms` for l = sum of y eta - b, given b and its derivative."""
    u = work.u
    for i in range(len(y)):
        u[i] = y[i] - mean[i]
    linear, total = vectorised.dot(y, work.eta), vectorised.total(b)
    return linear - total, abs(linear) + total


@implements(log_likelihood, RowSum)
def _log_likelihood(rows: RowSum, work: Work, columns: Ints) -> tuple[float, float]:
    vectorised.combine(rows.x, columns, work.beta, work.eta)
    value, magnitude = row_terms(rows.law, work)
    for j in range(len(columns)):
        work.gradient[j] = vectorised.dot(rows.x[columns[j]], work.u)
    return value, 1e-13 * magnitude


@implements(information, RowSum)
def _information(rows: RowSum, work: Work, columns: Ints) -> None:
    vectorised.cross_products(rows.x, columns, work.v, work.factor)


@implements(null_model, RowSum)
def _null_model(rows: RowSum, work: Work) -> float:
    work.origin[0] = rows.intercept
    return rows.null_value


@implements(is_separated, RowSum)
def _is_separated(rows: RowSum, work: Work, columns: Ints, tolerance: float) -> bool:
    """Some direction of beta moves only rows that are fitted perfectly: the rest lack its rank."""
    others, count = work.spare[0], 0
    for i in range(len(others)):
        perfect = rows.extreme[i] and abs(work.u[i]) < 100 * tolerance
        others[i] = 0.0 if perfect else rows.size[i]
        count += not perfect
    if count == len(others):
        return False
    vectorised.cross_products(rows.x, columns, others, work.factor)
    rank_of_others = min(cholesky(work.factor, len(columns)), count)
    vectorised.cross_products(rows.x, columns, rows.size, work.factor)
    return rank_of_others < cholesky(work.factor, len(columns))
