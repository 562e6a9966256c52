"""From a formula and a table to a checked design."""

from __future__ import annotations

import copy
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pepbayes import families
from pepbayes.core.arrays import Bools, Floats, Ints
from pepbayes.core.checks import picked
from pepbayes.core.text import Remark
from pepbayes.design import incomplete
from pepbayes.design.design import Design
from pepbayes.design.encoder import Encoder
from pepbayes.design.matrix import MANY_COLUMNS, Named, plain_numbers, response_table, with_matrix
from pepbayes.design.response import ResponseEncoder, complete_rows, fit_strata
from pepbayes.design.structure import RowStructure, obstacle_to_imputation
from pepbayes.design.used_rows import Request, each_case, informative_rows, offsets_of, weighed_rows
from pepbayes.errors import DataError, FormulaError, OptionError, listing, suggestion
from pepbayes.families.base import fit_numbers
from pepbayes.families.events import event_note
from pepbayes.formula.algebra import NO_INTERCEPT
from pepbayes.formula.blocks import Block, fill_blocks, fit_blocks
from pepbayes.formula.centring import centred
from pepbayes.formula.expressions import Expression
from pepbayes.formula.factors import check_columns
from pepbayes.formula.limits import check_design_size
from pepbayes.formula.parsing import Formula, Product, variables_of
from pepbayes.io.missing_codes import may_hold_codes
from pepbayes.io.settings import option
from pepbayes.io.table import Rows, Table, values_by_row
from pepbayes.options import Model, Space
from pepbayes.space.terms import Term, find_terms

_BY_ROW = ("weights", "offset", "frequencies", "absorb", "cluster")
_MOST_CODES_NOTED = 5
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


def build_design(formula: str, data: Any, family: str = Model.family, **options: Any) -> Design:
    """Check the data and turn them into arrays, under the options of `Model` and `Space`."""
    return build_designs(
        [formula], data, picked(Model, options | {"family": family}), picked(Space, options)
    )[0]


def build_designs(
    formulas: Sequence[str], data: Any, model: Model, space: Space, need_intercept: bool = True
) -> list[Design]:
    """A design for each formula, all on the rows that are complete for every one."""
    weights, offset = model.weights, model.offset
    family = families.resolve(model.family, model.link)
    parsed = [Formula.parse(text) for text in formulas]
    if need_intercept and not all(formula.has_intercept for formula in parsed):
        raise FormulaError(NO_INTERCEPT)
    if weights is not None and (advice := family.instead_of_weights):
        raise OptionError(
            f"weights apply only to linear models. In a {family.name} one, use {advice}."
        )
    if not family.has_strata and any(formula.strata for formula in parsed):
        raise FormulaError(
            "strata() is for the families 'cox' and 'conditional-logistic'. In a "
            f"{family.name} model, write the factor as a term and keep it."
        )
    structure, table = RowStructure.of(model, parsed, family), Table(data)
    if not len(table):
        raise DataError("The data have no rows.")
    notes: list[str] = []
    frequencies = _frequencies(model, table, parsed, notes)
    given = {"weights": weights, "offset": offset, "frequencies": frequencies}
    named = {key: Expression.of_column(v) for key, v in given.items() if isinstance(v, str)}
    arrays = {
        key: values_by_row(key, value, table.index)
        for key, value in given.items()
        if value is not None and key not in named
    }
    request = Request(family, model.event, space, named, arrays, structure)
    terms = [_terms(formula, table, request) for formula in parsed]
    if matrix := None if structure.names else _plain_terms(data, terms):
        terms, request = [[]], replace(request, space=replace(space, keep=None))
    used = [*named.values()]
    for formula, products in zip(parsed, terms, strict=True):
        used += [*formula.response, *(each for term in products for each in term), *formula.offsets]
    strata = [each for formula in parsed for each in formula.strata]
    required = [*named.values(), *strata, *structure.columns]  # of a row that is imputed
    required += [each for formula in parsed for each in (*formula.response, *formula.offsets)]
    needed = variables_of(required if structure.impute else [*used, *required])
    rows = _complete_rows(table, needed, arrays, notes)
    may_impute = not (structure.names or obstacle_to_imputation(model, parsed[0], family))
    if may_impute and len(rows) < len(table):
        notes[-1] += incomplete.advice(table, variables_of(required), needed, len(rows))
    missing: dict[str, Bools] = {}
    if structure.impute:
        rows, missing = incomplete.with_stand_ins(rows, variables_of(used), notes)
    candidates = rows.positions
    check_columns(used, rows, notes)
    rows = informative_rows(parsed[0], request, weighed_rows(request, rows, notes), notes)
    rows = each_case(request, rows, notes)
    if len(rows) < (least := family.least_rows):
        raise DataError(
            " ".join([f"Too few rows: {len(rows)} can be used, and {least} are needed.", *notes])
        )
    structure, groups, clusters = replace(structure, impute=bool(missing)).fitted(rows)
    request = replace(request, structure=structure, groups=groups)
    if matrix:
        _check_codes(matrix, rows, notes)
        design = with_matrix(_design(parsed[0], [], request, rows, notes), matrix)
        _refuse_row_numbers(design.x, design.columns, parsed[0], table)
        return [design]
    designs = (
        _design(formula, products, request, rows, list(notes))
        for formula, products in zip(parsed, terms, strict=True)
    )
    missing = {name: gap[candidates.searchsorted(rows.positions)] for name, gap in missing.items()}
    return [replace(design, clusters=clusters, missing=missing) for design in designs]


