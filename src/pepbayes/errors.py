"""The errors that bad input raises. All are `ValueError`s with one plain message."""

import difflib
from collections.abc import Iterable, Sequence


class PepBayesError(ValueError):
    """Input that pepbayes cannot use; the message names the cause."""


class DataError(PepBayesError):
    """A file, column or value that cannot be analysed."""


class FormulaError(PepBayesError):
    """A formula or term name that cannot be understood or is not supported."""


class OptionError(PepBayesError):
    """An unknown or impossible prior, method or setting."""


class TooLargeError(PepBayesError):
    """A request too large to finish."""


class WriteError(PepBayesError, OSError):
    """A file that could not be written, as on a full disk."""


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return " Did you mean 'x'?" for the known name closest to `name`, or "" if none is close."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    close = difflib.get_close_matches(name.casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[close[0]]!r}?" if close else ""


def listing(items: Sequence[object], most: int = 8) -> str:
    """Join items for a message: "a, b and c", or "a, b and 5 more"."""
    words = [str(item) for item in items[:most]]
    if len(items) > most:
        words.append(f"{len(items) - most:,} more")
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
