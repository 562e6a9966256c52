"""Wilkinson and Rogers' algebra of terms, as R's `terms()` applies it."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

from pepbayes.errors import FormulaError, listing, suggestion
from pepbayes.formula.expressions import Expression, Product, term_name
from pepbayes.formula.limits import MOST_TERMS, check_term_count
from pepbayes.formula.syntax import Node

# A factor, ".", "offset", "strata", "1", or the intercept's removal: "0" or "-1".
Operand: TypeAlias = Expression | str
_Term: TypeAlias = tuple[int, ...]  # factors, numbered in order of first appearance
_Terms: TypeAlias = dict[_Term, _Term]  # an ordered set: from sorted factors to those written
POWERS = ("^", "**")
OPERATORS = ("+", "-", "*", "/", ":", "%in%", *POWERS)
NO_INTERCEPT = (
    "Every model of a selection has an intercept. '0 +' and '- 1' are for a test between linear "
    "models, as in 'y ~ 1' against 'y ~ 0', and stand outside any brackets or interaction."
)


def expand(tree: Node, operands: Mapping[int, Operand], dot: Sequence[str]) -> list[Product]:
    """The terms, lower orders first. `operands` gives each leaf's meaning by where it starts."""
    expansion = _Expansion(operands, dot)
    expansion.count(tree)
    terms = sorted(expansion.terms(tree, added=True).values(), key=len)
    return list(map(expansion.product, terms))


def steps(tree: Node) -> tuple[Node, list[tuple[str, Node]]]:
    """The first operand, then each operator with its right operand, in order of evaluation.

    A long sum is a deep tree, so this walks down its left side without recursion.
    """
    later = []
    while tree.kind in ("infix", "brackets") or (tree.kind, tree.symbol) == ("prefix", "+"):
        if tree.kind == "infix":
            later.append((tree.symbol, tree.parts[1]))
        tree = tree.parts[0]
    return tree, later[::-1]


def power(sign: str, exponent: Node) -> int:
    number, later = steps(exponent)
    digits = number.symbol.removesuffix("L")
    if later or not digits.isdecimal() or float(digits) < 1:
        raise FormulaError(f"{sign!r} must be followed by a whole number from 1.")
    return int(min(float(digits), MOST_TERMS))


def _add(terms: _Terms, products: Iterable[Iterable[int]]) -> _Terms:
    for factors in products:
        written = tuple(dict.fromkeys(factors))
        key = tuple(sorted(written))
        terms.setdefault(key, key if key == written else written)
    return terms


def _cross(sign: str, left: _Terms, right: _Terms) -> _Terms:
    if not left or not right:
        raise FormulaError(f"One side of {sign!r} has no terms left after its subtractions.")
    if sign == "%in%":
        outer = set(itertools.chain(*right))
        return _add({}, (sorted(outer.union(term)) for term in left))
    if sign == "/":
        whole = tuple(dict.fromkeys(itertools.chain(*left.values())))
        return _add(left, (whole + term for term in right.values()))
    products = (a + b for a, b in itertools.product(left.values(), right.values()))
    return _add(_add(dict(left), right.values()) if sign == "*" else {}, products)


class _Expansion:
    def __init__(self, operands: Mapping[int, Operand], dot: Sequence[str]) -> None:
        self.operands = operands
        self.has_dot = "." in operands.values()
        self.dot = list(map(Expression.of_column, dot)) if self.has_dot else []
        self.dot_names = set(dot)
        if self.has_dot and not dot:
            raise FormulaError("'.' stands for no column: the data have no others.")
        every = (each for operand in operands.values() for each in self.factors_of(operand))
        self.factors = list(dict.fromkeys(every))
        self.numbers = {factor: at for at, factor in enumerate(self.factors)}

    def factors_of(self, operand: Operand) -> Sequence[Expression]:
        if isinstance(operand, Expression):
            return [operand]
        return self.dot if operand == "." else []

    def product(self, term: _Term) -> Product:
        return tuple([self.factors[at] for at in term])

    def count(self, tree: Node) -> int:
        """How many terms are formed, before any is merged or subtracted; too many are refused."""
        first, later = steps(tree)
        if first.kind == "prefix":
            count = self.count(first.parts[0])
        else:
            count = len(self.factors_of(self.operands[first.start]))
        check_term_count(count)
        for sign, part in later:
            if sign in POWERS:
                highest = min(power(sign, part), 64)  # by then the sum is past any limit
                count = sum(math.comb(count, order + 1) for order in range(highest))
            else:
                more = self.count(part)
                count = {":": count * more, "*": count * more + count + more}.get(
                    sign, count + more
                )
            check_term_count(count)
        return count

    def terms(self, tree: Node, added: bool) -> _Terms:
        """`added` says that nothing outside this tree crosses or subtracts it."""
        first, later = steps(tree)
        # A step's operands are only added if no step from there on crosses them.
        crossed = max((at for at, step in enumerate(later) if step[0] not in "+-"), default=-1)
        if first.kind == "prefix":  # a minus with nothing before it
            terms = self.subtract({}, first.parts[0])
        else:
            terms = self.leaf(self.operands[first.start], added and crossed < 0)
        for at, (sign, part) in enumerate(later):
            if sign == "+":
                terms = _add(terms, self.terms(part, added and at > crossed).values())
            elif sign == "-":
                terms = self.subtract(terms, part)
            elif sign in POWERS:
                terms = self.raised(terms, sign, part)
            else:
                terms = _cross(sign, terms, self.terms(part, added=False))
        return terms

    def leaf(self, operand: Operand, added: bool) -> _Terms:
        if operand in ("1", "offset", "strata") and not added:
            raise FormulaError(
                f"'{operand}' can only be added: it cannot be subtracted or be in an interaction."
            )
        return _add({}, ([self.numbers[factor]] for factor in self.factors_of(operand)))

    def subtract(self, terms: _Terms, tree: Node) -> _Terms:
        if self.operands.get(tree.start) == "-1":
            return terms
        if self.operands.get(steps(tree)[0].start) == "1":
            raise FormulaError(NO_INTERCEPT)
        unwanted = self.terms(tree, added=False)
        if terms.keys().isdisjoint(unwanted) and not (terms and self.outside_dot(unwanted)):
            names = [term_name(self.product(term)) for term in unwanted.values()]
            known = (term_name(self.product(term)) for term in terms.values())
            hint = suggestion(names[0], itertools.islice(known, 10_000)) if names else ""
            raise FormulaError(
                f"Cannot subtract {listing(list(map(repr, names))) or 'nothing'}: it is not among "
                f"the terms before it.{hint}"
            )
        for key in unwanted:
            terms.pop(key, None)
        return terms

    def outside_dot(self, terms: _Terms) -> bool:
        """Whether `.` has already left out one of their columns, as it does an offset's."""
        factors = (self.factors[at] for term in terms for at in term)
        return self.has_dot and any(
            factor.tree is None and factor.name not in self.dot_names for factor in factors
        )

    def raised(self, terms: _Terms, sign: str, exponent: Node) -> _Terms:
        base, order = list(terms.values()), power(sign, exponent)
        if len(base) == 1:
            name = term_name(self.product(base[0]))
            raise FormulaError(f"For a power of {name}, write I({name}{sign}{order}).")
        products = (
            itertools.chain(term, *others)
            for at, term in enumerate(base)
            for size in range(min(order, len(base)))
            for others in itertools.combinations(base[at + 1 :] if size else (), size)
        )
        return _add({}, products)