def matrix_design(
    X: Any,
    y: Any,
    family: str = Model.family,
    names: Sequence[str] | None = None,
    strata: Any = None,
    exposure: str | None = None,
    **options: Any,
) -> Design:
    """With a term for each column of X that no option names. See `select_matrix`."""
    given, model = Named.of(X, names), picked(Model, options | {"family": family})
    left, right, columns = response_table(y, strata, families.resolve(family, model.link), given)
    if model.missing == "impute":
        raise OptionError("A matrix must be complete. To impute, use select with a formula.")
    if exposure is not None:
        if not families.resolve(family).has_exposure:
            raise OptionError(f"exposure is for counts, not for the family {family!r}.")
        right += f" + offset(log({Expression.of_column(exposure).text}))"
    apart = [each for each in (exposure, *map(options.get, _BY_ROW)) if isinstance(each, str)]
    x, table = given.split(apart)
    for name in set(apart).difference(table.columns):
        raise OptionError(f"X has no column {name!r}.{suggestion(name, given.names)}")
    design = build_designs([f"{left} ~ 1{right}"], table.assign(**columns), model, Space())[0]
    notes, encoder = list(design.notes), replace(design.encoder, formula=f"{left} ~ .{right}")
    if len(suspects := _suspects(x)):
        frame = pd.DataFrame(x.values[:, suspects], columns=[x.names[j] for j in suspects])
        _check_codes(Named.of(frame), Rows(Table(frame), design.rows), notes)
    return with_matrix(replace(design, notes=tuple(notes), encoder=encoder), x, given.names)


def _plain_terms(data: Any, terms: list[list[Product]]) -> Named | None:
    """The one formula's terms as a matrix, if they are many and each is a column of numbers."""
    bare = len(terms) == 1 and all(len(term) == 1 and term[0].tree is None for term in terms[0])
    return plain_numbers(data, [term[0].name for term in terms[0]]) if bare else None


def _suspects(x: Named) -> Ints:
    dense = isinstance(x.values, np.ndarray) and x.values.size
    return may_hold_codes(x.values)[:MANY_COLUMNS] if dense else np.empty(0, int)


def _check_codes(x: Named, rows: Rows, notes: list[str]) -> None:
    found: list[str] = []
    check_columns([Expression.of_column(x.names[j]) for j in _suspects(x)], rows, found)
    notes += found[:_MOST_CODES_NOTED]
    notes += ["More columns have such values."] * (len(found) > _MOST_CODES_NOTED)


def _frequencies(model: Model, table: Table, formulas: Sequence[Formula], notes: list[str]) -> Any:
    """Those given, or else the file's case weights, unless the call has another use for them."""
    named = [name for formula in formulas for name in formula.columns]
    named += [name for name in (model.weights, model.offset) if isinstance(name, str)]
    if model.frequencies is not None or table.case_weights in (None, *named):
        return model.frequencies
    notes.append(
        Remark(f"The file weights its cases by {table.case_weights!r}, taken as frequencies.")
    )
    return table.case_weights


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


