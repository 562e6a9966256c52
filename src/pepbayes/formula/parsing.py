"""A formula's text, split into a response, terms and offsets."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from pepbayes.errors import FormulaError
from pepbayes.formula import algebra, syntax
from pepbayes.formula.algebra import Operand
from pepbayes.formula.expressions import Expression, Product, term_name
from pepbayes.formula.random_intercept import ONLY_INTERCEPTS, split_random_intercept
from pepbayes.formula.syntax import Node

__all__ = ["Formula", "Product", "formula_columns", "term_name", "variables_of"]


@dataclass(frozen=True)
class Formula:
    """A parsed formula, whose `.` is not yet expanded."""

    text: str
    response_name: str
    response_form: str | None  # "cbind" or "Surv"
    response: tuple[Expression, ...]  # one; successes and failures; or stop, status and any start
    offsets: tuple[Expression, ...]
    strata: tuple[Expression, ...]
    tree: Node = field(compare=False, repr=False)  # the right-hand side
    operands: dict[int, Operand] = field(compare=False, repr=False)  # by position in the text
    group: str | None = None  # the column in a random intercept, (1 | group)

    @staticmethod
    def parse(text: str) -> Formula:
        if not isinstance(text, str):
            raise FormulaError(
                f"The formula must be text such as 'y ~ .', not {type(text).__name__}."
            )
        fixed, group = split_random_intercept(text)
        left, right = _sides(fixed)
        response = _response(left, text)
        form = left.symbol if len(response) > 1 else None
        name = _source(left, text) if form else response[0].name
        leaves = list(_leaves(right))
        removed = _intercept_removals(right)
        operands = {leaf.start: removed.get(leaf.start) or _operand(leaf, text) for leaf in leaves}
        if removed and group:
            raise FormulaError(f"(1 | {group}) is not supported in a model without an intercept.")
        if removed and "1" in operands.values():
            raise FormulaError(f"{text!r} both has an intercept and removes it.")
        offsets = [_offset(leaf, text) for leaf in leaves if _calls("offset", leaf)]
        parts = (part for leaf in leaves if _calls("strata", leaf) for part in leaf.parts)
        strata = dict.fromkeys(Expression.parse(_source(part, text)) for part in parts)
        beside = tuple(offsets), tuple(strata)
        return Formula(text, name, form, response, *beside, right, operands, group)

    @property
    def tokens(self) -> tuple[Operand, ...]:
        """The operands of the right-hand side, in order; "offset" and "strata" stand for those."""
        return tuple(self.operands.values())

    @property
    def has_intercept(self) -> bool:
        return not {"0", "-1"}.intersection(self.tokens)

    @property
    def columns(self) -> list[str]:
        """The columns that the formula names, in order."""
        named = (token for token in self.tokens if isinstance(token, Expression))
        group = [Expression.of_column(self.group)] if self.group else []
        return variables_of([*self.response, *named, *self.offsets, *self.strata, *group])

    def terms(self, dot: Sequence[str]) -> list[Product]:
        """The terms, lower orders first, with `.` standing for the columns `dot`."""
        try:
            return algebra.expand(self.tree, self.operands, dot)
        except RecursionError:
            raise syntax.too_deep(self.text) from None


def formula_columns(formula: str) -> list[str]:
    """The names of the data columns that a formula mentions; `.` mentions none."""
    return Formula.parse(formula).columns


def variables_of(expressions: Iterable[Expression]) -> list[str]:
    return list(dict.fromkeys(name for each in expressions for name in each.variables))


def _source(node: Node, text: str) -> str:
    return text[node.start : node.end]


def _calls(function: str, node: Node) -> bool:
    return (node.kind, node.symbol) == ("call", function)


def _sides(text: str) -> tuple[Node, ...]:
    symbols = [token.symbol for token in syntax.tokenize(text)]
    if symbols.count("~") == 1 and "~" in symbols[1:-1]:
        tree = syntax.parse(text, calculation=False)
        if tree.symbol == "~":
            return tree.parts
    raise FormulaError(f"A formula reads 'response ~ terms', as in 'y ~ .', not {text!r}.")


def _response(node: Node, text: str) -> tuple[Expression, ...]:
    source = _source(node, text)
    if node.kind not in ("name", "call"):
        raise FormulaError(
            f"The response {source!r} must be one column or call. Put a calculation inside I(), "
            "and a name with spaces or signs between backticks."
        )
    if _calls("Surv", node):
        return _times(node, text)
    if not _calls("cbind", node):
        return (Expression.parse(source),)
    if len(node.parts) != 2:
        raise FormulaError(f"cbind takes the successes and the failures, unlike {source!r}.")
    return tuple(Expression.parse(_source(part, text)) for part in node.parts)


def _times(node: Node, text: str) -> tuple[Expression, ...]:
    """The arguments of Surv, named as in R or not, in the order of `Formula.response`."""
    named, unnamed = {}, []
    for part in node.parts:
        if found := re.fullmatch(r"(?s)(\w+)\s*=(?!=)(.*)", source := _source(part, text)):
            named[found[1]] = found[2].strip()
        else:
            unnamed.append(source)
    names = ["time", "time2", "event"] if len(node.parts) > 2 else ["time", "event"]
    named |= zip([name for name in names if name not in named], unnamed, strict=False)
    if sorted(named) != sorted(names) or len(named) != len(node.parts):
        raise FormulaError(
            "Write Surv(time, status), or Surv(start, stop, status) for delayed entry, unlike "
            f"{_source(node, text)!r}. Only censoring on the right is supported."
        )
    *start, stop, status = (Expression.parse(named[name]) for name in names)
    return stop, status, *start


def _offset(node: Node, text: str) -> Expression:
    if len(node.parts) != 1:
        raise FormulaError(f"offset takes one argument, unlike {_source(node, text)!r}.")
    return Expression.parse(_source(node.parts[0], text))


def _intercept_removals(tree: Node) -> dict[int, Operand]:
    """Each '0' and '- 1' of the outermost sum, by position."""
    parts = []
    while tree.kind == "infix" and tree.symbol in ("+", "-"):
        parts.append((tree.symbol, tree.parts[1]))
        tree = tree.parts[0]
    parts.append((tree.symbol, tree.parts[0]) if tree.kind == "prefix" else ("+", tree))
    removals = {("+", "0"): "0", ("-", "1"): "-1"}
    numbers = (((sign, part.symbol), part.start) for sign, part in parts if part.kind == "number")
    return {start: removals[key] for key, start in numbers if key in removals}


def _leaves(tree: Node) -> Iterator[Node]:
    """The operands from left to right; an operator that has no meaning for terms is refused."""
    pending = [tree]
    while pending:
        node = pending.pop()
        if node.kind not in ("infix", "prefix", "brackets"):
            yield node
        elif node.symbol == "|":
            raise FormulaError(ONLY_INTERCEPTS)
        elif node.symbol not in ("(", *algebra.OPERATORS):
            raise _unsupported(node.symbol)
        elif node.symbol in algebra.POWERS:
            algebra.power(node.symbol, node.parts[1])
            pending.append(node.parts[0])
        else:
            pending += reversed(node.parts)


def _operand(node: Node, text: str) -> Operand:
    source = _source(node, text)
    if _calls("offset", node) or (_calls("strata", node) and node.parts):
        return node.symbol
    if node.kind in ("name", "call"):
        return Expression.parse(source)
    if source in (".", "1"):
        return source
    if source == "0":
        raise FormulaError(algebra.NO_INTERCEPT)
    if node.kind == "list" and not node.parts:
        raise FormulaError("The formula has empty brackets.")
    raise _unsupported(source)


def _unsupported(source: str) -> FormulaError:
    return FormulaError(
        f"{source!r} is not supported in a formula. Put a calculation inside I(), and a name "
        "with spaces, signs or a leading digit between backticks."
    )
