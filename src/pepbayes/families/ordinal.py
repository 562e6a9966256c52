"""Ordered classes 1, ..., K with proportional odds: P(y > k) = F(a_k + eta), with F logistic.

The cut points are -a_k. A row of class k has the probability

    F(a_(k-1) + eta) (1 - F(a_k + eta)) (1 - e^(a_k - a_(k-1)))

so l is two logistic terms for each row, and one for the gap of each inner class.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from pepbayes.core import vectorised
from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.jit import implements
from pepbayes.errors import DataError, listing
from pepbayes.families import likelihood
from pepbayes.families.base import USE_FREQUENCIES, Family, Response
from pepbayes.families.binomial import cumulants
from pepbayes.families.likelihood import Work
from pepbayes.formula.expressions import Expression
from pepbayes.formula.factors import Factor, fit_factor, is_categorical
from pepbayes.formula.parsing import Formula
from pepbayes.formula.transforms import State
from pepbayes.io.table import Labels, Level, Rows, as_labels

MOST_CLASSES = 50


@dataclass(frozen=True)
class Ordinal(Family):
    """y is the number of a row's class. The rate is its mean, or the chance of the class `at`."""

    classes: tuple[Level, ...] = ()

    name, title, ratio, extremes = "ordinal", "Ordinal logistic", "odds", "classes"
    assumptions = (
        "independent rows, and log odds of a higher class that are linear in the columns, with the "
        "same slopes at every cut point"
    )
    instead_of_weights = USE_FREQUENCIES
    has_intercept, outcome_name = False, "class"
    has_row_scores = imputable = False

    def fit_response(self, formula: Formula, event: Any, rows: Rows) -> tuple[Factor, ...]:
        self.check_form(formula, event)
        return (_fit_classes(formula.response[0], rows),)

    def accepts(self, parts: tuple[Factor, ...]) -> bool:
        return len(parts) == 1 and 2 <= len(parts[0].levels or ()) <= MOST_CLASSES

    def fitted_to(self, parts: tuple[Factor, ...], has_offset: bool) -> Family:
        return replace(self, classes=tuple(parts[0].levels or ()))

    def read(self, parts: tuple[Factor, ...], rows: Rows) -> Response:
        return Response.of(parts[0].values(rows) + 1.0)

    def remarks(self, parts: tuple[Factor, ...], response: Response) -> list[str]:
        order = " < ".join(map(str, self.classes))
        return [
            f"The classes of {parts[0].expression.name} are in the order {order}. "
            "Odds are those of a higher class."
        ]

    @property
    def nuisance_names(self) -> list[str]:
        return [f"{low}|{high}" for low, high in pairwise(self.classes)]

    def likelihood(self, x: Floats, response: Response) -> _Ordinal:
        order = np.argsort(response.y, kind="stable")
        y, offset = response.y[order].astype(np.int64), response.offset[order]
        counts = np.bincount(y)
        start = special.logit(1 - counts.cumsum()[1:-1] / len(y)) - offset.mean()
        null = replace(self, nuisance={"draws": start[None]})
        null_value = null.log_density(np.zeros((len(y), 1)), response[:, None]).sum()
        ends = (y > 1).astype(float), (y < len(self.classes)).astype(float)
        x = np.ascontiguousarray(x[:, order])
        return _Ordinal(x, offset, counts.cumsum(), *ends, start, null_value, len(y))

    def outcomes(self, times: ArrayLike | None) -> dict[Any, Family]:
        super().outcomes(times)
        return {label: replace(self, at=k + 1) for k, label in enumerate(self.classes)}

    def _intercepts(self, k: Any) -> Floats:
        """Draws of a_k, with a_0 = inf and a_K = -inf."""
        drawn = self.nuisance["draws"].T
        return np.pad(drawn, ((1, 1), (0, 0)), constant_values=((np.inf, -np.inf), (0, 0)))[k]

    def _log_chance(self, k: Any, eta: Floats) -> Floats:
        lower, upper = self._intercepts(k - 1), self._intercepts(k)
        gap = np.log(-np.expm1(upper - lower))
        return special.log_expit(lower + eta) + special.log_expit(-upper - eta) + gap

    def rate(self, eta: Floats, response: Response) -> Floats:
        eta = eta + response.offset
        if self.at is not None:
            lower, upper = self._intercepts(self.at - 1), self._intercepts(self.at)
            # One exponential for each row and draw: effects average some hundred million of these.
            odds = np.exp(eta.clip(-300, 300, out=eta), out=eta)
            below, above = np.exp(np.minimum([-lower, upper], 300))
            return -np.expm1(upper - lower) / ((1 + below / odds) * (1 + above * odds))
        return sum((special.expit(a + eta) for a in self.nuisance["draws"].T), np.ones(1))

    def variance(self, rate: Floats, response: Response) -> Floats:
        """Of the class's number, at the posterior mean of the cut points."""
        a = self.nuisance["draws"].mean(axis=0)
        above = special.expit(a + np.linspace(-a[0] - 30, 30 - a[-1], 4000)[:, None])
        mean = above.sum(axis=1)
        return np.interp(rate - 1, mean, above @ (2 * np.arange(len(a)) + 1) - mean**2)

    def log_density(self, eta: Floats, response: Response) -> Floats:
        return self._log_chance(response.y[:, 0].astype(np.int64), eta + response.offset)

    def observation_interval(
        self, rate: Floats, response: Response, level: float, draws: Mapping[str, Floats]
    ) -> Floats:
        raise DataError("A new class has no interval: the class probabilities describe it.")

    def outcome(self, response: str, event: Level | None) -> str:
        return f"the chance of a higher class of {response}"

    def quantity(self, response: str, weighted: bool) -> str:
        return "class number" if self.at is None else "probability"