def _terms(formula: Formula, table: Table, request: Request) -> list[Product]:
    beside = *formula.response, *formula.offsets, *formula.strata, *request.named.values()
    others = variables_of([*beside, *request.structure.columns])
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
    for expression in (*used, *offsets_of(formula, request)):
        if response.issubset(expression.variables):
            raise FormulaError(
                f"The response {formula.response_name!r} is also among the predictors, in "
                f"{expression.name!r}."
            )
    return terms


def _complete_rows(
    table: Table, names: list[str], arrays: dict[str, Floats], notes: list[str]
) -> Rows:
    masks, counts = [], []
    for at, name in enumerate([*names, *arrays]):
        missing = table.missing(name) if at < len(names) else np.isnan(arrays[name])
        if count := np.count_nonzero(missing):
            if count == len(table):
                raise DataError(f"{name!r} is wholly missing. Leave it out of the formula.")
            masks.append(missing)
            counts.append((count, name))
    rows = complete_rows(table, masks)
    if counts:
        counts.sort(key=lambda pair: (-pair[0], pair[1]))
        notes.append(
            f"Dropped {len(table) - len(rows):,} of {len(table):,} rows with a missing value "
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
    return rows


def _design(
    formula: Formula, products: list[Product], request: Request, rows: Rows, notes: list[str]
) -> Design:
    family, name = request.family, formula.response_name
    parts = family.fit_response(formula, request.event, rows)
    if family.has_event and (levels := parts[0].levels):
        notes.append(Remark(event_note(parts[0].expression, levels, request.event, rows)))

    expressions = offsets_of(formula, request)
    if len(set(expressions)) < len(expressions):
        raise FormulaError("The same offset is given twice. Give it once.")
    offsets = tuple(fit_numbers(expression, rows) for expression in expressions)
    weights = fit_numbers(request.named["weights"], rows) if "weights" in request.named else None
    arrays = "weights" in request.arrays, "offset" in request.arrays
    family = family.fitted_to(parts, bool(offsets) or arrays[1])
    strata = fit_strata(formula.strata, family.most_strata, rows)
    counted = request.named.get("frequencies")
    cases = counted.name if counted else "frequencies" in request.arrays
    left = ResponseEncoder(name, family, parts, offsets, weights, *arrays, strata, cases)
    response = left.read(rows, request.arrays)
    if request.groups is not None:
        response = replace(response, stratum=request.groups.astype(float))
    family.check(response, rows)
    notes += map(Remark, family.remarks(parts, response))
    notes += filter(None, [family.advice(response, [each.name for each in expressions])])
    if reason := family.constant(response):
        raise DataError(f"The response {name!r} {reason}.")

    # A row of counts stands for many observations, so a named factor may have a level for each.
    counts = family.has_exposure or (family.has_trials and len(parts) > 1)
    blocks = tuple(fit_blocks(products, rows, notes, set(formula.tokens) if counts else ()))
    terms, columns = describe_blocks(blocks)
    check_design_size(len(rows), len(columns))
    kept = set(find_terms(terms, () if request.space.keep is None else request.space.keep))
    if any(len(block.factors) > 1 for block in blocks):
        blocks = centred(
            blocks, rows, response.trials, lambda j: request.space.heredity or j in kept
        )
    x = fill_blocks(blocks, rows)
    _refuse_constants(x, terms, columns)
    _refuse_row_numbers(x, columns, formula, rows.table)
    index = rows.table.index[rows.positions] if not rows.whole else rows.table.index
    factors = {f.expression.name: f for block in blocks for f in block.factors if f.levels}
    codes = {} if family.least_squares else {name: f.values(rows) for name, f in factors.items()}
    encoder, in_x = Encoder(formula.text, left, blocks, request.structure), set(columns)
    inputs = {name: copy.copy(rows.column(name)) for name in encoder.variables if name not in in_x}
    described = terms, columns, encoder, tuple(notes)
    return Design(family, x, response, rows.positions, index, *described, codes, inputs)


def _refuse_constants(x: Floats, terms: Sequence[Term], columns: Sequence[str]) -> None:
    rounding = 4 * np.finfo(float).eps * np.abs(x[0])
    mains = np.repeat(
        [len(term.factors) == 1 for term in terms], [len(term.columns) for term in terms]
    )
    alike = np.flatnonzero((np.abs(x[0] - x[-1]) <= rounding) & (mains > 0)).tolist()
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
