"""The grammar of formulas and of the expressions in them: text to a tree, by precedence climbing.

R's operators bind as in R (`?Syntax`), and those that only Python has bind as in Python.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from pepbayes.errors import FormulaError

NAME = r"(?:[^\W\d]|\.(?=[^\W\d]))[\w.]*"
BACKTICKED = r"`(?:[^`]|``)+`"
STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_TOKEN = re.compile(
    rf"(?P<name>{NAME}|{BACKTICKED})|(?P<string>{STRING})|(?P<number>{NUMBER}L?)"
    r"|%in%|%/%|%%|\*\*|//|[<>=!]=|\S"
)

# From the loosest to the tightest.
_PRECEDENCE = (
    ("left", "~"),
    ("left", "| or"),
    ("left", "& and"),
    ("prefix", "! not"),
    ("single", "== != < <= > >= in"),
    ("left", "+ -"),
    ("left", "* / % //"),
    ("left", "%% %/% %in%"),
    ("left", ":"),
    ("prefix", "+ -"),
    ("right", "^ **"),
)
_RANKED = [
    (sign, rank, kind)
    for rank, (kind, signs) in enumerate(_PRECEDENCE, 1)
    for sign in signs.split()
]
_PREFIX = {sign: rank for sign, rank, kind in _RANKED if kind == "prefix"}
_INFIX = {sign: (rank, kind) for sign, rank, kind in _RANKED if kind != "prefix"}


class Node(NamedTuple):
    """A part of the text, `text[start:end]`.

    | kind | symbol | parts |
    | name, string, number, dot | as written | none |
    | prefix, infix | the operator | its operands |
    | brackets | ( | what they enclose |
    | list | ( or [ | the items |
    | call | the function | its arguments |
    | option | the argument's name | its value |
    """

    kind: str
    symbol: str
    parts: tuple[Node, ...]
    start: int
    end: int


def tokenize(text: str) -> list[Node]:
    """Names, strings, numbers and signs."""
    return [
        Node(match.lastgroup or "sign", match[0], (), *match.span())
        for match in _TOKEN.finditer(text)
    ]


def parse(text: str, calculation: bool) -> Node:
    """The tree of a formula or, with `calculation`, of what can stand inside a call."""
    parser = _Parser(text, calculation)
    try:
        tree = parser.expression()
    except RecursionError:
        raise too_deep(text) from None
    parser.expect("")
    return tree


def too_deep(text: str) -> FormulaError:
    return FormulaError(
        f"{text[:40]!r}... has too many operations inside one another. Calculate it as a column "
        "of the data, or use fewer brackets."
    )


class _Parser:
    def __init__(self, text: str, calculation: bool) -> None:
        self.text, self.calculation = text, calculation
        self.tokens = [*tokenize(text), Node("end", "", (), len(text), len(text))]
        self.at = 0

    @property
    def next(self) -> Node:
        return self.tokens[self.at]

    def accept(self, symbol: str) -> bool:
        found = self.next.symbol == symbol
        self.at += found
        return found

    def expect(self, symbol: str) -> None:
        if not self.accept(symbol):
            raise self.unexpected(wanted=symbol)

    def node(self, kind: str, symbol: str, parts: tuple[Node, ...], first: Node) -> Node:
        """The node that runs from `first` to the last token taken."""
        return Node(kind, symbol, parts, first.start, self.tokens[self.at - 1].end)

    def expression(self, above: int = 0) -> Node:
        """An operand, and the operators after it whose rank is higher than `above`."""
        left, previous = self.operand(), 0
        while (sign := self.next.symbol) in _INFIX and _INFIX[sign][0] > above:
            rank, kind = _INFIX[sign]
            if kind == "single" and rank == previous:
                raise FormulaError(
                    f"A chain of comparisons is not supported in {self.text!r}. Join single "
                    "comparisons with '&'."
                )
            self.at += 1
            right = self.expression(rank - (kind == "right"))
            left, previous = self.node("infix", sign, (left, right), left), rank
        return left

    def operand(self) -> Node:
        first = self.next
        symbol = first.symbol
        # Between terms, a word is always a column's name.
        if symbol in _PREFIX and (self.calculation or first.kind == "sign"):
            self.at += 1
            return self.node("prefix", symbol, (self.expression(_PREFIX[symbol]),), first)
        if self.accept("(") or self.accept("["):
            items = self.items(")" if symbol == "(" else "]", named=False)
            single = symbol == "(" and len(items) == 1 and self.tokens[self.at - 2].symbol != ","
            return self.node("brackets" if single else "list", symbol, items, first)
        if self.accept("."):
            return first._replace(kind="dot")
        if first.kind in ("sign", "end"):
            raise self.unexpected()
        self.at += 1
        if first.kind != "name" or not self.accept("("):
            return first
        outside, self.calculation = self.calculation, True
        arguments = self.items(")", named=True)
        self.calculation = outside
        return self.node("call", symbol, arguments, first)

    def items(self, closing: str, named: bool) -> tuple[Node, ...]:
        """What stands between commas, up to and including the closing bracket."""
        items = []
        while not self.accept(closing):
            first = self.next
            if named and first.kind == "name" and self.tokens[self.at + 1].symbol == "=":
                self.at += 2
                items.append(self.node("option", first.symbol, (self.expression(),), first))
            else:
                items.append(self.expression())
            if not self.accept(","):
                self.expect(closing)
                break
        return tuple(items)

    def unexpected(self, wanted: str | None = None) -> FormulaError:
        """The error for the next token, which is not the `wanted` one or else not an operand."""
        found, before = self.next.symbol, self.tokens[self.at - 1].symbol
        if found in ("`", "'", '"') or (found in (")", "]") and wanted is not None):
            return FormulaError(f"{self.text!r} has an unmatched {found}.")
        if not found and wanted:
            return FormulaError(f"{self.text!r} has a bracket that is not closed.")
        place = f"after {before!r}" if self.at else "at the start"
        if wanted is None and found in ("", ")", "]", ",", *_INFIX):
            reason = f"a term or a value is missing {place}."
        else:
            reason = (
                f"{found!r} is not supported {place}. A name with spaces, signs or a leading "
                "digit goes between backticks."
            )
        return FormulaError(f"Cannot understand {self.text!r}: {reason}")
