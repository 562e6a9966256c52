"""What the report says and draws of each variable, through all the terms that use it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import groupby, pairwise
from typing import Any, Literal

import numpy as np
import pandas as pd

from pepbayes import plot
from pepbayes.core.arrays import Floats
from pepbayes.errors import PepBayesError, listing
from pepbayes.formula.parsing import variables_of
from pepbayes.io.table import Level
from pepbayes.report.findings import LIKELY, Finding, outcome
from pepbayes.report.parts import Picture
from pepbayes.results import effect_text, effects, paper
from pepbayes.results.figures import Estimate
from pepbayes.results.fit import Fit
from pepbayes.results.population import Population, holds_variables
from pepbayes.results.standardisation import Standardisation
from pepbayes.results.variables import (
    Setting,
    Variable,
    grid,
    round_quantiles,
    subject,
    terms_by_variable,
)
from pepbayes.space.terms import Columns

_MOST_DESCRIBED = 8
_MOST_DRAWN = 3  # of each kind
_MOST_COMPARISONS = 4
_MOST_LEVELS = 30
_MOST_ROWS_IN_FULL = 5000
_CLEAR = 0.975  # the probability of a sign, given that there is an effect


@dataclass(frozen=True)
class Variables:
    """`table` is the fit's `coefficient_table`. `given` rows serve a fit that has none."""

    fit: Fit
    table: pd.DataFrame
    given: Any
    exposure: str | None

    @cached_property
    def _terms(self) -> dict[str, list[int]]:
        """Of the variables worth describing, in the formula's order."""
        analysis = self.fit.analysis
        idle = {*paper.crowding_terms(analysis), *analysis.space.not_estimable}
        if isinstance(analysis.space.terms, Columns):  # there may be millions
            names = {
                *self.fit.kept,
                *self.fit.inclusion.index[self.fit.inclusion > LIKELY],
                self.exposure,
            }
            found = [(name, [j]) for j, name in enumerate(analysis.columns) if name in names]
        else:
            found = list(terms_by_variable(analysis).items())
        return {name: own for name, own in found if name == self.exposure or set(own) - idle}

    @cached_property
    def _leading(self) -> list[str]:
        if self.exposure is not None:
            return [self.exposure]
        kept = set(self.fit.analysis.space.kept)
        return [name for name, own in self._terms.items() if kept & set(own)][:_MOST_DESCRIBED]

    @cached_property
    def _likely(self) -> list[str]:
        """The most probable first."""
        inclusion = self.fit.inclusion.fillna(0).to_numpy()
        best = {name: inclusion[own].max() for name, own in self._terms.items()}
        return sorted((name for name in best if best[name] > LIKELY), key=lambda name: -best[name])

    @cached_property
    def _interactions(self) -> dict[int, list[str]]:
        """The variables of each likely or kept interaction, by its position."""
        blocks = self.fit.analysis.encoder.blocks
        return {
            j: variables_of(factor.expression for factor in blocks[j].factors)
            for j in np.flatnonzero(self.fit.inclusion > LIKELY).tolist()
            if len(blocks[j].factors) > 1
        }

    @cached_property
    def _entangled(self) -> set[int]:
        """The columns that others determine in some model, so that their slopes are arbitrary."""
        space, relations = self.fit.analysis.space, self.fit.analysis.relations
        never_in = {column for j in space.not_estimable for column in space.terms[j].columns}
        each = (set(row - 1) for row in np.split(relations.indices, relations.indptr[1:-1]))
        return {column for row in each if row.isdisjoint(never_in) for column in row}

    @property
    def _data(self) -> Any:
        return None if holds_variables(self.fit.analysis) else self.given

    def _main_rows(self, name: str) -> pd.DataFrame | None:
        """A variable's coefficients, if they are its effects where all that it meets is average."""
        analysis, (j, *others) = self.fit.analysis, self._terms[name]
        blocks, columns = analysis.encoder.blocks, analysis.space.terms[j].columns
        factor, *partners = blocks[j].factors
        if (
            partners
            or subject(factor) != name
            or factor.contrasts
            or self._entangled & set(columns)
        ):
            return None
        for block in (blocks[i] for i in others):
            if not (block.centres and all(block.centres) and factor in block.factors):
                return None
        return self.table.iloc[np.add(columns, analysis.family.n_nuisance)]

    def _is_plain(self, name: str) -> bool:
        """Whether it is one term, as it stands."""
        return len(self._terms[name]) == 1 and self._main_rows(name) is not None

    def _is_factor(self, name: str) -> bool:
        return Variable.of(self.fit.analysis, name).factor is not None

    # The exposure, or the kept variables

    def leads(self) -> list[Finding]:
        """Their effects, with intervals."""
        return [Finding(f"{name}.", " ".join(self._sizes(name))) for name in self._leading]

    def _sizes(self, name: str) -> list[str]:
        own, family = self._main_rows(name), self.fit.analysis.family
        is_number = self._places(name) == np.inf
        step = _round_step(self.fit, name) if is_number and own is not None else None
        quotable = own is not None and (family.least_squares or family.ratio)
        sentences = [self._from_coefficients(name, own, step)] if quotable else []
        if not (quotable and (family.least_squares or family.relative)):  # else it adds nothing
            try:
                sentences.append(self._from_effects(name, step))
            except PepBayesError as error:
                sentences = sentences or [f"Its effect is not given. {error}"]
        if is_number and own is None:
            sentences += self._trend(name)
        return sentences + self._dependence(name)

    def _from_coefficients(self, name: str, own: pd.DataFrame, step: float | None) -> str:
        what, factor = paper.ratio_of(self.fit.analysis)
        values = own[["mean", "lower", "upper"]].to_numpy() * (step or 1)
        if not self._is_factor(name):
            low, high = Variable.of(self.fit.analysis, name).indicator or (0, 1)
            labels = [f"a rise of {step:g}" if step else f"{high} vs {low}"]
        else:
            labels = [label.removeprefix(f"{name} (")[:-1] for label in own["label"]]
        blocks = [self.fit.analysis.encoder.blocks[j] for j in self._terms[name]]
        used = variables_of(each.expression for block in blocks for each in block.factors)
        where = f", at the mean of {listing(used[1:])}" * (len(used) > 1)
        if not what:
            return _sentence(
                f"Difference in the mean of {self.fit.response}{where}", labels, values
            )
        with np.errstate(over="ignore"):
            return _sentence(f"Adjusted {what} ratio{where}", labels, np.exp(factor * values))

    def _from_effects(self, name: str, step: float | None) -> str:
        how, population = self._averaging(name)
        how, at = replace(how, sketch=len(population.rows) > _MOST_ROWS_IN_FULL), None
        if step is None and not how.variable.levels(population.rows):
            numbers = population.numbers(name)
            quartiles = round_quantiles(numbers, population.cases, [0.25, 0.75])
            ends = quartiles.tolist() if len(quartiles) > 1 else grid(numbers, population.cases)
            at = [ends[0], ends[-1]]
        table = effects.effects(how, population, at, step, "baseline", None, 0.95)
        if table.index.nlevels > 1:
            table = table.xs(table.index[-1][0])
        table.attrs["outcome"] = self._outcome(how)
        labels = [label.replace("up by", "a rise of") for label in table.index]
        values = table[[effect_text.centre(table), "lower", "upper"]].to_numpy()
        return _sentence(effect_text.title(table), labels, values)

    def _averaging(self, name: str) -> tuple[Standardisation, Population]:
        how = replace(self.fit.standardisation(name, **self._scale), sketch=True)
        return how, how.population(self._data)

    @property
    def _scale(self) -> dict[str, Any]:
        """Counts with an offset are described as rates."""
        left = self.fit.analysis.encoder.response
        rates = left.family.has_exposure and bool(left.offsets or left.array_offset)
        return {"per_exposure": rates, "times": self._times}

    @cached_property
    def _times(self) -> list[float] | None:
        """Survival is described at the median event time."""
        family = self.fit.analysis.family
        if not family.censored:
            return None
        times = list(family.given(self.fit.average().nuisance).outcomes(None))
        return [times[len(times) // 2]]

    def _outcome(self, how: Standardisation) -> str:
        """Of several, the words are about the last."""
        family = self.fit.analysis.family
        if self._times:
            return f"the chance of survival to time {self._times[0]:.4g}"
        if family.outcome_name:
            return f"the chance of {self.fit.response} = {list(family.outcomes(None))[-1]}"
        return effects.outcome(how)

    # The others

    def directions(self) -> list[Finding]:
        """Of the likely variables: signs of plain slopes, and then shapes and levels."""
        rest = [name for name in self._likely if name not in self._leading]
        slopes = self.table.loc[
            [name for name in rest if self._is_plain(name) and not self._is_factor(name)]
        ]
        sides = (
            ("Positive association.", "higher", slopes["lower_given"] > 0),
            ("Negative association.", "lower", slopes["upper_given"] < 0),
        )
        text = f"Other variables being equal, {outcome(self.fit)} tends to be"
        found = [
            Finding(lead, f"{text} {side} with higher", list(slopes.index[clear]))
            for lead, side, clear in sides
            if clear.any()
        ]
        for name in [name for name in rest if name not in slopes.index][:_MOST_DESCRIBED]:
            if sentences := [*self._trend(name), *self._dependence(name)]:
                found.append(Finding(f"{name}.", " ".join(sentences)))
        return found

    def _trend(self, name: str) -> list[str]:
        """Nothing if it cannot be had, as without rows."""
        try:
            how, population = self._averaging(name)
            levels = how.variable.levels(population.rows)
            values = levels or grid(population.numbers(name), population.cases)
            if levels and len(levels) > _MOST_LEVELS:
                return []
            draws = how.means(population, [Setting(value) for value in values]).draws[-1]
        except PepBayesError:
            return []
        if np.isnan(draws).any():
            return []
        named = [each if isinstance(each, str) else f"{name} = {each}" for each in levels or ()]
        words = _extremes(named, draws) if levels else _shape(name, values, draws)
        return [f"Over all rows, {self._outcome(how)} {words}."]

    def _dependence(self, name: str) -> list[str]:
        sentences, kept = [], self.fit.analysis.space.kept
        for assumed, words in (
            (False, "Its effect depends on"),
            (True, "The model lets its effect vary with"),
        ):
            terms = [
                own
                for j, own in self._interactions.items()
                if name in own and (j in kept) == assumed
            ]
            if others := list(dict.fromkeys(each for own in terms for each in own if each != name)):
                sentences.append(f"{words} {listing(others)}.")
        return sentences

    def pictures(self) -> list[Picture]:
        """Curves of the numbers that have no single slope, and the likely interactions of two."""
        pairs = [own for own in self._interactions.values() if len(own) == 2][:_MOST_DRAWN]
        paired = {name for pair in pairs for name in pair}
        names = dict.fromkeys([*self._leading, *self._likely])
        curved = [
            name
            for name in names
            if name not in paired and not self._is_plain(name) and self._places(name) == np.inf
        ]
        asked = [(name, None) for name in curved[:_MOST_DRAWN]]
        ordered = (sorted(pair, key=self._places, reverse=True) for pair in pairs)
        return [*self._pictures([*asked, *((name, by) for name, by in ordered)])]

    def _places(self, name: str) -> float:
        """How many levels a variable has; a number has no end of them."""
        variable = Variable.of(self.fit.analysis, name)
        if variable.factor:
            return len(variable.factor.levels or ())
        return 2 if variable.indicator else np.inf

    def _pictures(self, asked: list[tuple[str, str | None]]) -> Iterator[Picture]:
        for name, by in asked:
            rows = f"the rows in each group of {by}" if by else "the rows"
            with suppress(PepBayesError):  # no rows, or too many levels
                yield Picture.of(
                    f"The mean prediction against {name}" + f", by {by}" * bool(by),
                    f"The prediction with {name} set to each value, averaged over {rows}.",
                    partial(plot.curve, self.fit, name, data=self._data, by=by, **self._scale),
                )


def _round_step(fit: Fit, name: str) -> float:
    """The largest power of ten up to twice a number's SD."""
    return 10.0 ** np.floor(np.log10(2 * fit.column_sd[name]))


def _sentence(title: str, labels: list[str], values: Floats) -> str:
    each = [
        f"{'not estimable' if np.isnan(row).any() else Estimate.of(*row)} for {label}"
        for label, row in zip(labels, values, strict=True)
    ]
    more = len(each) - _MOST_COMPARISONS
    return f"{title}: {'; '.join(each[:_MOST_COMPARISONS])}{f'; and {more:,} more' * (more > 0)}."


def _move(before: Floats, after: Floats) -> Literal["rises", "falls"] | None:
    up, down = (after > before).sum(), (after < before).sum()
    if max(up, down) <= _CLEAR * (up + down):
        return None
    return "rises" if up > down else "falls"


def _extremes(levels: list[str], draws: Floats) -> str:
    low, high = draws.mean(axis=1).argmin(), draws.mean(axis=1).argmax()
    if not _move(draws[low], draws[high]):
        return "shows no clear difference between its levels"
    if len(levels) == 2:
        return f"is higher for {levels[high]} than for {levels[low]}"
    return f"is highest for {levels[high]} and lowest for {levels[low]}"


def _shape(name: str, values: list[Level], draws: Floats) -> str:
    """From the ends of the curve and its highest and lowest points."""
    mean, unit = draws.mean(axis=1), 10 ** (np.floor(np.log10(np.ptp(np.array(values)))) - 1)
    corners = sorted({0, int(mean.argmin()), int(mean.argmax()), len(mean) - 1})
    moves = [(_move(draws[a], draws[b]), b) for a, b in pairwise(corners)]
    runs = [(move, [*run][-1][1]) for move, run in groupby(moves, key=lambda pair: pair[0])]
    if len(runs) == 1:
        return f"{runs[0][0] or 'shows no clear trend'} with {name}"
    *earlier, last = (move or "shows no clear trend" for move, _ in runs)
    turns = [f"{np.round(float(values[end]) / unit) * unit:.10g}" for _, end in runs]
    parts = [
        f"{move} until {name} is about {turn}" for move, turn in zip(earlier, turns, strict=False)
    ]
    return ", then ".join([*parts, last])
