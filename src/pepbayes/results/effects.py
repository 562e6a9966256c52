"""Tables of marginal means, and of comparisons between them."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from pepbayes.core.arrays import Floats
from pepbayes.core.checks import check_choice
from pepbayes.core.montecarlo import batch_error, interval, run_means
from pepbayes.errors import DataError, OptionError
from pepbayes.families.base import Family
from pepbayes.io.table import Labels, Level, number_in
from pepbayes.results.logged import logged_response
from pepbayes.results.population import Population
from pepbayes.results.standardisation import Standardisation, check_size
from pepbayes.results.variables import Setting, typical_values

SCALES = {"difference": 0.0, "ratio": 1.0, "odds-ratio": 1.0}  # with the value for no effect
COLUMNS = ["mean", "sd", "lower", "upper", "prob_positive", "prob_negative", "median"]
ERRORS = ["mean_error", "interval_error"]
_ROUNDING = 16 * sys.float_info.epsilon


def means(
    how: Standardisation, population: Population, at: Sequence[Level] | None, level: float
) -> pd.DataFrame:
    """See `Fit.means`. Where only ratios have a meaning, they are to the middle or baseline."""
    variable, rows = how.variable, population.rows
    values = variable.levels(rows) if at is None else variable.chosen_values(at, rows)
    if values is None:
        values = typical_values(population.numbers(variable.name), population.cases)
    groups, draws, exact = how.means(population, [Setting(value) for value in values])
    about = _described(how, population, "mean", level)
    if how.analysis.family.relative:
        baseline = (len(values) - 1) // 2
        if variable.factor:
            baseline = variable.factor.baseline if at is None else 0
        draws = draws / draws[:, [baseline]]
        against = values[baseline] if variable.factor else f"{values[baseline]:.4g}"
        about |= {"outcome": f"odds ratio against {against}", "relative": True}
    table = _table(_summaries(how, draws, exact, 0.0, level), groups, variable.name, values)
    return _with_attrs(table, about)


def effects(
    how: Standardisation,
    population: Population,
    at: Sequence[Level] | None,
    step: float | None,
    contrast: str,
    scale: str | None,
    level: float,
) -> pd.DataFrame:
    """See `Fit.effects`."""
    check_choice("contrast", contrast, ("baseline", "pairwise"))
    scale = _checked_scale(how, scale)
    settings, baseline = _settings(how, population, at, step)
    notes, before = [], len(population.rows)
    if settings[1].shift:
        population = how.within_range(population, settings[1])
        if left := before - len(population.rows):
            notes.append(
                f"Left out {left:,} of {before:,} rows, in which the step would carry "
                f"{how.variable.name} past the end of its spline or breaks."
            )
    if contrast == "pairwise":
        pairs = list(combinations(range(len(settings)), 2))
    else:
        pairs = [(baseline, other) for other in range(len(settings)) if other != baseline]
    groups, draws, exact = how.means(population, settings)
    check_size(len(draws) * len(pairs), draws.shape[-1])
    summaries = []
    for old, new in pairs:
        compared = _compared(draws[:, [new]], draws[:, [old]], scale)
        known = exact[:, [new]] - exact[:, [old]] if exact is not None else None
        known = known if scale == "difference" else None
        summaries.append(_summaries(how, compared, known, SCALES[scale], level))
    names = [_comparison(settings[new], settings[old]) for old, new in pairs]
    table = _table(np.concatenate(summaries, axis=1), groups, "comparison", names)
    return _with_attrs(table, _described(how, population, scale, level) | {"notes": notes})


def _settings(
    how: Standardisation, population: Population, at: Sequence[Level] | None, step: float | None
) -> tuple[list[Setting], int]:
    """What is compared, and the position of the baseline."""
    variable, rows = how.variable, population.rows
    if at is not None:
        if step is not None:
            raise OptionError("Give at or step, not both.")
        values, baseline = variable.chosen_values(at, rows), 0
    elif step is None and (levels := variable.levels(rows)):
        values, baseline = levels, variable.factor.baseline if variable.factor else 0
    else:
        if variable.factor or isinstance(rows.column(variable.name), Labels):
            raise OptionError(f"{variable.name!r} is a factor, so it has no step. Use at.")
        step = 1 if step is None else step
        is_number = isinstance(step, int | float | np.number) and not isinstance(step, bool)
        if not (is_number and np.isfinite(step) and step):
            raise OptionError(f"step must be a finite number other than 0, not {step!r}.")
        return [Setting(0, shift=True), Setting(float(step), shift=True)], 0
    if len(values) < 2:
        raise OptionError(f"An effect needs two values of {variable.name!r} to compare.")
    return [Setting(value) for value in values], baseline


def _comparison(new: Setting, old: Setting) -> str:
    if new.shift:
        size = number_in(new.value) or 0
        return f"{'up' if size > 0 else 'down'} by {abs(size):.12g}"
    return f"{new.value} vs {old.value}"


def _checked_scale(how: Standardisation, scale: str | None) -> str:
    family = how.analysis.family
    if scale is None:
        return "ratio" if family.relative else "difference"
    check_choice("scale", scale, SCALES)
    if family.relative:
        if scale == "difference":
            raise only_ratios(family)
        return "ratio"  # of odds
    if scale == "odds-ratio" and not (family.has_trials or family.outcome_name):
        raise OptionError(
            f"An odds ratio compares probabilities, which a {family.name} fit does not predict. "
            "Use the scale 'ratio'."
        )
    if scale == "ratio" and not how.logged and (logged := logged_response(how.analysis)):
        raise OptionError(
            f"A ratio of mean logarithms depends on the units of {logged.name}. Ask for it on the "
            "original scale."
        )
    return scale


def only_ratios(family: Family) -> OptionError:
    return OptionError(
        f"A {family.name} fit has no means or differences, since each set has a level of its "
        "own. Its effects are odds ratios."
    )


def _compared(new: Floats, old: Floats, scale: str) -> Floats:
    """Exactly no effect in the draws whose models lack the variable."""
    same = np.abs(new - old) <= _ROUNDING * np.abs(old)
    if scale == "difference":
        return np.where(same, 0.0, new - old)
    if (new < 0).any() or (old < 0).any():
        raise DataError("A ratio needs positive means, but these may be negative. Use differences.")
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        ratio = new / old if scale == "ratio" else new * (1 - old) / (old * (1 - new))
    return np.where(same, 1.0, ratio)


def _summaries(
    how: Standardisation, draws: Floats, exact: Floats | None, null: float, level: float
) -> Floats:
    """`COLUMNS` and `ERRORS`, in place of the last axis."""
    with np.errstate(invalid="ignore", over="ignore"):
        mean, error = draws.mean(axis=-1), batch_error(run_means(draws))
        if exact is not None:
            mean, error = exact, error * how.posterior.mean_error.any()
        lower, upper, end_error = interval(draws, level)
        signs = (draws > null).mean(axis=-1), (draws < null).mean(axis=-1)
        values = [mean, draws.std(axis=-1), lower, upper, *signs, np.median(draws, axis=-1)]
    summaries = np.stack([*values, error, end_error], axis=-1)
    return np.where(np.isnan(draws).any(axis=-1, keepdims=True), np.nan, summaries)


def _table(
    summaries: Floats, groups: pd.DataFrame, name: str, labels: Sequence[Level]
) -> pd.DataFrame:
    """A row for each label, within each group."""
    index = pd.Index(labels, name=name + "_" * (name in groups))
    if len(groups.columns):
        outer = [groups[column].repeat(len(labels)) for column in groups]
        inner = index[np.tile(range(len(labels)), len(groups))]
        # Levels in their own order, not the alphabet's, so that look-ups and unstacking keep it.
        codes, levels = zip(*(pd.factorize(each) for each in (*outer, inner)), strict=True)
        index = pd.MultiIndex(levels, codes, names=[*groups.columns, index.name])
    return pd.DataFrame(summaries.reshape(len(index), -1), index, [*COLUMNS, *ERRORS])


def _with_attrs(table: pd.DataFrame, about: dict[str, Any]) -> pd.DataFrame:
    if unknown := int(table["mean"].isna().sum()):
        about["notes"].append(
            f"Not estimable: {unknown:,} of the {len(table):,} results, which need a combination "
            "of values that the fitted rows say nothing of."
        )
    table.attrs = about
    return table


def _described(
    how: Standardisation, population: Population, scale: str, level: float
) -> dict[str, Any]:
    """What a table's `attrs` say of it."""
    return {
        "variable": how.variable.name,
        "outcome": outcome(how),
        "scale": scale,
        "level": level,
        "cases": float(population.cases.sum()),
        "notes": [],
    }


def outcome(how: Standardisation) -> str:
    """What is averaged, in a sentence."""
    family, response = how.analysis.family, how.analysis.encoder.response
    if family.outcome_name:
        return "the chance of " + (
            "survival" if family.censored else f"each class of {response.name}"
        )
    if family.least_squares or (family.has_exposure and not how.per_exposure):
        return f"the mean of {(how.logged or response).name}"
    return family.outcome(response.name, response.event)
