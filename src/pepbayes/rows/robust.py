"""The jackknife covariance of the full model, floored at the classical one.

With the weighted columns X = QR, the residuals e, and j a row or a cluster,

    u_j = (I - Q_j'Q_j)^-1 Q_j' e_j,    sum u_j u_j' / s^2 = U diag(l) U'
    C = s^2 R^-1 U diag(max(l, 1)) U' R^-T

R^-1 u_j is what leaving j out takes from the estimate, so without the floor C is HC3 or CR3.
The floor matters where a few rows decide a coefficient: their residuals may be small by chance.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.text import Remark
from pepbayes.design import Design
from pepbayes.design.structure import RowStructure
from pepbayes.errors import DataError, listing
from pepbayes.io.settings import option
from pepbayes.linear.statistics import SufficientStatistics, augmented, row_blocks
from pepbayes.rows.full_model import FullModel
from pepbayes.rows.groups import GroupMeans
from pepbayes.space.model_space import ModelSpace

_SINGULAR = 1e-12  # below this, 1 - leverage is 0: the row or cluster alone decides a coefficient
_CELLS_A_BLOCK = 2**18
_CLUSTERS_PER_COLUMN = 3
_NOTABLE_RATIO = 2.0
_FEWEST_DF_FOR_ADVICE = 10


@dataclass(frozen=True)
class LeastSquares:
    """A weighted fit of y on some columns of x, with its rows. `groups` are absorbed."""

    model: FullModel
    x: Floats
    y: Floats
    weights: Floats
    columns: Ints
    groups: tuple[Floats, Ints] | None = None  # `GroupMeans.origins`, and each row's group

    @staticmethod
    def of(
        design: Design,
        statistics: SufficientStatistics,
        columns: Ints,
        absorbed: GroupMeans | None = None,
    ) -> LeastSquares:
        """For a linear model, given the statistics of its columns."""
        response = design.response
        groups = (absorbed.origins(columns), response.stratum.astype(np.intp)) if absorbed else None
        rows = design.x, response.y - response.offset, response.weights
        return LeastSquares(FullModel.of(statistics), *rows, columns, groups)

    def _whitened(self, at: Any) -> tuple[Floats, Floats]:
        """Some rows of Q, and their residuals."""
        model, block = self.model, augmented(self.x[at], self.y[at], self.columns)
        block -= self.groups[0][self.groups[1][at]] if self.groups else model.statistics.centre
        block *= np.sqrt(self.weights[at, None])
        q = block[:, model.independent] @ model.inverse
        return q, block[:, -1] - q @ model.rows[:, -1]

    def _by_row(self) -> Iterator[Floats]:
        for rows in row_blocks(len(self.y), self.model.rank):
            q, e = self._whitened(rows)
            yield q * (e * _reciprocal(1 - np.einsum("ij,ij->i", q, q)))[:, None]

    def _by_cluster(self, clusters: Ints) -> Iterator[Floats]:
        """Clusters of one size go together. Each needs the smaller of Q'Q and QQ'."""
        order, sizes, k = (
            np.argsort(clusters, kind="stable"),
            np.bincount(clusters),
            self.model.rank,
        )
        for size in np.unique(sizes):
            starts = (sizes.cumsum() - sizes)[sizes == size]
            step = max(1, _CELLS_A_BLOCK // (size * k))
            for some in np.split(starts, range(step, len(starts), step)):
                q, e = self._whitened(order[(some[:, None] + np.arange(size)).ravel()])
                q, e = q.reshape(-1, size, k), e.reshape(-1, size, 1)
                u = q.mT @ _solve(q @ q.mT, e) if size < k else _solve(q.mT @ q, q.mT @ e)
                yield u[..., 0]

    def jackknife(self, clusters: Ints | None = None) -> Floats:
        """The sum of u u': the covariance of the whitened estimate, without the floor."""
        changes = self._by_row() if clusters is None else self._by_cluster(clusters)
        return sum((u.T @ u for u in changes), np.zeros((self.model.rank,) * 2))

    def summary(
        self, structure: RowStructure, clusters: Ints | None, sd: float | None = None
    ) -> tuple[SufficientStatistics, list[str]]:
        """The statistics to search, and notes. `sd` is s, where that is known."""
        model = self.model
        notes = _notes(structure, clusters, model.rank)
        model.require_df(1, structure.names[-1])
        sd = sd or model.sd
        ratios, axes = np.linalg.eigh(self.jackknife(clusters) / sd**2)
        covariance = sd**2 * (axes * np.maximum(ratios, 1)) @ axes.T
        return model.summary(model.rows[:, -1], covariance, sd), notes


