"""What a user must be told about a linear-model problem: refusals, and notes on the result."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.rank import dependent_sets
from pepbayes.errors import DataError, listing
from pepbayes.linear.routes import RatioRoute
from pepbayes.linear.statistics import SufficientStatistics
from pepbayes.space.model_space import ModelSpace
from pepbayes.space.models import from_lists


class Labels(NamedTuple):
    """The names that messages use."""

    response: str
    columns: tuple[str, ...]


def _column_names(space: ModelSpace, labels: Labels) -> list[str]:
    return [labels.columns[j] for j in space.columns]


def _perfect_fit(names: list[str], labels: Labels) -> DataError:
    return DataError(
        f"The response {labels.response!r} is a perfect fit on {listing(names)}: no residual is "
        "left beyond rounding, so there is no Bayes factor. Leave out what defines the response."
    )


def refuse_dependent_kept_columns(statistics: SufficientStatistics, names: Sequence[str]) -> None:
    """`names` are those of the statistics' columns."""
    if not statistics.is_independent[: statistics.k0 - 1].all():
        note = dependency_note(statistics.factor[1:, 1 : statistics.k0], names)
        raise DataError(f"The kept terms cannot all be fitted. {note}")


def dependency_note(columns: Floats, names: Sequence[str]) -> str | None:
    """A note naming the linearly dependent ones among centred columns, if there are any."""
    if not (sets := [listing([names[j] for j in members]) for members in dependent_sets(columns)]):
        return None
    more = f"; and {len(sets) - 5} more sets" if len(sets) > 5 else ""
    return (
        f"These columns are linearly dependent: {'; '.join(sets[:5])}{more}. "
        "A model that holds a whole such set is rank deficient and has probability 0."
    )


def refuse_degenerate_data(
    statistics: SufficientStatistics, space: ModelSpace, labels: Labels
) -> None:
    """Refuse dependent kept columns, and a response with nothing left to explain."""
    names, k0 = _column_names(space, labels), statistics.k0
    refuse_dependent_kept_columns(statistics, names)
    if statistics.lengths[-1] <= statistics.rounding:
        raise DataError(
            f"The response {labels.response!r} is constant, up to rounding and any offset."
        )
    rows, columns = statistics.factor.shape
    if rows == columns and abs(statistics.factor[-1, -1]) <= statistics.rounding:
        tall = np.pad(
            statistics.factor[1:, 1:], ((0, 1), (0, 0))
        )  # a square one reads as wide data
        raise _perfect_fit([names[j] for j in dependent_sets(tall)[-1][:-1]], labels)
    if statistics.scale[-1] <= statistics.rounding:
        raise _perfect_fit(names[: k0 - 1], labels)


def review(
    best: Ints,
    route: RatioRoute,
    statistics: SufficientStatistics,
    space: ModelSpace,
    labels: Labels,
) -> list[str]:
    """Notes on a finished search. With more columns than rows, a perfect fit shows only now."""
    rho = route.rss_ratios(best[None])[0]
    if rho <= statistics.rounding_rho:
        error = _perfect_fit([space.free_terms[j].name for j in best[best >= 0]], labels)
        raise DataError(
            f"{error} With so few rows for so many terms this can be chance, if the values are "
            "coarse: then give the model prior a max_size."
        )
    notes = [
        dependency_note(statistics.factor[1:, 1:-1], _column_names(space, labels)),
        _dominance_note(best, rho, route, space),
    ]
    return [note for note in notes if note]


def _dominance_note(best: Ints, rho: float, route: RatioRoute, space: ModelSpace) -> str | None:
    """Once g rho is near 1 or less, a better fit hardly raises (1 + g rho)^(-n/2) any more."""
    width = space.widths(best[None])
    limit = min(0.05, 2 * np.exp(route.bayes_factor.evaluate(width, rho)[0, 1]))
    if rho >= limit:
        return None
    strong: list[int] = []
    rest, left = best[best >= 0].tolist(), 1.0
    while rest and left >= limit:
        ratios = route.rss_ratios(from_lists([[*strong, j] for j in rest]))
        strong.append(rest.pop(ratios.argmin()))
        left = ratios.min()
    if len(strong) == space.n_free:
        return None
    names = listing([space.free_terms[j].name for j in strong])
    return (
        f"Nearly all of the response is explained by {names} (1 - R^2 = {left:.2g}). This prior "
        "then hardly sees other terms, so their inclusion probabilities may be too low. "
        f"Keep {names} in every model, or use the prior 'intrinsic'."
    )
