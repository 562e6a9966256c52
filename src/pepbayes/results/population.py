"""The rows that means and effects average over, with their cases and their strata."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pepbayes.analysis import Analysis
from pepbayes.core.arrays import Bools, Floats, Ints
from pepbayes.design import NewRows
from pepbayes.errors import DataError, OptionError
from pepbayes.families.base import Response
from pepbayes.formula.factors import Factor
from pepbayes.formula.parsing import variables_of
from pepbayes.io.table import Labels, Level, Rows, Table, as_labels, match_levels, values_by_row
from pepbayes.results.variables import Variable, round_quantiles, terms_using

_MOST_NUMBERS_AS_STRATA = 12


@dataclass(frozen=True)
class Population:
    """Each array has an entry for every row of the table, of which `rows` are averaged over."""

    rows: Rows
    x: Floats
    response: Response
    frequency: Floats
    stratum: Ints
    strata: pd.DataFrame  # each stratum's levels; one row and no column if there are no strata
    variables: list[str]  # the columns of the table that the varied terms read

    @property
    def cases(self) -> Floats:
        """Of each of `rows`."""
        return (self.frequency * self.response.trials)[self.rows.positions]

    def numbers(self, name: str) -> Floats:
        """A column of `rows` that must hold numbers."""
        return self.rows.numbers(name, self.rows.column(name))

    def only(self, chosen: Bools) -> Population:
        """Some of `rows`."""
        return replace(self, rows=Rows(self.rows.table, self.rows.positions[chosen]))

    def merged(self) -> Population:
        """With rows that have the same predictions merged into one."""
        table, at = self.rows.table, self.rows.positions
        raw = [table.column(name) for name in self.variables]
        columns = [c.codes if isinstance(c, Labels) else c for c in raw]
        columns += [values for name, values in vars(self.response).items() if name != "y"]
        key = np.zeros(len(at), np.uint64)
        for column in (*columns, self.stratum, *self.x.T):
            key = pd.util.hash_array(key) ^ pd.util.hash_array(column[at])
        _, first, group = np.unique(key, return_index=True, return_inverse=True)
        frequency = np.zeros(len(table))
        frequency[at[first]] = np.bincount(group, self.frequency[at])
        return replace(self, rows=Rows(table, np.sort(at[first])), frequency=frequency)

    def condensed(self, order: Floats, most: int) -> Population:
        """So many rows of each stratum, spread along their value of `order`, to stand for all.

        They lie closest in the tails, where a rate changes most.
        """
        at = self.rows.positions[np.lexsort((order, self.stratum[self.rows.positions]))]
        frequency, trials = self.frequency.copy(), self.response.trials
        edges = (1 - np.cos(np.linspace(0, np.pi, most + 1))) / 2
        for own in np.split(at, np.flatnonzero(np.diff(self.stratum[at])) + 1):
            if len(own) > most:
                below = np.cumsum(frequency[own] * trials[own])
                picked = below.searchsorted((edges[:-1] + edges[1:]) / 2 * below[-1])
                cases = np.bincount(picked, np.diff(edges) * below[-1], len(own))
                frequency[own] = cases / trials[own]
        return replace(self, frequency=frequency).only(frequency[self.rows.positions] > 0)


def population_of(
    analysis: Analysis,
    variable: Variable,
    data: Any,
    terms: list[int] | None,
    by: Sequence[str] = (),
    frequencies: str | ArrayLike | None = None,
) -> Population:
    """The complete rows of `data`, or else the fitted ones. `terms` are a single model's."""
    if variable.name in by or len(set(by)) < len(by):
        raise OptionError("by must name other columns than the variable, each once.")
    varied = [j for j in variable.terms if terms is None or j in terms]
    factors = [factor for j in varied for factor in analysis.encoder.blocks[j].factors]
    factors += offsets_using(analysis, variable.name)
    variables = list({variable.name, *variables_of(factor.expression for factor in factors)})
    if data is None:
        if frequencies is not None:
            raise OptionError("frequencies describes the rows of data, so pass those too.")
        table, new = _fitted_rows(analysis, [*variables, *by])
        frequency = np.ones(len(table))
    else:
        encoder = analysis.encoder  # a mean is over all groups, so it needs no random one
        encoder = replace(encoder, structure=replace(encoder.structure, random_intercept=None))
        table, new = Table(data), encoder.encode(data, terms=terms)
        frequency = _frequencies(analysis, table, frequencies)
    usable = new.usable & (frequency * new.response.trials > 0)
    for name in (variable.name, *by):
        usable &= ~table.missing(name)
    if not usable.any():
        raise DataError("No row of the data is complete, so there is nothing to average over.")
    rows = Rows(table, np.flatnonzero(usable))
    stratum, strata = _strata(analysis, rows, (frequency * new.response.trials)[usable], by)
    return Population(rows, new.x, new.response, frequency, stratum, strata, sorted(variables))


