"""One expression of a term, with what was learnt from the data to turn it into columns."""

from __future__ import annotations

import ast
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pepbayes.core.arrays import Floats
from pepbayes.errors import DataError, FormulaError, TooLargeError, listing, suggestion
from pepbayes.formula.expressions import Expression
from pepbayes.formula.levels import code_levels
from pepbayes.formula.transforms import State
from pepbayes.formula.trees import constant
from pepbayes.io.missing_codes import far_codes
from pepbayes.io.settings import option
from pepbayes.io.table import Column, Labels, Level, Rows, as_labels, match_levels, number_in

MOST_LEVELS = 5_000
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_MONTH_NAME = (
    "(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?"
    "|(nov|dec)(ember)?)"
)
_YEAR = r"(1[6-9]|2[01])\d\d"
_IN_YEAR = rf"(m?(0?[1-9]|1[0-2])|q[1-4]|w[0-5]?\d|{_MONTH_NAME})"  # a month, quarter or week
_DATE = re.compile(
    rf"-?\d{{1,9}}([-/.])\d\d?\1\d{{1,4}}([ T/].*)?|\d\d?:\d\d|\d+:\d\d:\d\d.*|-?\d+ days?.*"
    rf"|\d\d?[- ]?{_MONTH}[-, ]*\d{{2,4}}|{_MONTH}\.? \d\d?,? \d{{4}}"
    rf"|{_YEAR}([-/_ ]|(?=[a-z])){_IN_YEAR}|{_IN_YEAR}[-/_., ]+{_YEAR}"
    rf"|{_MONTH_NAME}[-/.' ]*\d\d(\d\d)?|\d\d?[-/ ]{_MONTH_NAME}",
    re.I,
)
_AMOUNT = re.compile(r"[-+(\u2212]?[$€£¥]? ?-?\d[\d.,'\s]*[%$€£]?\)?")
_CONTRASTS = {
    **{f"contr.{name}": name for name in ("treatment", "SAS", "sum", "helmert", "diff", "poly")},
    **{name.title(): name for name in ("treatment", "sum", "helmert", "diff", "poly")},
}


@dataclass(frozen=True)
class Factor:
    """Numbers (a column or a basis), or categories when there are `levels`."""

    expression: Expression
    states: list[State] = field(default_factory=list)
    basis: int = 0  # the number of columns of a polynomial or spline
    levels: list[Level] | None = None
    baseline: int = 0  # the level without a column, under treatment contrasts
    contrasts: dict[str, list[float]] | None = None  # else each column's label and level values
    indicator: list[Level] | None = None  # a number's only two values, if they are 0, 1 or the like

    def labels(self, every_level: bool) -> list[str]:
        """What follows the expression in the name of each column."""
        if self.levels is None:
            return [f"[{j + 1}]" for j in range(self.basis)] or [""]
        if every_level:
            return [f"[{level}]" for level in self.levels]
        if self.contrasts is not None:
            return [f"[{label}]" for label in self.contrasts]
        return [f"[T.{level}]" for at, level in enumerate(self.levels) if at != self.baseline]

    def values(self, rows: Rows) -> Any:
        """The numbers, or each row's position in `levels`."""
        column = self.expression.evaluate(rows, self.states)
        if self.levels is not None:
            return code_levels(self.expression.name, as_labels(column), self.levels, rows)
        if isinstance(column, Labels):
            column = rows.numbers(self.expression.name, column)
            self.expression.check_finite(rows, column)
        if column.shape[1:] != ((self.basis,) if self.basis else ()):
            raise DataError(
                f"{self.expression.name!r} does not give the columns it gave in the fit."
            )
        return column

    def column(self, values: Any, j: int, every_level: bool) -> Floats:
        """Column j, from the result of `values`."""
        if self.levels is None:
            return values[:, j] if self.basis else values
        if every_level or self.contrasts is None:
            return values == j + (not every_level and j >= self.baseline)
        return np.array(list(self.contrasts.values())[j])[values]


def _two_codes(column: Any) -> list[Level] | None:
    """Whole numbers one apart, as in a treatment coded 1 and 2."""
    if not isinstance(column, np.ndarray) or column[0] % 1 or np.ptp(column[:100]) > 1:
        return None
    low = column.min()
    two = ((column == low) | (column == low + 1)).all()
    return [int(low), int(low) + 1] if two else None


