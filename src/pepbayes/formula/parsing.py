"""A formula's text, split into a response, terms and offsets."""

from __future__ import annotations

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
    response: tuple[Expression, ...]  # one, or the successes and failures of cbind
    offsets: tuple[Expression, ...]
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
        name = response[0].name if len(response) == 1 else _source(left, text)
        leaves = list(_leaves(right))
        operands = {leaf.start: _operand(leaf, text) for leaf in leaves}
        offsets = [_offset(leaf, text) for leaf in leaves if _calls("offset", leaf)]
        return Formula(text, name, response, tuple(offsets), right, operands, group)

    @property
    def tokens(self) -> tuple[Operand, ...]:
        """The operands of the right-hand side, in order; an offset stands as "offset"."""
        return tuple(self.operands.values())

    @property
    def columns(self) -> list[str]:
        """The columns that the formula names, in order."""
        named = (token for token in self.tokens if isinstance(token, Expression))
        group = [Expression.of_column(self.group)] if self.group else []
        return variables_of([*self.response, *named, *self.offsets, *group])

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
    if not _calls("cbind", node):
        return (Expression.parse(source),)
    if len(node.parts) != 2:
        raise FormulaError(f"cbind takes the successes and the failures, unlike {source!r}.")
    return tuple(Expression.parse(_source(part, text)) for part in node.parts)


def _offset(node: Node, text: str) -> Expression:
    if len(node.parts) != 1:
        raise FormulaError(f"offset takes one argument, unlike {_source(node, text)!r}.")
    return Expression.parse(_source(node.parts[0], text))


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
    if _calls("offset", node):
        return "offset"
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