def _reciprocal(values: Floats) -> Floats:
    return (values > _SINGULAR) / np.maximum(values, _SINGULAR)


def _solve(leverage: Floats, right: Floats) -> Floats:
    """(I - leverage)^+ right, for a stack. The traces add up to K, so few can be singular."""
    rest, out = np.eye(leverage.shape[1]) - leverage, np.empty(right.shape)
    regular = np.trace(leverage, axis1=1, axis2=2) < 0.9
    out[regular] = np.linalg.solve(rest[regular], right[regular])
    values, axes = np.linalg.eigh(rest[~regular])
    out[~regular] = axes * _reciprocal(values)[:, None] @ (axes.mT @ right[~regular])
    return out


def _notes(structure: RowStructure, clusters: Ints | None, rank: int) -> list[str]:
    """Also refuses too few clusters."""
    if clusters is None:
        return [
            Remark(
                "Errors are robust: they come from leaving one row at a time out of the full "
                "model, and are never below the classical ones."
            )
        ]
    count, name = int(clusters.max()) + 1, structure.cluster
    if count <= rank:
        raise DataError(
            f"cluster={name!r} needs more clusters than the full model has coefficients, but "
            f"there are {count:,} and {rank:,}. Offer fewer terms; in a linear model, absorb a "
            f"factor that lies within clusters, or use (1 | {name})."
        )
    few = (
        f"With only {count:,} clusters for {rank:,} coefficients, useless terms enter more often "
        "than their probabilities say, and intervals are too short."
    )
    said = Remark(f"Errors are robust to any dependence within a {name} ({count:,} in all).")
    return [said, *[few] * (count < _CLUSTERS_PER_COLUMN * rank)]


def advice(
    design: Design, statistics: SufficientStatistics, space: ModelSpace, leading: Ints
) -> list[str]:
    """For a plain linear fit: a note if the option would change a leading term's variance much.

    The variances are those in the model of the `leading` free terms, which even wide data can fit.
    """
    term, k0 = np.repeat(np.arange(space.n_free), space.rules.width), space.reference_width
    own = np.append(np.full(k0 - 1, -1), term)
    places = np.flatnonzero((own < 0) | np.isin(own, leading))
    if not len(leading) or statistics.n - len(places) <= _FEWEST_DF_FOR_ADVICE:
        return []
    fit = LeastSquares.of(design, statistics.subset(places, k0), space.columns[places])
    covariance, ratios = fit.jackknife() / fit.model.sd**2, {}
    term_of = np.append(-1, own[places])[fit.model.independent]
    for j in np.unique(term_of[term_of >= 0]):
        basis = np.linalg.qr(fit.model.inverse[term_of == j].T)[0]
        ratios[space.free_terms[j].name] = np.trace(basis.T @ covariance @ basis) / basis.shape[1]
    if not (far := [f"{name} ({r:.1f} times)" for name, r in ratios.items() if r > _NOTABLE_RATIO]):
        return []
    return [
        f"The robust variance is far above the classical one for {listing(far)}, so unequal "
        "variances or a few outlying rows may account for the evidence. Check with "
        f"{option('errors', 'robust')}."
    ]
