"""A formula's text, split into a response, terms and offsets."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from pepbayes.errors import FormulaError, TooLargeError, suggestion
from pepbayes.formula.expressions import NAME, QUOTED, Expression

MOST_TERMS = 1_000_000
Product: TypeAlias = tuple[Expression, ...]  # the factors of a term, as written
_Terms: TypeAlias = dict[frozenset[Expression], Product]  # an ordered set
_TOKEN = re.compile(rf"{QUOTED}|{NAME}|\d[\w.]*|\*\*|%in%|\S")
_ATOM = re.compile(rf"`.+|{NAME}", re.DOTALL)
_OPERATORS = {"+", "-", "*", "/", ":", "**", "^", "%in%", "(", ")"}
_NO_INTERCEPT = "Every model has an intercept: '- 1' and '0 +' are not supported."


@dataclass(frozen=True)
class Formula:
    """A parsed formula, whose `.` is not yet expanded."""

    text: str
    response_name: str
    response: tuple[Expression, ...]  # one, or the successes and failures of cbind
    offsets: tuple[Expression, ...]
    tokens: tuple[str | Expression, ...]  # the right-hand side; an offset stands as "offset"

    @staticmethod
    def parse(text: str) -> Formula:
        if not isinstance(text, str):
            raise FormulaError(
                f"The formula must be text such as 'y ~ .', not {type(text).__name__}."
            )
        sides = _split(text, "~")
        if len(sides) != 2 or not all(sides):
            raise FormulaError(f"A formula reads 'response ~ terms', as in 'y ~ .', not {text!r}.")
        response = _response(sides[0])
        name = response[0].name if len(response) == 1 else sides[0]
        tokens: list[str | Expression] = []
        offsets = []
        seen: dict[Expression, Expression] = {}
        for piece in _pieces(sides[1]):
            if (inside := _arguments("offset", piece)) is not None:
                if len(inside) != 1:
                    raise FormulaError(f"offset takes one argument, unlike {piece!r}.")
                offsets.append(Expression.parse(inside[0]))
                tokens.append("offset")
            elif _ATOM.match(piece):
                expression = Expression.parse(piece)
                tokens.append(seen.setdefault(expression, expression))
            else:
                tokens.append(_check_sign(piece, tokens[-1] if tokens else None))
        return Formula(text, name, response, tuple(offsets), tuple(tokens))

    @property
    def columns(self) -> list[str]:
        """The columns that the formula names, in order."""
        named = (token for token in self.tokens if isinstance(token, Expression))
        return variables_of([*self.response, *named, *self.offsets])

    def terms(self, dot: Sequence[str]) -> list[Product]:
        """The terms, lower orders first, with `.` standing for the columns `dot`."""
        expansion = _Expansion(dot if "." in self.tokens else [])
        if len(self.tokens) % 2 and all(sign == "+" for sign in self.tokens[1::2]):
            terms: _Terms = {}
            for token in self.tokens[::2]:
                _add(terms, expansion.atom(token))
        else:
            terms = expansion.parsed(self)
        return sorted(terms.values(), key=len)


def formula_columns(formula: str) -> list[str]:
    """The names of the data columns that a formula mentions; `.` mentions none."""
    return Formula.parse(formula).columns


def variables_of(expressions: Iterable[Expression]) -> list[str]:
    return list(dict.fromkeys(name for each in expressions for name in each.variables))


def _nested(text: str) -> Iterator[tuple[re.Match[str], int]]:
    """Each token with the depth of the brackets around it."""
    depth = 0
    for token in _TOKEN.finditer(text):
        depth -= token[0] in (")", "]")
        yield token, depth
        depth += token[0] in ("(", "[")
        if token[0] in ("`", "'", '"') or depth < 0:
            raise FormulaError(f"{text!r} has an unmatched {token[0]}.")
    if depth:
        raise FormulaError(f"{text!r} has a bracket that is not closed.")


def _split(text: str, sign: str) -> list[str]:
    cuts = [token.start() for token, depth in _nested(text) if token[0] == sign and not depth]
    return [text[a + 1 : b].strip() for a, b in itertools.pairwise([-1, *cuts, len(text)])]


def _pieces(text: str) -> Iterator[str]:
    """The signs and expressions of one side; a call with its arguments is one piece."""
    tokens = list(_nested(text))
    at = 0
    while at < len(tokens):
        (first, depth), last = tokens[at], at
        if _ATOM.match(first[0]) and at + 1 < len(tokens) and tokens[at + 1][0][0] == "(":
            last = next(i for i in range(at + 2, len(tokens)) if tokens[i][1] == depth)
        yield text[first.start() : tokens[last][0].end()]
        at = last + 1


def _arguments(function: str, piece: str) -> list[str] | None:
    call = re.fullmatch(rf"{function}\s*\((.*)\)", piece, re.DOTALL)
    return _split(call[1], ",") if call else None


def _response(text: str) -> tuple[Expression, ...]:
    pieces = list(_pieces(text))
    if len(pieces) != 1 or not _ATOM.match(text):
        raise FormulaError(
            f"The response {text!r} must be one column or call. Put a calculation inside I(), "
            "and a name with spaces or signs between backticks."
        )
    parts = _arguments("cbind", text)
    if parts is not None and len(parts) != 2:
        raise FormulaError(f"cbind takes the successes and the failures, unlike {text!r}.")
    return tuple(map(Expression.parse, parts or pieces))


def _check_sign(piece: str, before: object) -> str:
    power = before in ("**", "^") and piece.isdecimal() and int(piece) > 0
    if piece in _OPERATORS or piece in (".", "1") or power:
        return piece
    if piece == "0" and before not in ("**", "^"):
        raise FormulaError(_NO_INTERCEPT)
    if piece == "|":
        raise FormulaError("'|' (random effects, or a formula in parts) is not supported.")
    raise FormulaError(
        f"{piece!r} is not supported in a formula. Put a calculation inside I(), and a name "
        "with spaces, signs or a leading digit between backticks."
    )


def _add(terms: _Terms, more: _Terms) -> _Terms:
    for key, product in more.items():
        terms.setdefault(key, product)
    return terms


def _cross(left: _Terms, right: _Terms) -> _Terms:
    if len(left) * len(right) > MOST_TERMS:
        raise TooLargeError(
            f"Crossing {len(left):,} terms with {len(right):,} passes the limit of "
            f"{MOST_TERMS:,} products. Name the interactions that you want."
        )
    terms: _Terms = {}
    for a, b in itertools.product(left.values(), right.values()):
        terms.setdefault(frozenset(a + b), tuple(dict.fromkeys(a + b)))
    return terms


class _Expansion:
    """Wilkinson and Rogers' algebra of terms, on the tree that formulaic parses."""

    def __init__(self, dot: Sequence[str]) -> None:
        self.dot = [Expression.of_column(name) for name in dot]
        self.tokens: Sequence[str | Expression] = ()

    def atom(self, token: str | Expression) -> _Terms:
        if isinstance(token, Expression):
            return {frozenset([token]): (token,)}
        if token not in (".", "1", "offset"):
            raise FormulaError(f"The formula has {token!r} where a term should be.")
        if token == "." and not self.dot:
            raise FormulaError("'.' stands for no column: the data have no others.")
        return {frozenset([each]): (each,) for each in self.dot} if token == "." else {}

    def parsed(self, formula: Formula) -> _Terms:
        from formulaic.errors import FormulaicError
        from formulaic.parser import DefaultFormulaParser

        self.tokens = formula.tokens
        masked = [token if token in _OPERATORS else f"t{i}" for i, token in enumerate(self.tokens)]
        try:
            tree = DefaultFormulaParser(include_intercept=False).get_ast(" ".join(map(str, masked)))
            return self.sum(tree, outermost=True)
        except (FormulaicError, RecursionError):
            raise FormulaError(
                f"Cannot understand {formula.text!r}: a term or a sign between terms is missing. "
                "A name with spaces goes between backticks."
            ) from None

    def token(self, node: Any) -> str | Expression | None:
        return self.tokens[int(node.token[1:])] if hasattr(node, "token") else None

    def sum(self, node: Any, outermost: bool = False) -> _Terms:
        steps = []  # a long sum is a deep tree, so walk down it without recursion
        while node is not None and hasattr(node, "operator") and node.operator.symbol in "+-":
            steps.append((node.operator.symbol, node.args[-1]))
            node = node.args[0] if len(node.args) == 2 else None
        if node is not None:
            steps.append(("+", node))
        elif not steps:
            raise FormulaError("The formula has empty brackets.")
        terms: _Terms = {}
        for sign, part in reversed(steps):
            token = self.token(part)
            if token == "1" and sign == "-":
                raise FormulaError(_NO_INTERCEPT)
            if token in ("1", "offset") and not (outermost and sign == "+"):
                raise FormulaError(
                    f"'{token}' can only be added: it cannot be subtracted or be in an interaction."
                )
            more = (
                self.product(part, outermost and sign == "+") if token is None else self.atom(token)
            )
            if sign == "+":
                _add(terms, more)
            else:
                self.remove(terms, more)
        return terms

    def remove(self, terms: _Terms, unwanted: _Terms) -> None:
        if unwanted.keys().isdisjoint(terms):
            name = " + ".join(map(term_name, unwanted.values()))
            raise FormulaError(
                f"Cannot subtract {name!r}: it is not among the terms before it."
                f"{suggestion(name, map(term_name, terms.values()))}"
            )
        for key in unwanted:
            terms.pop(key, None)

    def product(self, node: Any, outermost: bool) -> _Terms:
        sign = node.operator.symbol
        if sign in "+-":
            return self.sum(node, outermost)
        left = self.sum(node.args[0])
        if sign in ("**", "^"):
            power = self.token(node.args[1])
            if not (isinstance(power, str) and power.isdecimal()):
                raise FormulaError(f"{sign!r} must be followed by a whole number.")
            if len(left) == 1:
                name = term_name(*left.values())
                raise FormulaError(f"For a power of {name}, write I({name}{sign}{power}).")
            terms = dict(left)
            for _ in range(min(int(power), len(left)) - 1):
                _add(terms, _cross(terms, left))
            return terms
        right = self.sum(node.args[1])
        if sign == ":":
            return _cross(left, right)
        if sign == "*":
            return _add(_add(dict(left), right), _cross(left, right))
        outer, inner = (left, right) if sign == "/" else (right, left)
        whole = tuple(dict.fromkeys(itertools.chain(*outer.values())))
        within = _cross({frozenset(whole): whole}, inner)
        return _add(outer, within) if sign == "/" else within


def term_name(product: Product) -> str:
    return ":".join(expression.name for expression in product)
