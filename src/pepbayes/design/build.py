"""From a formula and a table to a checked design."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast, get_args

import numpy as np

from pepbayes.core.arrays import Bools, Floats
from pepbayes.core.checks import check_choice
from pepbayes.design.design import Design, Family
from pepbayes.design.encoder import Encoder
from pepbayes.design.response import (
    check_variation,
    check_weights,
    exposure,
    fit_numbers,
    fit_response,
    unexposed,
)
from pepbayes.errors import DataError, FormulaError, OptionError, TooLargeError, listing
from pepbayes.families.events import event_note
from pepbayes.formula.blocks import Block, fill_blocks, fit_blocks
from pepbayes.formula.expressions import Expression
from pepbayes.formula.factors import Factor, check_columns
from pepbayes.formula.parsing import Formula, Product, variables_of
from pepbayes.io.settings import option
from pepbayes.io.table import Rows, Table, values_by_row
from pepbayes.space.terms import Term

MOST_VALUES = 2_000_000_000  # in a design matrix: 16 GB
_UNIT = "id|case|pat|patient|subj|subject|participant|respondent|person|record|row|obs|serial"
# Names of identifiers, if their whole numbers all differ; and weaker ones, if they count the rows.
_ROW_LABEL = re.compile(
    rf"(?i:(.*[ _.])?id|index|obs|row|rownames|subject|patient|seqn"
    rf"|({_UNIT})[ _.]*(id|no\.?|nr\.?|num|number|#))|.*[a-z]I[Dd]"
)
_ROW_COUNTER = re.compile(
    rf"(?i:(?!.*(ac|lip|flu|liqu|sol|gr|o)id$).*id|id[ _.].*|{_UNIT}|idx|seq|sample|#"
    r"|((s|sl|sr|seq|sample)[ _.]*)?(no|nr)\.?)|X(\.1)?|\.\.\.1"
)


def build_design(
    formula: str,
    data: Any,
    family: str = "gaussian",
    *,
    weights: Any = None,
    offset: Any = None,
    event: Any = None,
) -> Design:
    """Check the data and turn them into arrays.

    `weights` (precision weights of a linear model) and `offset` are each a column's name or an
    array. `event` is the label of a binary response whose probability is modelled.
    """
    return build_designs([formula], data, family, weights, offset, event)[0]


def build_designs(
    formulas: Sequence[str], data: Any, family: str, weights: Any, offset: Any, event: Any
) -> list[Design]:
    """A design for each formula, all on the rows that are complete for every one."""
    check_choice("family", family, get_args(Family))
    parsed = [Formula.parse(text) for text in formulas]
    if weights is not None and family != "gaussian":
        advice = "cbind(successes, failures)" if family == "binomial" else "offset(log(exposure))"
        raise OptionError(f"weights apply only to linear models. In a {family} one, use {advice}.")
    if family == "binomial" and (offset is not None or any(each.offsets for each in parsed)):
        raise FormulaError("An offset is not supported in a binomial model.")
    table = Table(data)
    if not len(table):
        raise DataError("The data have no rows.")
    given = {"weights": weights, "offset": offset}
    named = {key: Expression.of_column(v) for key, v in given.items() if isinstance(v, str)}
    arrays = {
        key: values_by_row(key, value, table.index)
        for key, value in given.items()
        if value is not None and key not in named
    }
    request = _Request(cast(Family, family), event, named, arrays)
    terms = [_terms(formula, table, request) for formula in parsed]
    used = [*named.values()]
    for formula, products in zip(parsed, terms, strict=True):
        used += [*formula.response, *(each for term in products for each in term), *formula.offsets]
    notes: list[str] = []
    rows = _complete_rows(table, variables_of(used), arrays, notes)
    check_columns(used, rows, notes)
    if len(parsed[0].response) == 2:
        rows = _rows_with_trials(parsed[0], request, rows, notes)
    elif family == "poisson":
        rows = _rows_with_exposure(parsed[0], request, rows, notes)
    if len(rows) < (least := 3 if family == "gaussian" else 2):
        raise DataError(
            " ".join([f"Too few rows: {len(rows)} can be used, and {least} are needed.", *notes])
        )
    return [
        _design(formula, products, request, rows, list(notes))
        for formula, products in zip(parsed, terms, strict=True)
    ]


def describe_blocks(blocks: Sequence[Block]) -> tuple[tuple[Term, ...], tuple[str, ...]]:
    """The terms, and the names of their columns."""
    terms = []
    columns: list[str] = []
    for block in blocks:
        factors = frozenset([factor.expression.name for factor in block.factors])
        terms.append(
            Term(block.name, range(len(columns), len(columns) + len(block.columns)), factors)
        )
        columns += block.column_names
    for names in ([term.name for term in terms], columns):
        if len(set(names)) < len(names):
            raise FormulaError(
                f"Two terms or columns would be called {Counter(names).most_common(1)[0][0]!r}. "
                "Rename the data column whose name reads like a term."
            )
    return tuple(terms), tuple(columns)


@dataclass(frozen=True)
class _Request:
    """What a call gives beside the formula; "weights" and "offset" are named or are arrays."""

    family: Family
    event: Any
    named: dict[str, Expression]
    arrays: dict[str, Floats]


def _terms(formula: Formula, table: Table, request: _Request) -> list[Product]:
    others = variables_of([*formula.response, *formula.offsets, *request.named.values()])
    table.require([*formula.columns, *others])
    terms = formula.terms([name for name in table.names if name not in others])
    used = [each for term in terms for each in term]
    for expression in used:
        if expression.name.startswith("Unnamed: ") and expression.name not in formula.columns:
            raise DataError(
                f"'.' includes {expression.name!r}, a column that had no name in its file. Name "
                f"it, or write '- {expression.text}' after '.' to leave it out."
            )
    # A change score may be adjusted for its baseline, so only the whole response is refused.
    response = set(formula.response[0].variables)
    for expression in (*used, *_offsets(formula, request)):
        if response.issubset(expression.variables):
            raise FormulaError(
                f"The response {formula.response_name!r} is also among the predictors, in "
                f"{expression.name!r}."
            )
    return terms


def _complete_rows(
    table: Table, names: list[str], arrays: dict[str, Floats], notes: list[str]
) -> Rows:
    dropped = np.zeros(len(table), bool)
    counts = []
    for at, name in enumerate([*names, *arrays]):
        missing = table.missing(name) if at < len(names) else np.isnan(arrays[name])
        if count := np.count_nonzero(missing):
            if count == len(table):
                raise DataError(f"{name!r} is wholly missing. Leave it out of the formula.")
            dropped |= missing
            counts.append((count, name))
    if counts:
        counts.sort(key=lambda pair: (-pair[0], pair[1]))
        notes.append(
            f"Dropped {np.count_nonzero(dropped):,} of {len(table):,} rows with a missing value "
            f"in {listing([f'{name} ({count:,})' for count, name in counts])}."
        )
    marks = [
        f"{mark!r} in {name}" for _, name in counts for mark in table.facts(name).get("missing", ())
    ]
    if marks:
        notes[-1] += (
            f" Read as missing: {listing(marks)}. To keep one as a level, name it, as in "
            f"{option('not_missing', 'NA')}."
        )
    return Rows(table, np.flatnonzero(~dropped))


def _rows_with_trials(formula: Formula, request: _Request, rows: Rows, notes: list[str]) -> Rows:
    trials = fit_response(formula, request.family, request.event, rows).values(rows)[1]
    return _without(rows, np.equal(cast(Floats, trials), 0), "no trials", notes)


def _rows_with_exposure(formula: Formula, request: _Request, rows: Rows, notes: list[str]) -> Rows:
    empty = unexposed(map(Factor, _offsets(formula, request)), rows)
    if "offset" in request.arrays:
        empty |= np.isneginf(request.arrays["offset"][rows.positions])
    if not empty.any():
        return rows
    y = fit_response(formula, request.family, request.event, rows).values(rows)[0]
    if (impossible := empty & (y > 0)).any():
        raise DataError(
            f"The offset is infinite in {rows.first(impossible)}, which has events but no "
            "exposure. Correct or drop that row."
        )
    return _without(rows, empty, "no exposure and no events", notes)


def _without(rows: Rows, empty: Bools, reason: str, notes: list[str]) -> Rows:
    if count := int(empty.sum()):
        notes.append(f"Dropped {count:,} row{'s' * (count > 1)} with {reason}.")
    return Rows(rows.table, rows.positions[~empty])


def _offsets(formula: Formula, request: _Request) -> list[Expression]:
    return [*formula.offsets, *filter(None, [request.named.get("offset")])]


def _design(
    formula: Formula, products: list[Product], request: _Request, rows: Rows, notes: list[str]
) -> Design:
    named, arrays = request.named, request.arrays
    response = fit_response(formula, request.family, request.event, rows)
    y, trials = response.values(rows)
    if levels := response.parts[0].levels:
        notes.append(event_note(formula.response[0], levels, request.event, rows))

    expressions = _offsets(formula, request)
    if len(set(expressions)) < len(expressions):
        raise FormulaError("The same offset is given twice. Give it once.")
    offsets = tuple(fit_numbers(expression, rows) for expression in expressions)
    offset = arrays["offset"][rows.positions] if "offset" in arrays else np.zeros(len(rows))
    Expression.of_column("offset").check_finite(rows, offset)
    for factor in offsets:
        offset += factor.values(rows)

    precision = fit_numbers(named["weights"], rows) if "weights" in named else None
    if request.family == "poisson":
        weights, offset = exposure(offset, rows), np.zeros(len(rows))
    elif precision or "weights" in arrays:
        weights = (
            np.array(precision.values(rows)) if precision else arrays["weights"][rows.positions]
        )
        check_weights(
            f"The weights {named['weights'].name!r}" if precision else "weights", weights, rows
        )
    else:
        weights = np.ones(len(rows)) if trials is None else trials
    check_variation(response, y, weights, offset)

    # A row of counts stands for many observations, so a named factor may have a level for each.
    counts = request.family == "poisson" or trials is not None
    blocks = tuple(fit_blocks(products, rows, notes, set(formula.tokens) if counts else ()))
    terms, columns = describe_blocks(blocks)
    if len(rows) * len(columns) > MOST_VALUES:
        raise TooLargeError(
            f"The design has {len(rows):,} rows and {len(columns):,} columns; the limit is "
            f"{MOST_VALUES:,} values."
        )
    x = fill_blocks(blocks, rows)
    _refuse_constants(x, terms, columns)
    _refuse_row_numbers(x, columns, formula, rows.table)
    encoder = Encoder(
        formula.text, response, blocks, offsets, precision, "weights" in arrays, "offset" in arrays
    )
    index = rows.table.index[rows.positions] if len(rows) < len(rows.table) else rows.table.index
    described = terms, columns, encoder, tuple(notes)
    return Design(request.family, x, y, weights, offset, rows.positions, index, *described)


def _refuse_constants(x: Floats, terms: Sequence[Term], columns: Sequence[str]) -> None:
    rounding = 4 * np.finfo(float).eps * np.abs(x[0])
    alike = np.flatnonzero(np.abs(x[0] - x[-1]) <= rounding).tolist()
    if constant := [at for at in alike if np.ptp(x[:, at]) <= rounding[at]]:
        found, at, others = set(constant), constant[0], [columns[other] for other in constant[1:]]
        names = [term.name for term in terms if not found.isdisjoint(term.columns)]
        also = f", and so {'is' if len(others) == 1 else 'are'} {listing(others)}" if others else ""
        raise DataError(
            f"{columns[at]!r} is constant: it is {x[0, at]:g} in every row used{also}. Leave "
            f"{listing(names, most=100)} out of the formula."
        )


def _refuse_row_numbers(x: Floats, columns: Sequence[str], formula: Formula, table: Table) -> None:
    for at, name in enumerate(columns if "." in formula.tokens else ()):
        if _ROW_LABEL.fullmatch(name):
            values = x[:10_000, at]
            found = (values == np.round(values)).all() and len(np.unique(values)) == len(values)
        elif _ROW_COUNTER.fullmatch(name) and len(columns) > 1 and name in table:
            values = np.sort(table.numbers(name))
            found = values[0] in (0, 1) and (np.diff(values) == 1).all()
        else:
            continue
        if found and name not in formula.columns:
            raise DataError(
                f"{name!r} looks like an identifier, with another whole number in each row. "
                f"After '.', write '- {Expression.of_column(name).text}' to leave it out, or "
                f"'+ {Expression.of_column(name).text}' to use it as a number."
            )
