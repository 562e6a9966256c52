"""How to read a row's response, offset and weight, in the fitted rows and in new ones."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from pepbayes.core.arrays import Bools, Floats
from pepbayes.errors import DataError
from pepbayes.families.base import Family, Response
from pepbayes.formula.expressions import Expression
from pepbayes.formula.factors import Factor, refuse_lookalikes
from pepbayes.formula.transforms import State
from pepbayes.io.table import Level, Rows, Table, as_labels


@dataclass(frozen=True)
class ResponseEncoder:
    """Its methods take the `arrays` that a call gave as "weights" or "offset", for all rows."""

    name: str
    family: Family
    parts: tuple[Factor, ...]  # of the formula's left side
    offsets: tuple[Factor, ...]
    weights: Factor | None  # the column of precision weights
    array_weights: bool  # weights came as an array, which new rows cannot supply
    array_offset: bool
    strata: tuple[Factor, ...] = ()  # with levels only if predictions need them
    frequencies: str | bool = False  # their column, or whether they came as an array

    @property
    def event(self) -> Level | None:
        return levels[1] if (levels := self.parts[0].levels) and self.family.has_event else None

    @property
    def strata_names(self) -> list[str]:
        return [factor.expression.name for factor in self.strata]

    @property
    def for_predictions(self) -> list[Factor]:
        """What new rows need beside their terms."""
        return [*self.offsets, *(factor for factor in self.strata if factor.levels)]

    def read(self, rows: Rows, arrays: Mapping[str, Floats]) -> Response:
        """All of it, checked."""
        response = self.family.read(self.parts, rows)
        if self.offsets or self.array_offset:
            response = replace(response, offset=self.offset(rows, arrays))
        if self.weights or self.array_weights:
            response = replace(response, weights=self.precision(rows, arrays))
        return replace(response, stratum=self.stratum(rows)) if self.strata else response

    def stratum(self, rows: Rows) -> Floats:
        """A number for each combination of levels. Without levels, it holds among these rows."""
        code = np.zeros(len(rows))
        for factor in self.strata:
            if factor.levels:
                code = code * len(factor.levels) + factor.values(rows)
            else:
                labels = as_labels(factor.expression.evaluate(rows, factor.states))
                combined = code * len(labels.levels) + labels.codes
                code = np.unique(combined, return_inverse=True)[1].astype(float)
        return code

    def offset(self, rows: Rows, arrays: Mapping[str, Floats]) -> Floats:
        """The sum of all offsets."""
        offset = arrays["offset"][rows.positions] if "offset" in arrays else np.zeros(len(rows))
        Expression.of_column("offset").check_finite(rows, offset)
        for factor in self.offsets:
            offset += factor.values(rows)
        if self.family.has_exposure and (extreme := np.abs(offset) > 300).any():
            raise DataError(
                f"The offset is {offset[np.argmax(extreme)]:g} in {rows.first(extreme)}. A "
                f"{self.family.title} offset is the logarithm of the exposure: write "
                "offset(log(t))."
            )
        return offset

    def precision(self, rows: Rows, arrays: Mapping[str, Floats]) -> Floats:
        """The precision weights."""
        name = f"The weights {self.weights.expression.name!r}" if self.weights else "weights"
        weights = self.weights.values(rows) if self.weights else arrays["weights"][rows.positions]
        if (bad := ~(np.isfinite(weights) & (weights > 0))).any():
            raise DataError(
                f"{name} must be positive and finite, but {rows.first(bad)} has "
                f"{weights[np.argmax(bad)]:g}."
            )
        return np.array(weights)


def fit_strata(expressions: Iterable[Expression], most: int, rows: Rows) -> tuple[Factor, ...]:
    """Levels are kept only up to `most` strata: beyond that they may identify rows."""
    factors, codes = [], []
    for expression in expressions:
        states: list[State] = []
        labels = as_labels(expression.evaluate(rows, states))
        if len(labels.levels) == 1:
            raise DataError(f"The strata {expression.name!r} are all one. Leave them out.")
        refuse_lookalikes(expression, labels.levels[:most])
        factors.append(Factor(expression, states, levels=labels.levels))
        codes.append(labels.codes)
    few = not codes or np.unique(codes, axis=1).shape[1] <= most
    return tuple(factor if few else replace(factor, levels=None) for factor in factors)


def complete_rows(table: Table, missing: Iterable[Bools]) -> Rows:
    """The rows that are in none of the sets of `missing` ones."""
    return Rows(table, np.flatnonzero(~reduce(np.logical_or, missing, np.zeros(len(table), bool))))


def unexposed(offsets: Iterable[Factor], rows: Rows) -> Bools:
    """The rows in which an offset is log(0)."""
    found = np.zeros(len(rows), bool)
    for factor in offsets:
        values = factor.expression.unchecked(rows, factor.states)
        if isinstance(values, np.ndarray) and values.ndim == 1:
            found |= np.isneginf(values)
    return found
