"""What a user must be told about a linear-model problem: refusals, and notes on the result."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pepbayes.core.arrays import Ints
from pepbayes.core.rank import dependencies
from pepbayes.errors import DataError, listing
from pepbayes.linear.routes import RatioRoute
from pepbayes.linear.statistics import SufficientStatistics
from pepbayes.priors import StagedPEP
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


def refuse_degenerate_data(
    statistics: SufficientStatistics, space: ModelSpace, labels: Labels
) -> None:
    """Refuse a response with nothing left to explain."""
    names, k0 = _column_names(space, labels), statistics.k0
    if statistics.lengths[-1] <= statistics.rounding:
        raise DataError(
            f"The response {labels.response!r} is constant, up to rounding and any offset."
        )
    rows, columns = statistics.factor.shape
    if rows == columns and abs(statistics.factor[-1, -1]) <= statistics.rounding:
        tall = np.pad(statistics.factor[1:, 1:], ((0, 1), (0, 0)))  # or it would read as wide data
        if (fit := dependencies(tall).get(columns - 2)) is not None:
            needed = np.abs(fit) * statistics.lengths[1:] > 1e-6 * statistics.lengths[-1]
            raise _perfect_fit([names[j] for j in np.flatnonzero(needed)], labels)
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
    rho = route.fits(best[None])[0][0]
    if rho <= statistics.rounding_rho:
        error = _perfect_fit([space.free_terms[j].name for j in best[best >= 0]], labels)
        raise DataError(
            f"{error} With so few rows for so many terms this can be chance, if the values are "
            "coarse: then give the model prior a max_size."
        )
    staged = isinstance(route.bayes_factor.prior, StagedPEP)
    return [] if staged else list(filter(None, [_dominance_note(best, rho, route, space)]))


def _dominance_note(best: Ints, rho: float, route: RatioRoute, space: ModelSpace) -> str | None:
    """Once g rho is near 1 or less, a better fit hardly raises (1 + g rho)^(-n/2) any more."""
    rank = route.fits(best[None])[1][:, 0]
    limit = min(0.05, 2 * np.exp(route.bayes_factor.evaluate(rank, rho)[0, 1]))
    if rho >= limit:
        return None
    strong: list[int] = []
    rest, left = best[best >= 0].tolist(), 1.0
    while rest and left >= limit:
        ratios = np.nan_to_num(route.fits(from_lists([[*strong, j] for j in rest]))[0], nan=1)
        strong.append(rest.pop(ratios.argmin()))
        left = ratios.min()
    if len(strong) == space.n_free:
        return None
    names = listing([space.free_terms[j].name for j in strong])
    return (
        f"Nearly all of the response is explained by {names} (1 - R^2 = {left:.2g}). This prior "
        "then hardly sees other terms, so their inclusion probabilities may be too low. "
        f"Keep {names} in every model, or use the default prior."
    )
