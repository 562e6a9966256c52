"""The unit of selection: a formula's term."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from pepbayes.core.arrays import Ints
from pepbayes.core.lazy import LazyList
from pepbayes.core.text import split_list
from pepbayes.errors import FormulaError, listing, suggestion


@dataclass(frozen=True)
class Term:
    """A term, its columns in the design, and the expressions that it multiplies (one or more)."""

    name: str
    columns: range
    factors: frozenset[str]
    joins: Sequence["Term"] = ()  # in a test, the terms that it stands for


class Columns(LazyList[Term]):
    """Terms that are each one column, in its place; or those of them at some `positions`."""

    def __init__(self, names: Sequence[str], positions: Ints | None = None) -> None:
        self._names = names
        self._positions = np.arange(len(names)) if positions is None else positions
        super().__init__(len(self._positions), self._term)

    def _term(self, at: int) -> Term:
        name = self._names[j := int(self._positions[at])]
        return Term(name, range(j, j + 1), frozenset([name]))

    def subset(self, positions: Ints) -> "Columns":
        return Columns(self._names, self._positions[positions])

    def names(self) -> list[str]:
        return [self._names[j] for j in self._positions.tolist()]


def names_of(terms: Sequence[Term]) -> list[str]:
    """The terms' names, without making each of a million terms."""
    return terms.names() if isinstance(terms, Columns) else [term.name for term in terms]


def term_of_columns(terms: Sequence[Term]) -> Ints:
    """The position of each column's term."""
    widths = 1 if isinstance(terms, Columns) else [len(term.columns) for term in terms]
    return np.repeat(np.arange(len(terms)), widths)


def has_products(terms: Sequence[Term]) -> bool:
    """Whether any is an interaction."""
    return not isinstance(terms, Columns) and any(len(term.factors) > 1 for term in terms)


def find_terms(terms: Sequence[Term], names: str | Sequence[str], kind: str = "term") -> list[int]:
    """Positions of the named terms. Spacing, quoting and the order of factors do not matter.

    One name may list several, as in "a,b" or "a + b".
    """
    if isinstance(names, tuple | list) and not names:
        return []
    exact = {name: position for position, name in enumerate(names_of(terms))}

    def find(name: str) -> list[int]:
        if name in exact:
            return [exact[name]]
        if (
            len(alike := [exact[known] for known in exact if _spelling(known) == _spelling(name)])
            == 1
        ):
            return alike
        if len(parts := split_list(name, ",+")) > 1:
            return [position for part in parts for position in find(part)]
        raise FormulaError(
            f"{name!r} is not a {kind} of the formula.{suggestion(name, exact)} "
            f"The {kind}s are {listing(list(exact))}."
        )

    several = isinstance(names, Iterable) and not isinstance(names, str)
    return [position for name in (names if several else [names]) for position in find(str(name))]


def parts_of(terms: Sequence[Term]) -> list[list[int]]:
    """For each term, the positions of the others that it contains: its parents."""
    position = {term.factors: j for j, term in enumerate(terms)}
    return [
        sorted(
            position[frozenset(some)]
            for degree in range(1, len(term.factors))
            for some in combinations(term.factors, degree)
            if frozenset(some) in position
        )
        for term in terms
    ]


def _spelling(name: str) -> list[str]:
    return sorted("".join(name.split()).replace("`", "").replace('"', "'").split(":"))
