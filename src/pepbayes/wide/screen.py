"""Passes over all the columns, in a weighted linear model. They only say where to look."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from pepbayes.core.arrays import Bools, Floats, Ints
from pepbayes.core.matrix import Matrix
from pepbayes.core.rank import LEAST_PIVOT

_SKETCH = 48  # random directions, in which columns keep their correlations roughly
_DOUBTFUL = 1e-4  # a column that keeps less of its square than this is measured again, exactly
_CELLS_A_BLOCK = 2**20
_LEAST_RESIDUAL = 1e-4  # squared; single precision resolves no less


class Reference:
    """The intercept and the kept columns, which must be independent, as Q R."""

    def __init__(self, kept: Floats, weights: Floats) -> None:
        self.root, self.centre = np.sqrt(weights)[:, None], np.append(0, kept.mean(axis=0))
        columns = np.column_stack([np.ones(len(kept)), kept]) - self.centre
        self.q, self.r = np.linalg.qr(self.root * columns)

    def split(self, columns: Floats) -> tuple[Floats, Floats, Floats]:
        """Their means; and of the centred and weighted columns, Q'x and the residuals."""
        centre = columns.mean(axis=0)
        rest = np.subtract(columns, centre, order="F")
        rest *= self.root
        along = self.q.T @ rest
        rest -= (along.T @ self.q.T).T
        return centre, along, rest

    def unit_residuals(self, columns: Floats) -> Floats:
        rest = self.split(columns)[2]
        return rest / np.linalg.norm(rest, axis=0).clip(1e-300)


class Survey(NamedTuple):
    """Of every column."""

    sd: Floats
    length: Floats  # of its residual on the reference columns; infinite if they determine it
    sketch: Floats  # (columns, directions), if asked for

    @staticmethod
    def of(x: Matrix, reference: Reference, sketched: bool = False) -> Survey:
        k0, weights = len(reference.r), reference.root[:, 0] ** 2
        random = np.random.default_rng(0).standard_normal((len(x), _SKETCH * sketched))
        random -= reference.q @ (reference.q.T @ random)
        total, about_mean, rest = np.empty((3, x.shape[1]))
        sketch = np.empty((x.shape[1], random.shape[1]), np.float32)
        vectors = reference.root * np.column_stack([reference.q, random])
        for own, products, squares in x.products(vectors, weights):
            along = products[:k0].astype(float) ** 2
            total[own], about_mean[own] = squares, squares - along[0]
            rest[own] = squares - along.sum(axis=0)
            sketch[own] = (products[k0:] / np.sqrt((products[k0:] ** 2).sum(axis=0) + 1e-30)).T
        doubtful = np.flatnonzero(rest < _DOUBTFUL * total)
        for some in np.array_split(doubtful, 1 + len(doubtful) * len(x) // _CELLS_A_BLOCK):
            columns = x[:, some]
            _, along, residuals = reference.split(columns - columns[:1])
            rest[some] = (residuals**2).sum(axis=0)
            about_mean[some] = rest[some] + (along[1:] ** 2).sum(axis=0)
        length = np.sqrt(np.where(rest > LEAST_PIVOT * about_mean, rest, np.inf))
        return Survey(np.sqrt(about_mean / weights.sum()), length, sketch)

    @property
    def determined(self) -> Bools:
        return np.isinf(self.length)


class Gains(NamedTuple):
    """What each of a run of columns adds to the log-likelihood of a model's *bases*.

    Those are the model less each of its columns in turn, and last the model itself.
    """

    columns: slice
    model: int
    added: Floats  # (bases, columns)
    own: Floats  # by base: what the column that it lacks adds; 0 for the last
    with_residual: Floats  # each column's correlation with the model's residual


class _Fit(NamedTuple):
    """One model in single precision. Its columns and y have length 1."""

    own: Ints  # its columns' places in a cross-product matrix, of which y has the last
    inverse: Floats
    beta: Floats
    # By base: dropping a column gives back one direction, along which y has the part t.
    directions: Floats
    t: Floats
    rho: Floats

    @staticmethod
    def of(gram: Floats, own: Ints) -> _Fit:
        inverse = np.linalg.inv(gram[np.ix_(own, own)] + 1e-6 * np.eye(len(own)))
        beta, root = inverse @ gram[own, -1], np.sqrt(np.diag(inverse))
        directions = np.vstack([inverse / root[:, None], np.zeros(len(own))])
        t = np.append(beta / root, 0)[:, None]
        rho = max(1 - beta @ gram[own, -1], 1e-12) + t**2
        single: Any = [part.astype(np.float32) for part in (inverse, beta, directions, t, rho)]
        return _Fit(own, *single)

    def gains(self, cross: Floats, df: int) -> tuple[Floats, Floats, Floats]:
        """The last three fields of `Gains`, from other columns' cross-products."""
        with_own, rho = cross[self.own], self.rho
        left = np.maximum(1 - (with_own * (self.inverse @ with_own)).sum(axis=0), _LEAST_RESIDUAL)
        with_y, along = cross[-1] - self.beta @ with_own, self.directions @ with_own
        share = (with_y + along * self.t) ** 2 / ((left + along**2) * rho)
        added = -df / 2 * np.log1p(-np.minimum(share, 1 - 1e-6))
        return added, df / 2 * np.log(rho[:, 0] / rho[-1]), with_y / np.sqrt(rho[-1])


def gains(
    x: Matrix, reference: Reference, length: Floats, y: Floats, models: Sequence[Ints]
) -> Iterator[Gains]:
    """In one pass for all the models, which are lists of columns."""
    held = np.unique(np.concatenate(models))
    unit = reference.unit_residuals(np.column_stack([x[:, held], y]))
    fits = [_Fit.of(unit.T @ unit, held.searchsorted(model)) for model in models]
    for columns, products, _ in x.products(reference.root * unit):
        cross: Any = (products / length[columns]).astype(np.float32)
        for number, fit in enumerate(fits):
            yield Gains(columns, number, *fit.gains(cross, len(x) - len(reference.r)))
