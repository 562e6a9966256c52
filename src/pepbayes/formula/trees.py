"""An expression's tree, in the node types of Python's `ast`. It is never compiled.

The tree holds only names, constants, lists, ranges (as slices), calls and the operators below.
A name's `id` is its one canonical spelling, so that `ast.unparse` identifies the calculation.
"""

from __future__ import annotations

import ast
import math
import re
import warnings
from typing import Any

from pepbayes.errors import FormulaError
from pepbayes.formula import syntax
from pepbayes.formula.syntax import Node

MOST_LISTED = 10_000  # values in a range such as 1:12, and in a list that holds ranges
_NAME = re.compile(syntax.NAME)
_CONSTANTS: dict[str, Any] = {
    **{"TRUE": True, "FALSE": False, "True": True, "False": False, "None": None},
    **{"np.pi": math.pi, "np.e": math.e},
}
RESERVED = {*_CONSTANTS, "and", "or", "not", "in"}
_PREFIX = {"-": ast.USub(), "+": ast.UAdd(), "!": ast.Not(), "not": ast.Not()}
_ARITHMETIC = {
    **{"+": ast.Add(), "-": ast.Sub(), "*": ast.Mult(), "/": ast.Div()},
    **{"^": ast.Pow(), "**": ast.Pow(), "%%": ast.Mod(), "%": ast.Mod()},
    **{"%/%": ast.FloorDiv(), "//": ast.FloorDiv()},
}
_COMPARISONS = {
    **{"==": ast.Eq(), "!=": ast.NotEq(), "%in%": ast.In(), "in": ast.In()},
    **{"<": ast.Lt(), "<=": ast.LtE(), ">": ast.Gt(), ">=": ast.GtE()},
}
_LOGICAL = {"&": ast.And(), "and": ast.And(), "|": ast.Or(), "or": ast.Or()}


def expression_tree(text: str) -> ast.expr:
    tree = syntax.parse(text, calculation=True)
    try:
        return _convert(tree)
    except ValueError as error:
        raise FormulaError(f"Cannot understand {text!r}: {error}.") from None


def is_name(text: str) -> bool:
    return bool(_NAME.fullmatch(text))


def quote(name: str) -> str:
    """A column's name as an expression spells it."""
    plain = is_name(name) and name not in RESERVED
    return name if plain else f"`{name.replace('`', '``')}`"


def unquote(text: str) -> str:
    return text[1:-1].replace("``", "`") if text.startswith("`") else text


def called(call: ast.Call) -> str:
    return ast.unparse(call.func)


def constant(node: ast.expr) -> Any:
    """The value of a literal, which may be R's c(...) or a range."""
    match node:
        case ast.Slice(lower=ast.Constant(value=int(first)), upper=ast.Constant(value=int(last))):
            step = 1 if first <= last else -1
            return _listed([], range(first, last + step, step))
        case ast.Call(keywords=[]) if called(node) == "c":
            values: list[Any] = []
            for item in map(constant, node.args):
                values += _listed(values, item) if isinstance(item, list) else [item]
            return values
    return ast.literal_eval(node)


def _listed(before: list[Any], more: range | list[Any]) -> list[Any]:
    if more[max(MOST_LISTED - len(before), 0) :]:
        raise ValueError(f"ranges can give at most {MOST_LISTED:,} values")
    return list(more)


def _convert(node: Node) -> ast.expr:
    kind, symbol = node.kind, node.symbol
    if kind == "name":
        return ast.Constant(_CONSTANTS[symbol]) if symbol in _CONSTANTS else _name(symbol)
    if kind == "number":
        digits = symbol.removesuffix("L")
        whole = digits.isdecimal() and len(digits) < 300
        return ast.Constant(int(digits) if whole else float(digits))
    if kind == "string":
        return ast.Constant(_string(symbol))
    if kind == "call":
        return _call(node)
    parts = list(map(_convert, node.parts))
    if kind == "brackets":
        return parts[0]
    if kind == "list":
        return (ast.List if symbol == "[" else ast.Tuple)(parts, ast.Load())
    if kind == "prefix":
        return ast.UnaryOp(_PREFIX[symbol], parts[0])
    if symbol in _ARITHMETIC:
        return ast.BinOp(parts[0], _ARITHMETIC[symbol], parts[1])
    if symbol in _COMPARISONS:
        return ast.Compare(parts[0], [_COMPARISONS[symbol]], parts[1:])
    if symbol in _LOGICAL:
        operator, left = _LOGICAL[symbol], parts[0]
        if isinstance(left, ast.BoolOp) and type(left.op) is type(operator):
            parts[:1] = left.values
        return ast.BoolOp(operator, parts)
    if symbol == ":":
        return ast.Slice(*map(_range_end, parts))
    raise ValueError(f"{symbol!r} is not supported in a calculation")


def _name(symbol: str) -> ast.Name:
    return ast.Name(quote(unquote(symbol)), ast.Load())


def _string(symbol: str) -> str:
    try:
        with warnings.catch_warnings(action="ignore"):  # a backslash that escapes nothing stays
            return ast.literal_eval(symbol)
    except (SyntaxError, ValueError):
        raise ValueError(f"{symbol} holds a line break or a faulty escape") from None


def _call(node: Node) -> ast.Call:
    call = ast.Call(_name(node.symbol), [], [])
    for part in node.parts:
        if part.kind != "option":
            if call.keywords:
                raise ValueError("arguments without a name must come first")
            call.args.append(_convert(part))
        elif (name := _name(part.symbol).id) in (option.arg for option in call.keywords):
            raise ValueError(f"{name} is given twice")
        else:
            call.keywords.append(ast.keyword(name, _convert(part.parts[0])))
    if node.symbol == "cut":
        for option in (*call.args[1:], *call.keywords):
            _Infinity().visit(option)
    return call


class _Infinity(ast.NodeTransformer):
    """Among breaks Inf is a number. Anywhere else it may name a column."""

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Constant(math.inf) if node.id in ("Inf", "np.inf") else node


def _range_end(node: ast.expr) -> ast.Constant:
    match node:
        case ast.Constant(value=int(value)):
            return ast.Constant(int(value))
        case ast.UnaryOp(ast.USub(), ast.Constant(value=int(value))):
            return ast.Constant(-value)
    raise ValueError("in a calculation, ':' is a range of whole numbers, as in 6:8")