def _fit_classes(expression: Expression, rows: Rows) -> Factor:
    states: list[State] = []
    name, call, column = expression.name, expression.factor_call, expression.evaluate(rows, states)
    labels, listed = as_labels(column), call and any(each.arg == "levels" for each in call.keywords)
    if not 2 <= (count := len(labels.levels)) <= MOST_CLASSES:
        raise DataError(
            f"An ordinal response has 2 to {MOST_CLASSES} classes, but {name!r} has {count:,}."
        )
    if listed:
        return fit_factor(expression, rows, grouping=True)
    words = is_categorical(name, column, rows) and any(isinstance(x, str) for x in labels.levels)
    if words and not _declares_order(labels):
        example = Expression.of_column(expression.variables[0]).text
        raise DataError(
            f"The classes of {name!r} have no evident order: {listing(labels.levels)}. List them "
            f"from lowest to highest, as in factor({example}, levels={labels.levels[:3]})."
        )
    return Factor(expression, states, levels=labels.levels)


def _declares_order(labels: Labels) -> bool:
    """Categories that were never put in order are alphabetical."""
    levels = list(map(str, labels.levels))
    return labels.declared and (labels.ordered or levels != sorted(levels))


class _Ordinal(NamedTuple):
    """Rows are sorted by class."""

    x: Floats
    offset: Floats
    end: Ints  # class k has the rows from end[k - 1] up to end[k]
    has_lower: Floats
    has_upper: Floats
    start: Floats  # a, in the null model
    null_value: float
    room: int


@implements(likelihood.log_likelihood, _Ordinal)
def _log_likelihood(rows: _Ordinal, work: Work, columns: Ints) -> tuple[float, float]:
    q, a, gradient, own = len(rows.start), work.beta, work.gradient, work.own
    below, above, b, pull_up, pull_down = own[0], own[1], own[2], own[3], own[4]
    for i in range(len(below)):
        work.eta[i] = rows.offset[i]
    vectorised.add_columns(rows.x, columns[q:], a[q:], work.eta)
    for j in range(len(columns)):
        gradient[j] = 0.0
    for k in range(1, q):
        if not a[k] < a[k - 1]:
            return -np.inf, 0.0
    for k in range(q + 1):
        lower, upper = a[max(k - 1, 0)], a[min(k, q - 1)]
        for i in range(rows.end[k], rows.end[k + 1]):
            below[i], above[i] = -lower - work.eta[i], upper + work.eta[i]
    cumulants(below, rows.has_lower, b, pull_up, work.spare[0])
    value = -vectorised.total(b)
    cumulants(above, rows.has_upper, b, pull_down, work.spare[1])
    value -= vectorised.total(b)
    for k in range(q):
        gradient[k] += vectorised.total(pull_up[rows.end[k + 1] : rows.end[k + 2]])
        gradient[k] -= vectorised.total(pull_down[rows.end[k] : rows.end[k + 1]])
        if k:
            count, gap = rows.end[k + 1] - rows.end[k], a[k - 1] - a[k]
            value += count * math.log(-math.expm1(-gap))
            gradient[k - 1] += count / math.expm1(gap)
            gradient[k] -= count / math.expm1(gap)
    for i in range(len(below)):
        work.u[i], work.v[i] = pull_up[i] - pull_down[i], work.spare[0, i] + work.spare[1, i]
    for j in range(q, len(columns)):
        gradient[j] = vectorised.dot(rows.x[columns[j]], work.u)
    return value, -1e-13 * value


@implements(likelihood.information, _Ordinal)
def _information(rows: _Ordinal, work: Work, columns: Ints) -> None:
    q, h, v_lower, v_upper = len(rows.start), work.factor, work.spare[0], work.spare[1]
    vectorised.cross_products(rows.x, columns, work.v, h)
    for k in range(q):
        under, over = slice(rows.end[k], rows.end[k + 1]), slice(rows.end[k + 1], rows.end[k + 2])
        for j in range(k, len(columns)):  # the first q rows of x are ones
            x = rows.x[columns[j]]
            both = vectorised.dot(x[under], v_upper[under]) + vectorised.dot(x[over], v_lower[over])
            h[j, k] = both if j == k or j >= q else 0.0
    for k in range(1, q):
        gap = work.beta[k - 1] - work.beta[k]
        bend = (rows.end[k + 1] - rows.end[k]) / (2 * math.sinh(gap / 2)) ** 2
        h[k - 1, k - 1], h[k, k], h[k, k - 1] = h[k - 1, k - 1] + bend, h[k, k] + bend, -bend


@implements(likelihood.null_model, _Ordinal)
def _null_model(rows: _Ordinal, work: Work) -> float:
    for k in range(len(rows.start)):
        work.origin[k] = rows.start[k]
    return rows.null_value


@implements(likelihood.is_separated, _Ordinal)
def _is_separated(rows: _Ordinal, work: Work, columns: Ints, tolerance: float) -> bool:
    return likelihood.keeps_moving(rows, work, columns)