def fit_factor(expression: Expression, rows: Rows, grouping: bool) -> Factor:
    """Learn a predictor's transformations and levels, refusing a column that would mislead."""
    states: list[State] = []
    name, call = expression.name, expression.factor_call
    column = expression.evaluate(rows, states)
    if call is None and not is_categorical(name, column, rows):
        basis = column.shape[1] if isinstance(column, np.ndarray) and column.ndim == 2 else 0
        return Factor(expression, states, basis, indicator=None if basis else _two_codes(column))
    labels = as_labels(column)
    if call is None:
        _refuse_identifier(expression, labels, grouping)
    elif isinstance(call.args[0], ast.Name):
        _refuse_merged_codes(expression, rows)
    levels = labels.levels
    if len(levels) == 1:
        raise DataError(
            f"{name!r} is constant: its one level is {levels[0]!r}. Leave it out of the formula."
        )
    if len(levels) > MOST_LEVELS:
        raise TooLargeError(f"{name!r} has {len(levels):,} levels; the limit is {MOST_LEVELS:,}.")
    kind, options = _factor_options(call, name) if call else ("treatment", {})
    if "levels" in options:
        listed = list(dict.fromkeys(options.pop("levels")))
        places = match_levels(levels, listed)
        if (places < 0).any():
            raise DataError(
                f"{name!r} does not list the level {levels[np.argmin(places)]!r}, which is in "
                f"{rows.first(labels.codes == np.argmin(places))}."
            )
        levels = [levels[at] for at in np.argsort(places)]
    else:
        refuse_lookalikes(expression, levels)
    if kind in ("treatment", "SAS"):
        return Factor(expression, states, 0, levels, _baseline(name, kind, options, levels))
    return Factor(expression, states, 0, levels, 0, _contrasts(name, kind, options, levels))


def check_columns(expressions: Iterable[Expression], rows: Rows, notes: list[str]) -> None:
    """Refuse codes such as -999 among a file's numbers, and note how declared columns were taken.

    In a table that is not from `read_table`, where no option could settle it, a code is noted.
    """
    table, expressions = rows.table, [each for each in expressions if each.factor_call is None]
    real = {number_in(mark) for mark in table.read_options.get("not_missing", ())}
    for name in dict.fromkeys(name for each in expressions for name in each.variables):
        notes += filter(None, [table.facts(name).get("note")])
        if isinstance(column := table.column(name), Labels):
            continue
        column = column if len(column) == len(rows) else column[rows.positions]
        if not (codes := [code for code in far_codes(column) if code not in real]):
            continue
        others, texts = column[~np.isin(column, codes)], [f"{code:.15g}" for code in codes]
        found = (
            f"{name!r} has {listing(texts)}, first in {rows.first(np.isin(column, codes))}, far "
            f"from its other values ({np.nanmin(others):g} to {np.nanmax(others):g})."
        )
        if table.read_options:
            raise DataError(
                f"{found} Use {option('missing', *texts)} if that marks a missing value, or "
                f"{option('not_missing', *texts)} if it is real."
            )
        notes.append(f"{found} If that marks a missing value, replace it with NaN.")


def is_categorical(name: str, column: Column, rows: Rows) -> bool:
    """Whether a column is a factor. Text that is mostly numbers is refused, not guessed at."""
    if not isinstance(column, Labels):
        return False
    levels = column.levels
    if column.declared or all(isinstance(level, bool) for level in levels):
        return True
    if not any(isinstance(level, str) for level in levels):
        return False
    numeric = np.array([number_in(level) is not None for level in levels])[column.codes]
    if numeric.all():
        raise DataError(
            f"{name!r} holds numbers stored as text, such as {levels[-1]!r}. Convert it to "
            f"numbers, or write C({name}) if it is a factor."
        )
    distinct = sum(number_in(level) is not None for level in levels)
    if numeric.mean() >= 0.5 or distinct > max(len(levels) / 2, 2):
        raise DataError(
            f"{name!r} holds numbers, but {rows.first(~numeric)} has "
            f"{levels[column.codes[np.argmin(numeric)]]!r}. Correct or empty that cell, or write "
            f"C({name}) if the column is a factor."
        )
    return True


