"""Draws of the mean prediction over a population, with one variable set (g-computation).

For a draw of the coefficients, a stratum's mean is  sum f s r / sum f t  over its rows. Here f is a
row's frequency, s its size, r its rate once the variable is set, and t its trials. Where only
ratios of rates have a meaning, the mean is geometric. A row has the effect of its absorbed group;
a random intercept is averaged over its law.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from pepbayes.analysis import Analysis
from pepbayes.core.arrays import Bools, Floats, Ints
from pepbayes.errors import DataError, TooLargeError
from pepbayes.families.base import Family, Response
from pepbayes.formula.parsing import variables_of
from pepbayes.formula.transforms import OutsideRange
from pepbayes.io.table import Rows, Table
from pepbayes.results.logged import Logged
from pepbayes.results.population import Population, offsets_using, population_of
from pepbayes.results.prediction import mean_rates
from pepbayes.results.variables import Setting, Variable
from pepbayes.rows.group_effects import GroupEffects
from pepbayes.search.posterior import CoefficientPosterior

_CELLS_A_BLOCK = 2**21
_MOST_PREDICTIONS = 10**8  # for one setting, unless that leaves too few draws
_FEWEST_DRAWS = 1000
MOST_DRAWS_HELD = 10**8
_ROWS_A_SKETCH = 400  # in each stratum


class MeanDraws(NamedTuple):
    """By group and setting. What is not estimable is NaN."""

    groups: pd.DataFrame  # each group's stratum and, if the family has several, its outcome
    draws: Floats  # along a last axis
    exact: Floats | None = None  # their posterior means, where those need no draws


@dataclass(frozen=True)
class Standardisation:
    """All but the rows and the values to set."""

    analysis: Analysis
    posterior: CoefficientPosterior
    terms: list[int] | None  # of a single model
    variable: Variable
    logged: Logged | None = None  # to go back to the original scale
    per_exposure: bool = False
    times: ArrayLike | None = None
    sketch: bool = False  # for a plot: from fewer rows and draws

    @property
    def _is_linear(self) -> bool:
        """Then the mean prediction is the prediction for the mean row."""
        family = self.analysis.family
        return (family.least_squares and not self.logged) or family.relative

    def population(
        self,
        data: Any,
        by: str | Sequence[str] | None = None,
        frequencies: str | ArrayLike | None = None,
    ) -> Population:
        """See `Fit.effects`."""
        names = [] if by is None else [by] if isinstance(by, str) else list(by)
        return population_of(self.analysis, self.variable, data, self.terms, names, frequencies)

    def means(self, population: Population, settings: Sequence[Setting]) -> MeanDraws:
        """The rows go through in blocks, so their predictions are never all held."""
        posterior, family = self.posterior, self.analysis.family
        if not self._is_linear:
            population = population.merged()
            each_row = len(family.given(posterior.nuisance).outcomes(self.times))
            most = _MOST_PREDICTIONS // (len(population.rows) * each_row)
            if self.sketch:
                population, most = population.condensed(self._rest(population), _ROWS_A_SKETCH), 0
            posterior = posterior.thinned(max(most, _FEWEST_DRAWS))
        outcomes, groups = family.given(posterior.nuisance).outcomes(self.times), population.strata
        if name := family.outcome_name:
            own = pd.DataFrame(
                {name + "_" * (name in groups): pd.Series(list(outcomes), dtype=object)}
            )
            groups = groups.merge(own, "cross")
        check_size(len(groups) * len(settings), len(posterior.models))
        families = list(outcomes.values())
        means = np.stack([self._mean(posterior, families, population, s) for s in settings], axis=1)
        if self._is_linear and (effects := GroupEffects.of(self.analysis.groups, posterior)):
            at = population.rows.positions
            rows = population.response.stratum[at], population.stratum[at], population.cases
            means += effects.average(*rows, len(population.strata))[:, None]
        if self._absorbed:
            means[:] = np.nan
        if family.relative:
            return MeanDraws(groups, np.exp(means[..., :-1].clip(-300, 300)))
        if self._is_linear:
            return MeanDraws(groups, means[..., :-1], means[..., -1])
        return MeanDraws(groups, means)

    @property
    def _absorbed(self) -> bool:
        """Whether some of the variable's effect lies in strata or groups, beyond any column."""
        analysis, space = self.analysis, self.analysis.space
        strata = variables_of(factor.expression for factor in analysis.encoder.response.strata)
        lost = set(self.variable.terms).intersection(space.not_estimable)
        columns = [1 + column for j in lost for column in space.terms[j].columns]
        if analysis.encoder.structure.absorb:  # a relation with one column holds it constant
            slopes = analysis.relations[:, 1:]
            return bool(np.isin(columns, 1 + slopes[np.diff(slopes.indptr) == 1].indices).any())
        return (
            self.variable.name in strata or not np.isin(columns, analysis.relations.indices).all()
        )

    def _rest(self, population: Population) -> Floats:
        """Each row's mean linear predictor, without the variable's terms."""
        slopes = self.posterior.mean[1:].copy()
        for j in self.variable.terms:
            slopes[self.analysis.space.terms[j].columns] = 0
        rest = population.x @ slopes + population.response.offset
        effects = GroupEffects.of(self.analysis.groups, self.posterior)
        if effects and self.analysis.encoder.structure.absorb:
            rest += effects.mean(population.response.stratum)
        return rest[population.rows.positions]

    def _mean(
        self,
        posterior: CoefficientPosterior,
        outcomes: Sequence[Family],
        population: Population,
        setting: Setting,
    ) -> Floats:
        """By group and draw. Where it is linear, the exact mean follows the draws."""
        family, count = self.analysis.family, len(population.strata)
        width = population.x.shape[1] + 1 if self._is_linear else len(posterior.models)
        sums = np.zeros((count, len(outcomes), width))
        totals, unknown = np.zeros(count), np.zeros(count, bool)
        effects = GroupEffects.of(self.analysis.groups, posterior)
        for at, x, response, estimable in self._blocks(population, setting):
            frequency, stratum = population.frequency[at], population.stratum[at]
            size = family.size(response)
            weights = sparse.csc_array(
                (frequency * size, (stratum, np.arange(len(at)))), (count, len(at))
            )
            cases = size if self.per_exposure else response.trials
            totals += np.bincount(stratum, frequency * cases, count)
            unknown[stratum[~estimable]] = True
            if self._is_linear:
                sums[:, 0] += weights @ np.column_stack([x, response.offset])
                continue
            for block, eta in posterior.linear_predictors(x, ~unknown[stratum]):
                if effects and self.logged:
                    eta += effects.in_exponent(response.stratum[block], self.logged.log_base)
                for k, outcome in enumerate(outcomes):
                    rates = mean_rates(outcome, posterior, eta, response[block, None], self.logged)
                    sums[:, k] += weights[:, block] @ rates
        totals[unknown | (totals == 0)] = np.nan
        means = (sums / totals[:, None, None]).reshape(-1, width)
        if not self._is_linear:
            return means
        x, offset = np.column_stack([np.ones(count), means[:, :-1]]), means[:, -1:]
        return np.column_stack([(posterior.coefficients @ x.T).T, x @ posterior.mean]) + offset

    def _blocks(
        self, population: Population, setting: Setting
    ) -> Iterator[tuple[Ints, Floats, Response, Bools]]:
        """Rows' positions and, with the variable set, their columns, response and estimability."""
        analysis, rows = self.analysis, population.rows
        table, terms = self._table(rows.table, setting), analysis.space.terms
        columns = self.terms and [column for j in self.terms for column in terms[j].columns]
        step = max(1, _CELLS_A_BLOCK // population.x.shape[1])
        for start in range(0, len(rows), step):
            at = rows.positions[start : start + step]
            before, after = Rows(rows.table, at), Rows(table, at)
            x, response, seen = population.x[at], population.response[at], np.ones(len(at), bool)
            for j in self._varied_terms:
                block, own = analysis.encoder.blocks[j], terms[j].columns
                replace(block, cells=None).fill(after, x[:, own.start : own.stop])
                if block.cells is not None:
                    seen &= ~block.in_empty_cells([f.values(after) for f in block.factors])
            for offset in offsets_using(analysis, self.variable.name):
                change = offset.values(after) - offset.values(before)
                response = replace(response, offset=response.offset + change)
            yield at, x, response, seen & ~analysis.outside_span(x, response, columns)

    @property
    def _varied_terms(self) -> list[int]:
        return [j for j in self.variable.terms if self.terms is None or j in self.terms]

    def _table(self, table: Table, setting: Setting) -> Table:
        name = self.variable.name
        return table.with_column(name, setting.applied_to(table.column(name), len(table)))

    def within_range(self, population: Population, setting: Setting) -> Population:
        """Without the rows that a step would carry past the end of a spline or of breaks."""
        table = self._table(population.rows.table, setting)
        blocks = [self.analysis.encoder.blocks[j] for j in self._varied_terms]
        while True:
            try:
                for factor in (factor for block in blocks for factor in block.factors):
                    factor.values(Rows(table, population.rows.positions))
            except DataError as error:
                cause = error.__context__
                if not isinstance(cause, OutsideRange) or cause.where.all():
                    raise DataError(f"With a step of {setting.value:g}, {error}") from None
                population = population.only(~cause.where)
            else:
                return population


def check_size(results: int, draws: int) -> None:
    if results * draws > MOST_DRAWS_HELD:
        raise TooLargeError(
            f"That asks for {results:,} results, of at most {MOST_DRAWS_HELD // draws:,}. Choose "
            "some levels with at, or use fewer strata."
        )