def offsets_using(analysis: Analysis, name: str) -> list[Factor]:
    return [f for f in analysis.encoder.response.offsets if name in f.expression.variables]


def holds_variables(analysis: Analysis) -> bool:
    """Whether effects can be had without data."""
    return analysis.design is not None and analysis.design.inputs is not None


def _fitted_rows(analysis: Analysis, names: list[str]) -> tuple[Table, NewRows]:
    design = analysis.design
    if design is None or design.inputs is None:
        raise DataError("This fit was saved without its variables. Pass the data to average over.")
    columns: dict[str, Any] = {}
    for name in names:
        if name not in design.inputs and name not in design.columns:
            raise DataError(f"The fit holds no variable {name!r}. Pass data that have it.")
        column = design.inputs.get(name)
        if isinstance(column, Labels):
            levels = pd.Index(column.levels, dtype=object)
            columns[name] = pd.Categorical.from_codes(column.codes, levels)
        else:
            columns[name] = design.x[:, design.columns.index(name)] if column is None else column
    return Table(columns), NewRows(design.x, design.response, design.index, design.complete)


def _frequencies(analysis: Analysis, table: Table, given: str | ArrayLike | None) -> Floats:
    """Those given, or else the fitted column's. Rows that lack that column are single cases."""
    fitted = analysis.encoder.response.frequencies
    if given is None and fitted is True:
        raise DataError(
            "The fit's frequencies were an array, so give those of these rows too: frequencies= "
            "takes a column's name, values, or 1."
        )
    if given is None:
        given = fitted if isinstance(fitted, str) and fitted in table else 1
    if isinstance(given, str):
        given = table.numbers(given)
    given = given if np.ndim(given) else np.full(len(table), given)
    values = values_by_row("frequencies", given, table.index)
    if (values < 0).any() or np.isinf(values).any():
        raise DataError("frequencies must be finite, and not negative.")
    return values


def _strata(
    analysis: Analysis, rows: Rows, cases: Floats, by: Sequence[str]
) -> tuple[Ints, pd.DataFrame]:
    stratum = np.zeros(len(rows.table), np.int64)
    if not by:
        return stratum, pd.DataFrame(index=range(1))
    levels, codes = zip(*(_groups(analysis, rows, cases, name) for name in by), strict=True)
    cells, found = np.unique(np.column_stack(codes), axis=0, return_inverse=True)
    stratum[rows.positions] = found.ravel()
    named = {name: [levels[i][code] for code in cells[:, i]] for i, name in enumerate(by)}
    return stratum, pd.DataFrame(named)


def _groups(analysis: Analysis, rows: Rows, cases: Floats, name: str) -> tuple[list[Level], Ints]:
    """A column's levels, in the fit's order if it has one, and each row's position among them."""
    labels = as_labels(column := rows.column(name))
    factor = Variable.of(analysis, name).factor if terms_using(analysis, name) else None
    if factor and factor.levels:
        places = match_levels(labels.levels, factor.levels)
        if (places >= 0).all():
            return factor.levels, places[labels.codes]
    if isinstance(column, Labels) or len(labels.levels) <= _MOST_NUMBERS_AS_STRATA:
        return labels.levels, labels.codes
    cuts = round_quantiles(column, cases, [1 / 3, 2 / 3])
    ends = [f"{cut:.12g}" for cut in cuts]
    inner = [f"{low} to {high}" for low, high in pairwise(ends)]
    return [f"up to {ends[0]}", *inner, f"above {ends[-1]}"], cuts.searchsorted(column)
