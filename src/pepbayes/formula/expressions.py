"""Expressions such as `log(x + 1)`: parsed against an allowlist, then interpreted, never run."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any, TypeAlias

import numpy as np

from pepbayes.core.arrays import Floats
from pepbayes.errors import DataError, FormulaError, suggestion
from pepbayes.formula.cut import cut, quantile
from pepbayes.formula.levels import code_levels, find_levels, mostly_rare
from pepbayes.formula.syntax import too_deep
from pepbayes.formula.transforms import ELEMENTWISE, LEARNT_NUMBERS, OutsideRange, State
from pepbayes.formula.trees import called, constant, expression_tree, is_name, quote, unquote
from pepbayes.io.table import (
    Column,
    Labels,
    Level,
    Rows,
    as_labels,
    match_levels,
    number_in,
    relabel,
)

_OPERATORS: dict[type, Callable[..., Any]] = {
    **{ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide},
    **{ast.Pow: np.power, ast.Mod: np.mod, ast.FloorDiv: np.floor_divide},
    **{ast.USub: np.negative, ast.UAdd: np.positive},
    **{ast.Not: np.logical_not, ast.And: np.logical_and, ast.Or: np.logical_or},
    **{ast.Eq: np.equal, ast.NotEq: np.not_equal, ast.In: np.isin},
    **{ast.Lt: np.less, ast.LtE: np.less_equal, ast.Gt: np.greater, ast.GtE: np.greater_equal},
}
STATEFUL: dict[str, Callable[..., Any]] = dict(LEARNT_NUMBERS, cut=cut, quantile=quantile)
FACTOR_CALLS = ("C", "factor", "as.factor")
_FUNCTIONS = (*ELEMENTWISE, *STATEFUL, "I", "lower")
_ADVICE = {
    "lag": " Rows have no order here: add the lagged values to the data as a column.",
    "ns": " For a natural spline, write cr(x, df=4).",
    "s": " For a spline, write bs(x, df=4) or cr(x, df=4).",
    "seq": " List the values, as in c(0, 10, 20).",
    "Q": " Put a name with spaces between backticks.",
    "relevel": " For another baseline, write C(x, base='level').",
    "offset": " An offset is a term of its own: y ~ x + offset(z).",
    "cbind": " It can only be the whole response: cbind(successes, failures) ~ x.",
    **dict.fromkeys(FACTOR_CALLS, " It can only be outermost, as in C(x)."),
}


@dataclass(frozen=True)
class Expression:
    """A column or a calculation on columns. Two spellings of one calculation are equal."""

    key: str
    text: str = field(compare=False)  # as written, and as saved
    variables: tuple[str, ...] = field(compare=False)
    tree: ast.expr | None = field(compare=False, default=None)  # None for a bare column

    @property
    def name(self) -> str:
        return self.variables[0] if self.tree is None else self.text

    @staticmethod
    def of_column(name: str) -> Expression:
        text = quote(name)
        return Expression(text, text, (name,))

    @staticmethod
    def parse(text: str) -> Expression:
        """Refuses all but columns, constants, arithmetic, comparisons and the listed functions."""
        text = text.strip()
        if is_name(text):
            return Expression.of_column(text)
        try:
            tree = expression_tree(text)
            if isinstance(tree, ast.Name):
                return Expression.of_column(unquote(tree.id))
            variables = tuple(dict.fromkeys(_check(_subject(tree), text)))
            key = ast.unparse(tree)
        except RecursionError:
            raise too_deep(text) from None
        if not variables:
            raise FormulaError(f"{text!r} uses no column of the data.")
        return Expression(key, text, variables, tree)

    @property
    def factor_call(self) -> ast.Call | None:
        """The call C(...), if that is what this is."""
        tree = self.tree
        return tree if isinstance(tree, ast.Call) and _subject(tree) is not tree else None

    @property
    def stateful_nodes(self) -> list[ast.expr]:
        """The calls and comparisons that learn from the data, in the order of their states."""
        return [] if self.tree is None else list(_stateful_nodes(_subject(self.tree)))

    @property
    def state_count(self) -> int:
        return len(self.stateful_nodes)

    def evaluate(self, rows: Rows, states: list[State]) -> Column:
        """Labels, or finite numbers (n,) or (n, k). An empty `states` is filled from these rows."""
        value = self.unchecked(rows, states)
        if not isinstance(value, Labels):
            self.check_finite(rows, value)
        return value

    def unchecked(self, rows: Rows, states: list[State]) -> Column:
        """As `evaluate`, but the numbers may be infinite or undefined."""
        if self.tree is None:
            return rows.column(self.variables[0])
        return self._calculate(_subject(self.tree), rows, states)

    def check_finite(self, rows: Rows, values: Any) -> None:
        if (finite := np.isfinite(values)).all():
            return
        bad = ~finite.reshape(len(rows), -1).all(axis=1)
        kind = "undefined" if np.isnan(values[np.argmax(bad)]).any() else "infinite"
        remedy = "Correct or empty that cell" if self.tree is None else "Change it or drop the row"
        raise DataError(f"{self.name!r} is {kind} in {rows.first(bad)}. {remedy}.")

    def _calculate(self, tree: ast.expr, rows: Rows, states: list[State]) -> Column:
        failure = DataError if states else FormulaError  # it has worked on other rows
        try:
            with np.errstate(all="ignore"):
                value = _Interpreter(rows, states).value(tree)
        except _NotFinite as error:
            value = error.values
        except OutsideRange as error:
            where = rows.first(error.where)
            raise DataError(f"{self.name!r} has no value in {where}: {error}.") from None
        except RecursionError:
            raise too_deep(self.text) from None
        except (DataError, FormulaError):
            raise
        except (ValueError, TypeError, LookupError, ArithmeticError, AttributeError) as error:
            reason = str(error).split("() ", 1)[-1].rstrip(".")
            raise failure(f"Cannot calculate {self.name!r}: {reason}.") from None
        if isinstance(value, Labels):
            return value
        if np.shape(value)[:1] != (len(rows),):
            raise FormulaError(f"{self.name!r} does not give a value for each row.")
        if value.dtype == bool and value.ndim == 1:
            return Labels(value.astype(np.int8), [False, True]).used()
        return np.asarray(value, float)


Product: TypeAlias = tuple[Expression, ...]  # the factors of a term, as written


def term_name(product: Product) -> str:
    return ":".join(expression.name for expression in product)


def _name(node: ast.expr) -> str:
    return unquote(ast.unparse(node))


def _subject(tree: ast.expr) -> ast.expr:
    """What C(...) turns into a factor; its other arguments are only ever read as constants."""
    if isinstance(tree, ast.Call) and called(tree) in FACTOR_CALLS and tree.args:
        return tree.args[0]
    return tree


def _check(node: ast.expr, text: str) -> Iterator[str]:
    """Yield the columns that a tree uses, and refuse a function that is not on the allowlist."""
    match node:
        case ast.Name():
            yield unquote(node.id)
        case ast.Call() if (name := called(node)) not in (*_FUNCTIONS, "c"):
            advice = _ADVICE.get(name) or suggestion(name, _FUNCTIONS)
            raise FormulaError(f"{name}() is not supported in {text!r}.{advice}")
    for part in _parts(node):
        yield from _check(part, text)


def _parts(node: ast.expr) -> list[ast.expr]:
    """The operands or arguments, in order of evaluation."""
    if isinstance(node, ast.Call):
        return [*node.args, *(option.value for option in node.keywords)]
    return [part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)]


def _stateful_nodes(node: ast.expr) -> Iterator[ast.expr]:
    for part in _parts(node):
        yield from _stateful_nodes(part)
    if _is_match(node) or (isinstance(node, ast.Call) and called(node) in STATEFUL):
        yield node


def _is_match(node: ast.expr) -> bool:
    """Whether this is ==, != or %in%, which compare levels as well as numbers."""
    return isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Eq | ast.NotEq | ast.In)


def _whole_as(kind: type, value: Any) -> Any:
    """A single whole number in the given type, however it was written or calculated."""
    number = isinstance(value, int | float) and not isinstance(value, bool)
    return kind(value) if number and value % 1 == 0 else value


class _NotFinite(Exception):
    """Values to report with their own rows, before a centre or a knot spreads them to the rest."""

    def __init__(self, values: Floats) -> None:
        self.values = values


class _Interpreter:
    """Calculates a checked tree. Whatever learns from the data takes its state in order."""

    def __init__(self, rows: Rows, states: list[State]) -> None:
        self.rows, self.states, self.fitting, self.taken = rows, states, not states, 0

    def next_state(self) -> State:
        if self.fitting:
            self.states.append({})
        self.taken += 1
        return self.states[self.taken - 1]

    def value(self, node: ast.expr) -> Any:
        match node:
            case ast.Name():
                return self.rows.column(unquote(node.id))
            case ast.BinOp():
                return self.apply(node.op, node.left, node.right)
            case ast.UnaryOp():
                return self.apply(node.op, node.operand)
            case ast.BoolOp():
                return reduce(partial(self.operate, node.op), map(self.numbers, node.values))
            case ast.Compare(left, [operator], [right]):
                return (self.compare if _is_match(node) else self.apply)(operator, left, right)
            case ast.Call() if called(node) != "c":
                return self.call(called(node), node)
        return constant(node)

    def numbers(self, node: ast.expr) -> Any:
        return self.as_numbers(node, self.value(node))

    def as_numbers(self, node: ast.expr, value: Any) -> Any:
        if isinstance(value, Labels):
            value = self.rows.numbers(_name(node), value)
        return value.astype(float, copy=False) if isinstance(value, np.ndarray) else value

    def apply(self, operator: ast.AST, *operands: ast.expr) -> Any:
        return self.operate(operator, *map(self.numbers, operands))

    def operate(self, operator: ast.AST, *operands: Any) -> Any:
        if any(isinstance(value, list | tuple) for value in operands):
            raise ValueError("a list can only follow 'in' or be a function's option")
        values = [np.asarray(value, float) for value in operands]
        if len({value.ndim for value in values} - {0}) > 1:
            raise ValueError("to multiply a basis by a column, write an interaction with ':'")
        result = _OPERATORS[type(operator)](*values)
        if result.dtype == bool and np.any(undefined := sum(map(np.isnan, values))):
            return np.where(undefined, np.nan, result)  # a comparison must not hide these
        return result

    def compare(self, operator: ast.cmpop, left: ast.expr, right: ast.expr) -> Any:
        """==, != or %in%. Its state holds the levels compared, or none for numbers."""
        values, other = self.value(left), self.value(right)
        membership = isinstance(operator, ast.In)
        if np.isscalar(values) and not membership:
            left, right, values, other = right, left, other, values
        items = other if membership and isinstance(other, list | tuple) else [other]
        wanted = [each.item() if isinstance(each, np.generic) else each for each in items]
        text = any(isinstance(each, str) for each in wanted)
        state = self.next_state()
        if self.fitting:
            state["levels"] = self.levels_compared(left, values, wanted)
        if levels := state["levels"]:
            codes = code_levels(_name(left), as_labels(values), levels, self.rows)
            found = np.isin(codes, find_levels(_name(left), wanted, levels))
        elif text and isinstance(values, Labels):
            found = (match_levels(values.levels, wanted) >= 0)[values.codes]
        elif text or membership:
            found = np.isin(self.as_numbers(left, values), np.array(wanted, float))
        else:
            return self.operate(
                operator, self.as_numbers(left, values), self.as_numbers(right, other)
            )
        return ~found if isinstance(operator, ast.NotEq) else found

    def levels_compared(self, node: ast.expr, values: Any, wanted: list[Any]) -> list[Level]:
        """The levels of a column compared with constants; none for numbers or identifiers."""
        words = [each for each in wanted if isinstance(each, str)]
        if not isinstance(values, Labels):
            if word := next((repr(each) for each in words if number_in(each.strip()) is None), ""):
                raise ValueError(f"{_name(node)!r} holds numbers, so it has no level {word}")
            return []
        if not words:
            self.as_numbers(node, values)  # a stray word among numbers is not a level
        if not all(map(np.isscalar, wanted)):
            return []
        find_levels(_name(node), wanted, values.levels)
        return [] if mostly_rare(values) else list(values.levels)

    def call(self, name: str, node: ast.Call) -> Any:
        if name in ("I", "lower"):
            if len(node.args) != 1 or node.keywords:
                raise ValueError(f"{name} takes one argument")
            value = self.value(node.args[0])
            if name == "I" or not isinstance(value, Labels):
                return value
            lowered = [level.lower() if isinstance(level, str) else level for level in value.levels]
            return relabel(value.codes, lowered, value.declared)
        # NumPy's integer arithmetic truncates, while a degree or a df must be an integer.
        whole = float if name in ELEMENTWISE else int
        values = [_whole_as(whole, self.numbers(argument)) for argument in node.args]
        options = {
            str(option.arg): _whole_as(whole, self.numbers(option.value))
            for option in node.keywords
        }
        if name in ELEMENTWISE:
            return ELEMENTWISE[name](*values, **options)
        if not values or np.shape(values[0]) != (len(self.rows),):
            raise ValueError(f"{name} takes one column, then its options")
        if not np.isfinite(values[0]).all():
            raise _NotFinite(values[0])
        return STATEFUL[name](self.next_state(), *values, **options)
