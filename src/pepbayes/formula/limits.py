"""How large a formula may be. Each size is checked before anything of that size is made."""

from pepbayes.errors import TooLargeError

MOST_TERMS = 1_000_000
MOST_TERM_COLUMNS = 5_000
MOST_VALUES = 2_000_000_000  # in a design matrix: 16 GB


def check_term_count(count: int) -> None:
    if count > MOST_TERMS:
        raise TooLargeError(
            f"The formula expands to more than the limit of {MOST_TERMS:,} terms. Name the "
            "interactions that you want."
        )


def check_term_width(name: str, columns: int) -> None:
    if columns > MOST_TERM_COLUMNS:
        raise TooLargeError(
            f"{name!r} has at least {columns:,} columns; the limit for one term is "
            f"{MOST_TERM_COLUMNS:,}."
        )


def check_design_size(rows: int, columns: int) -> None:
    if rows * columns > MOST_VALUES:
        raise TooLargeError(
            f"The design has {rows:,} rows and at least {columns:,} columns; the limit is "
            f"{MOST_VALUES:,} values."
        )
