"""The data's variables as a fit uses them, and the values that an effect sets them to."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pepbayes.analysis import Analysis
from pepbayes.core.arrays import Floats
from pepbayes.errors import DataError, OptionError, listing, suggestion
from pepbayes.formula.factors import Factor
from pepbayes.formula.parsing import variables_of
from pepbayes.io.table import Column, Labels, Level, Rows, match_levels, normal_level, number_in
from pepbayes.space.terms import Columns

_FEW_VALUES = 5
_GRID = 41


class Setting(NamedTuple):
    """A level for every row; or, if `shift`, a number that is added to each row's own."""

    value: Level
    shift: bool = False

    def applied_to(self, column: Column, n: int) -> Column:
        if self.shift:
            assert not isinstance(column, Labels)
            return column + float(self.value)
        if isinstance(column, Labels) or isinstance(self.value, str | bool):
            return Labels(np.zeros(n, np.int32), [self.value], declared=True)
        return np.full(n, float(self.value))


@dataclass(frozen=True)
class Variable:
    """A column of the data, with every term that uses it."""

    name: str
    terms: list[int]
    factor: Factor | None  # if the formula takes the column itself as categories
    indicator: list[Level] | None  # its two codes, if it takes the column itself as a number

    @staticmethod
    def of(analysis: Analysis, name: str) -> Variable:
        if not isinstance(name, str) or not (terms := terms_using(analysis, name)):
            known = terms_by_variable(analysis)
            for block in analysis.encoder.blocks:
                if block.name == name:
                    parts = variables_of(factor.expression for factor in block.factors)
                    raise OptionError(f"{name!r} is a term. Name a variable: {listing(parts)}.")
            raise OptionError(
                f"No term of the fit uses a variable {name!r}.{suggestion(str(name), known)} "
                f"The variables are {listing(list(known))}."
            )
        blocks = analysis.encoder.blocks
        own = [f for j in terms for f in blocks[j].factors if subject(f) == name]
        factor = next((f for f in own if f.levels), None)
        return Variable(name, terms, factor, next((f.indicator for f in own), None))

    def levels(self, rows: Rows) -> list[Level] | None:
        """Those of a factor, or of an indicator; None for any other number."""
        if self.factor:
            return self.factor.levels
        if isinstance(column := rows.column(self.name), Labels):
            return column.levels
        return self.indicator

    def chosen_values(self, at: Sequence[Level], rows: Rows) -> list[Level]:
        """The user's values, spelt as the fit spells them."""
        given = [normal_level(value) for value in np.atleast_1d(np.array(at, object))]
        levels = self.levels(rows)
        if levels and (self.factor or isinstance(rows.column(self.name), Labels)):
            if ((places := match_levels(given, levels)) < 0).any():
                raise DataError(
                    f"{self.name!r} has no level {given[np.argmin(places)]!r}. "
                    f"The levels are {listing(levels)}."
                )
            values = [levels[place] for place in places]
        else:
            numbers = np.array([number_in(value) for value in given], float)
            if not np.isfinite(numbers).all():
                raise OptionError(f"{self.name!r} is a number, so at must hold finite numbers.")
            values = [normal_level(number) for number in numbers]
        if not values or len(set(values)) < len(values):
            raise OptionError("at must list one or more values, each once.")
        return values


def terms_by_variable(analysis: Analysis) -> dict[str, list[int]]:
    """The positions of the terms that use each column of the data."""
    if isinstance(analysis.space.terms, Columns):
        return {name: [j] for j, name in enumerate(analysis.columns)}
    found: dict[str, list[int]] = {}
    for j, block in enumerate(analysis.encoder.blocks):
        for name in variables_of(factor.expression for factor in block.factors):
            found.setdefault(name, []).append(j)
    return found


def terms_using(analysis: Analysis, name: str) -> list[int]:
    """One entry of `terms_by_variable`, without making a million others."""
    if isinstance(analysis.space.terms, Columns):
        return [analysis.columns.index(name)] if name in analysis.columns else []
    return terms_by_variable(analysis).get(name, [])


def typical_values(numbers: Floats, cases: Floats) -> list[Level]:
    """Each value if there are few, and otherwise the quartiles."""
    if len(values := np.unique(numbers)) > _FEW_VALUES:
        values = np.unique(quantiles(numbers, cases, [0.25, 0.5, 0.75]))
    return [normal_level(value) for value in values]


def grid(numbers: Floats, cases: Floats) -> list[Level]:
    """Each value if there are few, and otherwise even steps along the central 95%."""
    if len(values := np.unique(numbers)) > _GRID // 4:
        ends = round_quantiles(numbers, cases, [0.025, 0.975])
        low, high = ends if len(ends) > 1 else values[[0, -1]]
        values = np.linspace(low, high, _GRID)
    return [normal_level(value) for value in values]


def round_quantiles(numbers: Floats, cases: Floats, shares: Sequence[float]) -> Floats:
    """The distinct quantiles, to two digits of the interquartile range, and within the range."""
    low, high, *found = quantiles(numbers, cases, [0.25, 0.75, *shares])
    unit = 10 ** (np.floor(np.log10((high - low) or np.ptp(numbers) or 1)) - 1)
    steps = np.round(np.divide(found, unit))
    steps = steps.clip(np.ceil(numbers.min() / unit), np.floor(numbers.max() / unit))
    return np.unique([float(f"{value:.12g}") for value in steps * unit]).clip(
        numbers.min(), numbers.max()
    )


def quantiles(numbers: Floats, cases: Floats, shares: Sequence[float]) -> Floats:
    """Values that the data hold, with each row counted once for each of its cases."""
    order = np.argsort(numbers)
    below = np.cumsum(cases[order])
    return numbers[order[np.searchsorted(below, np.multiply(shares, below[-1]))]]


def subject(factor: Factor) -> str | None:
    """The column x, if the factor is x or C(x)."""
    expression, call = factor.expression, factor.expression.factor_call
    bare = expression.tree is None or (call is not None and isinstance(call.args[0], ast.Name))
    return expression.variables[0] if bare else None
