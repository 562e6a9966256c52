"""What groups leave of the rows: their means, and the rows less those means."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from pepbayes.core.arrays import Bools, Floats, Ints
from pepbayes.core.rank import LEAST_PIVOT, triangular_factor
from pepbayes.design import Design
from pepbayes.errors import DataError
from pepbayes.linear.statistics import SufficientStatistics, augmented, row_blocks
from pepbayes.space.model_space import ModelSpace


@dataclass(frozen=True)
class GroupMeans:
    """One row for each group. Means are weighted, and y is less its offset."""

    weight: Floats  # the sum of its rows' weights
    x: Floats  # (groups, the design's columns)
    y: Floats
    single: Bools  # whether it has only one row of the data

    @staticmethod
    def of(design: Design) -> GroupMeans | None:
        """None if the design has no groups."""
        if design.groups is None:
            return None
        groups, response = design.groups.astype(np.intp), design.response
        weights = np.ascontiguousarray(response.weights)
        total, equal = np.bincount(groups, weights), (weights == 1).all()

        def mean(values: Floats) -> Floats:
            return np.bincount(groups, values if equal else weights * values) / total

        x = np.array([*map(mean, design.x.T)]).reshape(-1, len(total)).T
        distinct = np.bincount(groups, np.diff(design.rows, prepend=-1) > 0)
        return GroupMeans(total, x, mean(response.y - response.offset), distinct == 1)

    @property
    def overall(self) -> Floats:
        """The mean of each of the design's columns."""
        return self.weight @ self.x / self.weight.sum()

    def between(self, columns: Ints) -> tuple[Floats, Floats]:
        """[1, the columns, y] of each group less a centre; and that centre, the overall mean."""
        means = augmented(self.x, self.y, columns)
        centre = self.weight @ means / self.weight.sum()
        centre[0] = 0
        return means - centre, centre

    def within(self, design: Design, space: ModelSpace) -> SufficientStatistics:
        """Those of the rows less their groups' means, plus the overall mean."""
        assert design.groups is not None
        columns, response, n = space.columns, design.response, len(design.x)
        between, centre = self.between(columns)
        means = np.ascontiguousarray(between + centre)[:, 1:]
        y, width = response.y - response.offset, len(centre)
        factor = np.empty((0, width - 1))
        for rows in row_blocks(n, width):
            block = augmented(design.x[rows], y[rows], columns)[:, 1:]
            block -= means[design.groups[rows]]
            block *= np.sqrt(response.weights[rows, None])
            factor = triangular_factor(np.vstack([factor, block]))
        # What is left of a column is judged against its length before the means were taken off.
        left = (factor**2).sum(axis=0)
        factor *= left > LEAST_PIVOT * (left + self.weight @ between[:, 1:] ** 2)
        if not factor[:, -1].any():
            encoder = design.encoder
            raise DataError(
                f"The response {encoder.response.name!r} is constant within each "
                f"{encoder.structure.group!r}. Analyse one row for each instead."
            )
        if (rank := n - len(means)) < len(factor):  # the other rows hold only rounding
            basis = np.linalg.svd(factor / np.sqrt(left).clip(1e-300))[0][:, :rank]
            factor = triangular_factor(basis.T @ factor)
        factor = np.pad(factor, ((1, 0), (1, 0)))
        factor[0, 0] = np.sqrt(self.weight.sum())
        return SufficientStatistics(n, space.reference_width, factor, centre, len(means) - 1)

    def total(self, within: SufficientStatistics, columns: Ints) -> SufficientStatistics:
        """Those of the rows as they are."""
        between = self.between(columns)[0] * np.sqrt(self.weight[:, None])
        factor = triangular_factor(np.vstack([within.factor[1:], between]))
        return replace(within, factor=factor, absorbed=0)

    def without_rows(self, coefficients: Floats) -> GroupMeans:
        """The means of a group of one row are that row, so it keeps only its residual."""
        x = np.where(self.single[:, None], self.overall, self.x)
        return replace(self, x=x, y=self.y + (x - self.x) @ coefficients[1:])
