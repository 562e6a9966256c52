"""The statistic rho = RSS(full) / RSS(reduced), and the distance eps that governs it.

These are the results of section 1 of Fouskakis, Innocent and Pericchi (2020).
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pepbayes.core.arrays import Floats
from pepbayes.errors import OptionError, listing, suggestion
from pepbayes.theory import arguments, noncentral


def distance(
    design: pd.DataFrame | ArrayLike,
    coefficients: Mapping[Any, float] | ArrayLike,
    reduced: Sequence[Hashable] = (),
    sigma: float = 1.0,
) -> float:
    """eps = b'X'(I - H)X b / (n sigma^2), where H projects on the reduced model's columns.

    Args:
        design: The true model's columns X, as numbers: a data frame or a matrix.
        coefficients: b, one for each column; or a mapping by name, in which a missing one is 0.
        reduced: The reduced model's columns, by name or, in a matrix, by position.
            It always has an intercept as well.
        sigma: The standard deviation of the errors.
    """
    x, names = _matrix(design)
    if isinstance(coefficients, pd.Series) and hasattr(design, "columns"):
        coefficients = coefficients.to_dict()
    if isinstance(coefficients, Mapping):
        _positions(list(coefficients), names)
        coefficients = [coefficients.get(name, 0.0) for name in names]
    b = arguments.numbers("coefficients", coefficients, "finite numbers", np.isfinite)
    if b.shape != (len(names),):
        raise OptionError(f"Give one coefficient for each of the design's {len(names)} columns.")
    arguments.single(sigma=sigma)
    scale = arguments.above("sigma", sigma)

    kept = _positions(list(reduced) if pd.api.types.is_list_like(reduced) else [reduced], names)
    x = x - x[0]  # makes a constant column exactly zero, which taking off its mean need not
    x -= x.mean(axis=0)
    mean = np.delete(x, kept, axis=1) @ np.delete(b, kept) / scale
    norms = np.linalg.norm(x[:, kept], axis=0)
    basis = x[:, kept] / np.where(norms > 0, norms, 1.0)
    return float(np.mean((mean - basis @ np.linalg.lstsq(basis, mean)[0]) ** 2))


def _matrix(design: Any) -> tuple[Floats, list[Any]]:
    cells = np.asarray(design, dtype=object)
    if cells.ndim != 2 or not cells.size:
        raise OptionError("design must be a table, with a row for each observation.")
    names = list(getattr(design, "columns", range(cells.shape[1])))
    columns = [
        arguments.numbers(f"The design's column {name!r}", column, "finite numbers", np.isfinite)
        for name, column in zip(names, cells.T, strict=True)
    ]
    return np.column_stack(columns), names


def _positions(wanted: Sequence[Any], names: list[Any]) -> list[int]:
    for name in wanted:
        if names.count(name) > 1:
            raise OptionError(f"The design has several columns named {name!r}. Rename them.")
        if name not in names:
            raise OptionError(
                f"The design has no column {name!r}.{suggestion(str(name), map(str, names))} "
                f"Its columns are {listing(names)}."
            )
    return [names.index(name) for name in wanted]


def rss_ratio_cdf(
    rss_ratio: ArrayLike,
    n: ArrayLike,
    full: ArrayLike,
    reduced: ArrayLike,
    effect: ArrayLike | None = None,
    *,
    partial_r2: ArrayLike | None = None,
) -> Any:
    """P(rho <= rss_ratio), where rho is Beta((n - p)/2, (p - d)/2) with noncentrality n eps.

    The other arguments are those of `power`, but by default there is no effect.
    """
    sizes, eps = arguments.sizes(n, full, reduced), arguments.eps(effect, partial_r2, default=0)
    setting = arguments.together(arguments.ratios(rss_ratio), *sizes, eps)
    return arguments.plain(noncentral.below(*setting))


def rss_ratio_quantile(
    q: ArrayLike,
    n: ArrayLike,
    full: ArrayLike,
    reduced: ArrayLike,
    effect: ArrayLike | None = None,
    *,
    partial_r2: ArrayLike | None = None,
) -> Any:
    """The inverse of `rss_ratio_cdf`."""
    sizes, eps = arguments.sizes(n, full, reduced), arguments.eps(effect, partial_r2, default=0)
    level, *setting = arguments.together(arguments.chances("q", q), *sizes, eps)
    return arguments.plain(noncentral.quantile(level, 1 - level, *setting))


def rss_ratio_limit(
    effect: ArrayLike | None = None,
    r: ArrayLike | None = None,
    *,
    partial_r2: ArrayLike | None = None,
) -> Any:
    """The limit of rho as n grows: 1 / (1 + eps), times (r - 1)/r if p grows too, with n = r p."""
    eps = arguments.eps(effect, partial_r2, default=0)
    eps, ratio = arguments.together(
        eps, np.array(np.inf) if r is None else arguments.above("r", r, 1)
    )
    return arguments.plain((1 - 1 / ratio) / (1 + eps))
