"""The unit of selection: a formula's term."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations

from pepbayes.core.text import split_list
from pepbayes.errors import FormulaError, listing, suggestion


@dataclass(frozen=True)
class Term:
    """A term, its columns in the design, and the expressions that it multiplies (one or more)."""

    name: str
    columns: range
    factors: frozenset[str]
    joins: tuple["Term", ...] = ()  # in a test, the terms that it stands for


def find_terms(terms: Sequence[Term], names: str | Sequence[str], kind: str = "term") -> list[int]:
    """Positions of the named terms. Spacing, quoting and the order of factors do not matter.

    One name may list several, as in "a,b" or "a + b".
    """
    exact = {term.name: position for position, term in enumerate(terms)}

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
