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
    overall: Floats  # the mean of each column over all rows

    @staticmethod
    def of(design: Design) -> GroupMeans:
        response, group = design.response, design.response.stratum.astype(np.intp)
        weights = np.ascontiguousarray(response.weights)
        total, equal = np.bincount(group, weights).astype(float), (weights == 1).all()

        def mean(values: Floats) -> Floats:
            return np.bincount(group, values if equal else weights * values) / total

        x = np.array([*map(mean, design.x.T)]).reshape(-1, len(total)).T
        distinct = np.bincount(group, np.diff(design.rows, prepend=-1) > 0)
        y = mean(response.y - response.offset)
        return GroupMeans(total, x, y, distinct == 1, total @ x / total.sum())

    def origins(self, columns: Ints) -> Floats:
        """What to take from [1, the columns, y] in each group's rows."""
        means = np.ascontiguousarray(augmented(self.x, self.y, columns))
        means[:, 0] = 0
        return means

    def between(self, columns: Ints, centre: Floats) -> Floats:
        """The weighted [1, the columns, y] - centre of each group."""
        return (augmented(self.x, self.y, columns) - centre) * np.sqrt(self.weight[:, None])

    def within(self, design: Design, space: ModelSpace) -> SufficientStatistics:
        """Those of the rows less their groups' means, plus the overall mean."""
        columns, response, n = space.columns, design.response, len(design.x)
        origins, y = self.origins(columns), response.y - response.offset
        centre, width = self.weight @ origins / self.weight.sum(), origins.shape[1]
        factor = np.empty((0, width - 1))
        for rows in row_blocks(n, width):
            block = augmented(design.x[rows], y[rows], columns)
            block -= np.asfortranarray(origins.take(response.stratum[rows].astype(np.intp), axis=0))
            block *= np.sqrt(response.weights[rows, None])
            factor = triangular_factor(np.vstack([factor, block[:, 1:]]))
        # What is left of a column is judged against its length before the means were taken off.
        left = (factor**2).sum(axis=0)
        factor *= left > LEAST_PIVOT * (left + self.weight @ (origins - centre)[:, 1:] ** 2)
        if not factor[:, -1].any():
            raise DataError(
                f"The response {design.encoder.response.name!r} is constant within each "
                f"{design.encoder.structure.group!r}. Analyse one row for each instead."
            )
        if (rank := n - len(origins)) < len(factor):  # the other rows hold only rounding
            basis = np.linalg.svd(factor / np.sqrt(left).clip(1e-300), full_matrices=False)[0]
            factor = triangular_factor(basis[:, :rank].T @ factor)
        factor = np.pad(factor, ((1, 0), (1, 0)))
        factor[0, 0] = np.sqrt(self.weight.sum())
        return SufficientStatistics(n, space.reference_width, factor, centre, len(origins) - 1)

    def total(self, within: SufficientStatistics, columns: Ints) -> SufficientStatistics:
        """Those of the rows as they are."""
        between, factor = self.between(columns, within.centre), within.factor[1:]
        for rows in row_blocks(*between.shape):
            factor = triangular_factor(np.vstack([between[rows], factor]))
        return replace(within, factor=factor, absorbed=0)

    def within_columns(self, x: Floats, group: Floats) -> Floats:
        """New rows as dependencies within groups see them: moved to the overall mean."""
        at = group.astype(np.intp)
        return self.overall + (x - self.x[at]) * ~self.single[at, None]

    def without_rows(self, coefficients: Floats) -> GroupMeans:
        """The means of a group of one row are that row, so it keeps only its residual."""
        x = np.where(self.single[:, None], self.overall, self.x)
        return replace(self, x=x, y=self.y + (x - self.x) @ coefficients[1:])
