"""Draws of the coefficients from the expansion, where the rows are many.

With J as the prior the posterior mean is the estimate, and the law around it is normal but for a
skewness of about one over the root of the events that inform a column. Where that is not small, as
for a rare level, those few rows keep their exact likelihood and the usual sampler runs.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dtrtrs

from pepbayes.core.arrays import Bools, Floats, Ints
from pepbayes.core.jit import implements
from pepbayes.core.montecarlo import BATCHES
from pepbayes.families.base import Family, Response
from pepbayes.families.likelihood import RowSum, Work, information, log_likelihood, null_model
from pepbayes.likelihood.data import Data, columns_of
from pepbayes.likelihood.newton import fit_columns
from pepbayes.likelihood.tall.expansion import Expansion, Refits, row_information
from pepbayes.space.models import Models

_CHECKED = 32  # models
_MOST_SKEWNESS = 0.1  # which moves the end of a 95% interval by 0.05 standard deviations
_MOST_SCATTER = 0.25  # of the estimates' errors about their mean, in standard deviations
_ROWS_A_BLOCK = 2048


class _Mixed(NamedTuple):
    """The exact likelihood of some rows, and the expansion of the others."""

    rows: RowSum
    rest: Expansion


@implements(log_likelihood, _Mixed)
def _log_likelihood(m: _Mixed, work: Work, columns: Ints) -> tuple[float, float]:
    value, rounding = log_likelihood(m.rows, work, columns)
    for j in range(len(columns)):
        b, product = m.rest.b[columns[j]], 0.0
        for k in range(len(columns)):
            product += m.rest.H[columns[j], columns[k]] * work.beta[k]
        work.gradient[j] += b - product
        value += (b - product / 2) * work.beta[j]
        rounding += 1e-13 * abs(b * work.beta[j])
    return value, rounding


@implements(information, _Mixed)
def _information(m: _Mixed, work: Work, columns: Ints) -> None:
    information(m.rows, work, columns)
    for j in range(len(columns)):
        for k in range(j + 1):
            work.factor[j, k] += m.rest.H[columns[j], columns[k]]


@implements(null_model, _Mixed)
def _null_model(m: _Mixed, work: Work) -> float:
    null_model(m.rows, work)
    return -np.inf


class NormalDraws(NamedTuple):
    """The arrays go by the rows of `Data.x`."""

    expansion: Expansion
    constant: float  # of the expansion
    shift: Floats  # the mean error of its estimates, in the models checked
    shift_error: Floats
    skewed: Bools
    for_skewed: Data  # what to sample a model on, if it has such a column

    @staticmethod
    def of(data: Data, family: Family, response: Response, drawn: Models) -> NormalDraws | None:
        """For the models of the draws; None if they are too unlike for one expansion.

        `response` is that of the rows of `data.x`.
        """
        used, size = columns_of(data, np.unique(drawn)), len(data.x)
        checked = [columns_of(data, model) for model in drawn[:: max(len(drawn) // _CHECKED, 1)]]
        centre = np.zeros(size)
        centre[checked[0]] = fit_columns(data, checked[0]).beta
        refits = Refits(data, Expansion.at(data.likelihood, centre, used))
        estimates = np.full((len(checked), size), np.nan)
        for estimate, columns in zip(estimates, checked, strict=True):
            estimate[columns] = refits(columns)[1]
        centre, held = np.nan_to_num(estimates).mean(axis=0), ~np.isnan(estimates)
        expansion = Expansion.at(data.likelihood, centre, used)

        misses, sd = np.zeros((2, *estimates.shape))
        for m, columns in enumerate(checked):
            beta, factor = expansion.maximum(columns)
            misses[m, columns] = estimates[m, columns] - beta
            sd[m, columns] = np.linalg.norm(dtrtrs(factor, np.eye(len(beta)), True)[0], axis=0)
        skewed, rows = _skewed(data, expansion, centre, used)
        counts = held.sum(axis=0).clip(1)
        shift = (misses := misses * ~skewed).sum(axis=0) / counts
        scatter = np.sqrt(((misses - shift) ** 2 * held).sum(axis=0) / counts)
        if (scatter > _MOST_SCATTER * sd.sum(axis=0) / counts).any():
            return None
        constant = refits(columns)[0] - float(expansion.b[columns] @ beta) / 2
        mixed = _mixed(data, family, response, expansion, centre, used, rows)
        return NormalDraws(expansion, constant, shift, scatter / np.sqrt(counts), skewed, mixed)

    def batch_shift(self, random: np.random.Generator) -> Floats:
        """One batch's own `shift`, so that the spread between batches shows its error too."""
        return random.normal(self.shift, self.shift_error * np.sqrt(BATCHES))

    def top(self, columns: Ints) -> float:
        """sup l, well enough to draw g."""
        beta = self.expansion.maximum(columns)[0]
        return self.constant + float(self.expansion.b[columns] @ beta) / 2

    def draw(self, columns: Ints, powers: Floats, random: np.random.Generator) -> Floats:
        """A row for each power of the likelihood, for a model without skewed columns."""
        beta, factor = self.expansion.maximum(columns)
        noise = random.standard_normal((len(columns), len(powers))) / np.sqrt(powers)
        return beta + dtrtrs(factor, noise, lower=True, trans=1)[0].T


def _skewed(data: Data, expansion: Expansion, centre: Floats, used: Ints) -> tuple[Bools, Bools]:
    """The columns whose posterior is not near normal, and the rows that make them so.

    When a coefficient moves by one standard deviation and the others follow, eta moves by D. The
    skewness is the sum of v' D^3 over the rows, and the sum of v D^4 bounds the excess kurtosis.
    """
    own = centre[used]
    v = row_information(data, used, own)
    slope = (row_information(data, used, own + 1e-4 * (used == 0)) - v) / 1e-4
    inverse = np.linalg.inv(expansion.H[np.ix_(used, used)])
    directions, (skewness, kurtosis) = (
        inverse / np.sqrt(np.diag(inverse))[:, None],
        np.zeros((2, len(used))),
    )
    far = np.zeros((len(used), len(v)), np.bool_)
    wall = np.zeros(len(used), np.bool_)  # a row that fits perfectly here, but not close by
    for start in range(0, len(v), _ROWS_A_BLOCK):
        rows = slice(start, start + _ROWS_A_BLOCK)
        D = directions @ data.x[used, rows]
        square = D * D
        skewness += (square * D) @ slope[rows]
        kurtosis += (square * square) @ v[rows]
        far[:, rows] = square > _MOST_SKEWNESS**2
        wall |= square.max(axis=1) > 1
    skewed = np.zeros(len(centre), np.bool_)
    skewed[used] = wall | (np.abs(skewness) > _MOST_SKEWNESS) | (kurtosis > 4 * _MOST_SKEWNESS**2)
    return skewed, np.asarray(far[skewed[used]].any(axis=0))


def _mixed(
    data: Data,
    family: Family,
    response: Response,
    whole: Expansion,
    centre: Floats,
    used: Ints,
    rows: Bools,
) -> Data:
    if not 0 < rows.mean() < 0.5:
        return data
    x = np.ascontiguousarray(data.x[:, rows])
    with np.errstate(all="ignore"):  # these rows alone may have no null model
        exact = family.likelihood(x, response[rows])._replace(intercept=data.likelihood.intercept)
    part = Expansion.at(exact, centre, used)
    likelihood = _Mixed(exact, Expansion(whole.b - part.b, whole.H - part.H))
    return data._replace(likelihood=likelihood, x=x, w=data.w[rows], near=data.near[rows])
