"""A summary search: the linear search on the full model's estimate b and an honest covariance C.

With K the full model's rank, s its residual SD and T'T = C^-1, the search gets the factor

    s * [ T   T b         ]
        [ 0   sqrt(n - K) ]

Under the classical C that is the data's own factor. Dependent columns follow from the others.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.rank import independent_columns, triangular_factor
from pepbayes.errors import DataError
from pepbayes.linear.statistics import SufficientStatistics


@dataclass(frozen=True)
class FullModel:
    """Its coefficients are *whitened*: theta = R b, with R the factor of its own columns."""

    statistics: SufficientStatistics
    independent: Ints  # of the statistics' columns, from the intercept on
    rows: Floats  # every column and y, in an orthonormal basis of the independent ones
    residual: float  # sqrt(RSS)

    @staticmethod
    def of(statistics: SufficientStatistics) -> FullModel:
        factor = statistics.factor
        slopes = np.arange(factor.shape[1] - 2)
        if not statistics.full_rank:
            slopes = slopes[independent_columns(factor[1:, 1:-1] * statistics.varies)]
        independent = np.append(0, 1 + slopes)
        basis = np.linalg.qr(factor[:, independent])[0]
        rows = basis.T @ factor
        residual = float(np.linalg.norm(factor[:, -1] - basis @ rows[:, -1]))
        return FullModel(statistics, independent, rows, residual)

    @property
    def rank(self) -> int:
        """K, with the intercept but without absorbed groups."""
        return len(self.independent)

    @property
    def df(self) -> int:
        return self.statistics.n - self.statistics.absorbed - self.rank

    @property
    def sd(self) -> float:
        """s."""
        return self.residual / np.sqrt(self.df)

    @property
    def root(self) -> Floats:
        """R."""
        return self.rows[:, self.independent]

    @cached_property
    def inverse(self) -> Floats:
        """R^-1."""
        return solve_triangular(self.root, np.eye(self.rank))

    def require_df(self, least: int, option: str) -> None:
        """Refuse a full model that cannot be fitted."""
        if self.df < least:
            raise DataError(
                f"{option} rests on the model with every term, but its "
                f"{self.rows.shape[1] - 1:,} coefficients are too many for "
                f"{self.statistics.n - self.statistics.absorbed:,} degrees of freedom. "
                "Offer fewer terms."
            )

    def summary(self, theta: Floats, covariance: Floats, sd: float) -> SufficientStatistics:
        """The statistics to search, from the estimate of theta, its covariance and s."""
        rows = np.column_stack([self.rows[:, :-1], theta])
        rows = sd * solve_triangular(np.linalg.cholesky(covariance), rows, lower=True)
        factor = np.zeros(self.statistics.factor.shape)
        factor[: self.rank], factor[-1, -1] = triangular_factor(rows), sd * np.sqrt(self.df)
        return replace(self.statistics, factor=factor)
