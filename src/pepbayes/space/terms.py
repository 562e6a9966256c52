"""The unit of selection: a formula's term."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations

from pepbayes.errors import FormulaError, listing, suggestion


@dataclass(frozen=True)
class Term:
    """A term, its columns in the design, and the expressions that it multiplies (one or more)."""

    name: str
    columns: range
    factors: frozenset[str]
    joins: tuple["Term", ...] = ()  # in a test, the terms that it stands for


def find_terms(terms: Sequence[Term], names: str | Sequence[str], kind: str = "term") -> list[int]:
    """Positions of the named terms. Spacing, quoting and the order of factors do not matter."""
    exact = {term.name: position for position, term in enumerate(terms)}
    found = []
    several = isinstance(names, Iterable) and not isinstance(names, str)
    for name in map(str, names if several else [names]):
        if name not in exact:
            alike = [exact[known] for known in exact if _spelling(known) == _spelling(name)]
            if len(alike) != 1:
                raise FormulaError(
                    f"{name!r} is not a {kind} of the formula.{suggestion(name, exact)} "
                    f"The {kind}s are {listing(list(exact))}."
                )
        found.append(exact[name] if name in exact else alike[0])
    return found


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
