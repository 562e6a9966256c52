"""How large a formula may be. Each size is checked before anything of that size is made."""

import math
from collections.abc import Mapping, Sequence

from pepbayes.errors import TooLargeError
from pepbayes.formula.expressions import Expression, Product, term_name

MOST_TERMS = 1_000_000
MOST_TERM_COLUMNS = 5_000
MOST_VALUES = 2_000_000_000  # in a design matrix: 16 GB


def check_term_count(count: int) -> None:
    if count > MOST_TERMS:
        raise TooLargeError(
            f"The formula expands to more than the limit of {MOST_TERMS:,} terms. Name the "
            "interactions that you want."
        )


def check_term_width(term: Product, columns: int) -> None:
    if columns > MOST_TERM_COLUMNS:
        raise TooLargeError(
            f"{term_name(term)!r} has at least {columns:,} columns; the limit for one term is "
            f"{MOST_TERM_COLUMNS:,}."
        )


def check_design_size(rows: int, columns: int) -> None:
    if rows * columns > MOST_VALUES:
        raise TooLargeError(
            f"The design has {rows:,} rows and at least {columns:,} columns; the limit is "
            f"{MOST_VALUES:,} values."
        )


def check_sizes(terms: Sequence[Product], widths: Mapping[Expression, int], rows: int) -> None:
    """Check the columns that contrasts would give, which are the fewest, from factors' widths."""
    total = 0
    for term in terms:
        columns = math.prod([widths[factor] for factor in term])
        check_term_width(term, columns)
        total += columns
        check_design_size(rows, total)
