"""The response of each family, with its weights, trials, exposures and offsets."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pepbayes.core.arrays import Bools, Floats
from pepbayes.design.design import Family
from pepbayes.errors import DataError, FormulaError, OptionError, listing
from pepbayes.families.events import find_event
from pepbayes.formula.expressions import Expression
from pepbayes.formula.factors import Factor, refuse_lookalikes
from pepbayes.formula.parsing import Formula
from pepbayes.formula.transforms import State
from pepbayes.io.table import Labels, Level, Rows, as_labels, number_in


@dataclass(frozen=True)
class Response:
    """How to make y. A binary response is a factor whose levels are (other, event)."""

    name: str
    family: Family
    parts: tuple[Factor, ...]  # one, or the successes and the failures

    @property
    def event(self) -> Level | None:
        return levels[1] if (levels := self.parts[0].levels) else None

    def values(self, rows: Rows) -> tuple[Floats, Floats | None]:
        """The response, and the trials of a grouped one."""
        if self.family == "gaussian" or self.parts[0].levels:
            return np.array(self.parts[0].values(rows), float), None
        counts = [_counts(part, rows) for part in self.parts]
        return counts[0], counts[0] + counts[1] if len(counts) == 2 else None


def fit_response(formula: Formula, family: Family, event: Any, rows: Rows) -> Response:
    name, grouped = formula.response_name, len(formula.response) == 2
    if grouped and family != "binomial":
        raise FormulaError(f"The response {name} needs family='binomial'.")
    binary = family == "binomial" and not grouped
    if event is not None and not binary:
        raise OptionError("event applies only to a binomial response with two labels.")
    if binary:
        return Response(name, family, (_fit_binary(formula.response[0], event, rows),))
    return Response(name, family, tuple(fit_numbers(part, rows) for part in formula.response))


def fit_numbers(expression: Expression, rows: Rows) -> Factor:
    """A response, offset or weight: one column of numbers."""
    states: list[State] = []
    column = expression.evaluate(rows, states)
    if expression.factor_call or (isinstance(column, np.ndarray) and column.ndim > 1):
        raise FormulaError(f"{expression.name!r} must be one column of numbers.")
    levels = column.levels if isinstance(column, Labels) else []
    if len(levels) == 2 and all(number_in(level) is None for level in levels):
        raise DataError(
            f"{expression.name!r} must hold numbers, not the labels {listing(levels)}. "
            "For a response with two labels, use family='binomial'."
        )
    return Factor(expression, states)


def check_variation(response: Response, y: Floats, weights: Floats, offset: Floats) -> None:
    """Refuse a response that leaves nothing to explain."""
    if response.family == "binomial":
        constant = not y.any() or np.array_equal(y, weights)
    elif response.family == "poisson":
        constant = not y.any() or (np.ptp(y) == 0 and np.ptp(weights) == 0)
    else:
        constant = y.min() == y.max() and not offset.any()
        if offset.any() and np.ptp(y - offset) <= 4 * np.spacing(np.abs(y).max()):
            raise DataError(f"The response {response.name!r} minus its offset is constant.")
    if constant:
        value = f"every value is {y[0]:g}" if len(response.parts) == 1 else "all trials end alike"
        raise DataError(f"The response {response.name!r} is constant: {value}.")


def check_weights(name: str, weights: Floats, rows: Rows) -> None:
    if (bad := ~(np.isfinite(weights) & (weights > 0))).any():
        raise DataError(
            f"{name} must be positive and finite, but {rows.first(bad)} has "
            f"{weights[np.argmax(bad)]:g}."
        )


def exposure(offset: Floats, rows: Rows) -> Floats:
    """exp(offset), which must be a usable number."""
    if (extreme := np.abs(offset) > 300).any():
        raise DataError(
            f"The offset is {offset[np.argmax(extreme)]:g} in {rows.first(extreme)}. A Poisson "
            "offset is the logarithm of the exposure: write offset(log(t))."
        )
    return np.exp(offset)


def unexposed(offsets: Iterable[Factor], rows: Rows) -> Bools:
    """The rows in which an offset is log(0)."""
    found = np.zeros(len(rows), bool)
    for factor in offsets:
        values = factor.expression.unchecked(rows, factor.states)
        if isinstance(values, np.ndarray) and values.ndim == 1:
            found |= np.isneginf(values)
    return found


def _counts(part: Factor, rows: Rows) -> Floats:
    values = part.values(rows)
    counts = np.round(values)
    # A count may be a proportion times its trials, which is whole only up to rounding.
    if (bad := (counts < 0) | (np.abs(values - counts) > 1e-9 + 1e-14 * np.abs(counts))).any():
        value = values[np.argmax(bad)]
        raise DataError(
            f"{part.expression.name!r} must hold counts, but {rows.first(bad)} has the "
            f"{'negative' if value < 0 else 'fractional'} value {value:.12g}."
        )
    return counts


def _fit_binary(expression: Expression, event: Any, rows: Rows) -> Factor:
    states: list[State] = []
    name, column = expression.name, expression.evaluate(rows, states)
    if isinstance(column, np.ndarray) and column.ndim > 1:
        raise FormulaError(f"The response {name!r} must be one column.")
    if expression.factor_call and (
        expression.factor_call.args[1:] or expression.factor_call.keywords
    ):
        raise FormulaError(f"The response {name!r} takes no options. Choose its event with event=.")
    labels = as_labels(column)
    levels = labels.levels
    refuse_lookalikes(expression, levels[:100])
    if len(levels) == 1:
        raise DataError(f"The response {name!r} is constant: every value is {levels[0]!r}.")
    if len(levels) > 2:
        rarest = int(np.argmin(np.bincount(labels.codes)))
        raise DataError(
            f"A binomial response has two labels, but {name!r} has {len(levels):,}: "
            f"{listing([repr(level) for level in levels])}. {levels[rarest]!r} is in "
            f"{rows.first(labels.codes == rarest)}. For counts or proportions, write "
            "cbind(successes, failures)."
        )
    if any(isinstance(level, float) for level in levels) and event is None:
        raise DataError(
            f"The response {name!r} holds the fractions {listing(levels)}. For proportions, write "
            "cbind(successes, failures); if these are labels, choose one with event=."
        )
    position = find_event(expression, levels, event, rows)
    return Factor(expression, states, levels=[levels[1 - position], levels[position]])
