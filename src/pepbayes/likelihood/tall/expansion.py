"""The log-likelihood to second order about a point, and exact fits that start from it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.jit import kernel
from pepbayes.families.likelihood import Work, derivatives, log_likelihood, work_space
from pepbayes.likelihood.data import Data
from pepbayes.likelihood.newton import Fit, fit_columns

_FEWEST_ROWS = 5000
_FEWEST_ROWS_A_COLUMN = 20
_MOST_PASSES = 8
_TOLERANCE = 4e-3  # on the decrement; sup l is then off by half that times H's relative error


def is_tall(data: Data) -> bool:
    """Whether an expansion is worth trying."""
    columns, rows = data.x.shape
    return rows >= max(_FEWEST_ROWS, _FEWEST_ROWS_A_COLUMN * columns) and data.layout.full_rank


class Expansion(NamedTuple):
    """l(beta) is near a constant + b' beta - beta' H beta / 2. Both go by the rows of `Data.x`."""

    b: Floats
    H: Floats

    @staticmethod
    def at(likelihood: Any, centre: Floats, columns: Ints | None = None) -> Expansion:
        """About any point. With `columns` it serves only the models within them."""
        b, H = np.zeros(len(centre)), np.zeros((len(centre),) * 2)
        own = np.arange(len(centre)) if columns is None else columns
        b[own], H[np.ix_(own, own)] = derivatives(likelihood, own, centre[own])
        return Expansion(b + H @ centre, H)

    @staticmethod
    def at_top(full: Fit) -> Expansion:
        """About the fit of every column."""
        H = full.factor @ full.factor.T
        return Expansion(H @ full.beta, H)

    def maximum(self, columns: Ints) -> tuple[Floats, Floats]:
        """A model's estimate, and the lower Cholesky factor of its H.

        Raises:
            LinAlgError: if H is singular to rounding.
        """
        if not len(columns):
            return np.zeros(0), np.zeros((0, 0))
        factor, failed = dpotrf(self.H[columns][:, columns], lower=True)
        if failed:
            raise np.linalg.LinAlgError("the information is singular")
        return dpotrs(factor, self.b[columns], lower=True)[0], factor


class Refits:
    """Exact fits by Newton steps with the expansion's H, which mostly take one pass over the rows.

    They are remembered. One thread may use it.
    """

    def __init__(self, data: Data, expansion: Expansion) -> None:
        self._data, self.expansion = data, expansion
        self._work = work_space(data.x, len(data.x), data.likelihood)
        self._done: dict[bytes, tuple[float, Floats]] = {}

    def __call__(self, columns: Ints) -> tuple[float, Floats]:
        """sup l and the estimate."""
        if (key := columns.tobytes()) not in self._done:
            if (found := self._from_expansion(columns)) is None:
                fit = fit_columns(self._data, columns)
                found = fit.value, fit.beta
            self._done[key] = found
        return self._done[key]

    def _from_expansion(self, columns: Ints) -> tuple[float, Floats] | None:
        """None where the steps shrink slowly, as they do far from the expansion's centre."""
        d, work, before = len(columns), self._work, np.inf
        try:
            beta, factor = self.expansion.maximum(columns)
        except np.linalg.LinAlgError:
            return None
        for _ in range(_MOST_PASSES if d else 0):
            work.beta[:d] = beta
            value = _evaluate(self._data.likelihood, work, columns)
            step = dpotrs(factor, work.gradient[:d], lower=True)[0]
            if not (np.isfinite(value) and (decrement := step @ work.gradient[:d]) < before / 4):
                break
            beta, before = beta + step, decrement
            if decrement < _TOLERANCE:
                return value + decrement / 2, beta
        return None


@kernel
def _evaluate(likelihood: Any, work: Work, columns: Ints) -> float:
    return log_likelihood(likelihood, work, columns)[0]


def row_information(data: Data, columns: Ints, beta: Floats) -> Floats:
    """v at any point, for a `RowSum`."""
    work = work_space(data.x, len(columns), data.likelihood)
    work.beta[:] = beta
    _evaluate(data.likelihood, work, columns)
    return work.v