def refuse_lookalikes(expression: Expression, levels: list[Level]) -> None:
    """Refuse two levels that may be one, typed in two ways."""
    seen: dict[str, Level] = {}
    for level in levels:
        plain = unicodedata.normalize("NFKC", str(level)).lower().rstrip(".")
        if (other := seen.setdefault(plain, level)) != level:
            column = Expression.of_column(expression.variables[0]).text
            difference = (
                f"letter case. Write lower({column}) to merge them"
                if str(other).lower() == str(level).lower()
                else "a full stop or the form of a character. Correct the data if they are one"
            )
            raise DataError(
                f"{expression.name!r} has the levels {other!r} and {level!r}, which differ only in "
                f"{difference}, or list every level in C({column}, levels=[...]) to keep them "
                "apart."
            )


def _refuse_merged_codes(expression: Expression, rows: Rows) -> None:
    name = expression.variables[0]
    if pair := rows.table.facts(name).get("same_number"):
        raise DataError(
            f"{name!r} has {pair[0]!r} and {pair[1]!r} in its file, which were read as one number. "
            f"Read it with {option('as_text', name)} if they are different codes, or write "
            f"C(I({Expression.of_column(name).text})) if they are one level."
        )


def _refuse_identifier(expression: Expression, labels: Labels, grouping: bool) -> None:
    levels, n = labels.levels, len(labels.codes)
    texts = [] if labels.declared else [level for level in levels[:200] if isinstance(level, str)]
    if texts and sum(bool(_DATE.fullmatch(text)) for text in texts) > len(texts) / 2:
        looks = f"dates or times, such as {texts[0]!r}"
    elif texts and sum(bool(_AMOUNT.fullmatch(text)) for text in texts) > len(texts) / 2:
        looks = f"numbers written with units or separators, such as {texts[0]!r}"
    elif not grouping and (len(levels) > max(n / 2, 5) or len(levels) == n > 2):
        looks = f"an identifier, with {len(levels):,} levels in {n:,} rows"
    else:
        return
    raise DataError(
        f"{expression.name!r} looks like {looks}. Leave it out (after '.', write "
        f"'- {expression.text}'), convert it to numbers, or write C({expression.text}) if it is "
        "a factor."
    )


def _factor_options(call: ast.Call, name: str) -> tuple[str, dict[str, Any]]:
    """The kind of contrasts in C(x, contrasts, levels=, base=), and all the options given."""
    nodes = {str(each.arg): each.value for each in call.keywords}
    given = [*call.args[1:], *([nodes.pop("contrasts")] if "contrasts" in nodes else [])]
    chosen = given[0] if given else ast.Name("Treatment")
    if isinstance(chosen, ast.Call):
        nodes |= {str(each.arg): each.value for each in chosen.keywords}
        nodes |= zip(["base", "a second argument"], chosen.args, strict=False)
        chosen = chosen.func
    kind = ast.unparse(chosen).strip("'")
    if len(given) > 1 or kind not in _CONTRASTS:
        raise FormulaError(
            f"The contrasts in {name!r} must be one of {listing(list(_CONTRASTS)[:6])}."
        )
    try:
        options = {key.replace("reference", "base"): constant(node) for key, node in nodes.items()}
    except (ValueError, TypeError):
        raise FormulaError(f"The options in {name!r} must be constants; quote text.") from None
    levels = options.get("levels", [])
    if not isinstance(levels, list | tuple) or not all(
        isinstance(level, Level) for level in [*levels, options.get("base", "")]
    ):
        raise FormulaError(f"In {name!r}, levels must be a list of levels, and base one level.")
    return _CONTRASTS[kind], options


def _baseline(name: str, kind: str, options: dict[str, Any], levels: list[Level]) -> int:
    base = options.pop("base", levels[-1 if kind == "SAS" else 0])
    if options:
        raise FormulaError(f"{name!r} does not take {listing(list(options))}.")
    if (position := int(match_levels([base], levels)[0])) < 0:
        raise FormulaError(
            f"The baseline {base!r} of {name!r} is not a level in the rows used."
            f"{suggestion(str(base), map(str, levels))} The levels are {listing(levels)}."
        )
    return position


def _contrasts(
    name: str, kind: str, options: dict[str, Any], levels: list[Level]
) -> dict[str, list[float]]:
    from formulaic.transforms import ContrastsRegistry

    try:
        matrix = getattr(ContrastsRegistry, kind)(**options).get_coding_matrix(levels)
    except (TypeError, ValueError):
        raise FormulaError(f"{name!r} cannot use {listing(list(options))} as given.") from None
    prefix = "" if kind == "poly" else f"{kind[0].upper()}."
    return {f"{prefix}{label}": matrix[label].astype(float).tolist() for label in matrix.columns}
