"""Multiple imputation of the encoded columns, by data augmentation (Schafer 1997, chapter 5).

The columns and the response are taken as one multivariate normal. With S the centred cross-products
of the completed rows, a round draws

    P ~ Wishart(n, (S + 1e-6 S_0 / n)^-1),    mu ~ N(column means, (n P)^-1)

and then each row's missing cells given its others. S_0 is S at the start; so small a ridge only
keeps the draws finite. Rubin's rules pool the full model's fits b_t, C_t and s_t over M rounds:

    b = mean b_t,    C = mean C_t + (1 + 1/M) cov(b_t),    s^2 = mean s_t^2
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from pepbayes.core.arrays import Bools, Floats
from pepbayes.core.montecarlo import BATCHES
from pepbayes.core.progress import Progress
from pepbayes.core.rank import independent_columns, triangular_factor
from pepbayes.design import Design
from pepbayes.errors import DataError, listing
from pepbayes.linear.statistics import SufficientStatistics
from pepbayes.rows.conditional import redraw
from pepbayes.rows.full_model import FullModel
from pepbayes.space.model_space import ModelSpace

WARM_UP = 50
_FEWEST_ROUNDS, _MOST_ROUNDS = 10, 100  # kept from each chain, unless the user says
_SECONDS = 20.0  # of one core, judged from sizes
_RIDGE = 1e-6
_CELLS_AT_ONCE = 2**22


class Round(NamedTuple):
    """The state of some chains, along the first axis."""

    values: Floats  # the incomplete rows of [1, the columns, the response], centred
    factor: Floats  # of all rows


class Fits(NamedTuple):
    """The full model in each chain, on [1, the columns] less the statistics' centre."""

    estimate: Floats
    root: Floats  # of the inverse covariance
    variance: Floats  # s^2


class Pooled(NamedTuple):
    """The statistics to search, and their factors with each chain left out."""

    statistics: SufficientStatistics
    replicates: Floats
    imputations: int


class Imputer:
    """From a design with stand-ins, and the statistics of its `space.columns`."""

    def __init__(self, design: Design, statistics: SufficientStatistics, space: ModelSpace) -> None:
        self.design, self.space, self.model = design, space, FullModel.of(_centred(statistics))
        responses = np.column_stack(design.family.imputation_columns(design.response))
        self.model.require_df(responses.shape[1] + 2, "missing='impute'")
        self.columns = space.columns[self.model.independent[1:] - 1]
        self._centre = self.model.statistics.centre[self.model.independent[1:]]
        responses -= responses.mean(axis=0)
        values = np.column_stack([np.ones(len(design.x)), design.x[:, self.columns], responses])
        values[:, 1 : self.model.rank] -= self._centre
        own = np.arange(self.model.rank, values.shape[1])  # an offset may add nothing
        useful = own[np.isin(own, independent_columns(values))]
        values = values[:, [*range(self.model.rank), *useful]]

        missing = np.zeros(values.shape, np.bool_)
        missing[:, 1 : self.model.rank] = _missing_cells(design)[:, self.columns]
        self._check_observed(len(missing) - missing.sum(axis=0))
        self.incomplete = np.flatnonzero(missing.any(axis=1))
        self.values, self._missing = values, missing[self.incomplete]
        self._complete = triangular_factor(np.delete(values, self.incomplete, axis=0))
        self._start = triangular_factor(np.vstack([self._complete, values[self.incomplete]]))

    def _check_observed(self, counts: np.ndarray) -> None:
        if len(few := np.flatnonzero(counts <= len(counts))):
            raise DataError(
                f"{self.design.columns[self.columns[few[0] - 1]]!r} is observed in only "
                f"{counts[few[0]]:,} rows, too few to impute it from {len(counts) - 2:,} other "
                "columns. Leave it out of the formula."
            )

    def _check_pivots(self, factor: Floats) -> None:
        """Where the observed cells obey a relation, the rounds shrink its residual to the ridge."""
        shrunk = (np.diagonal(factor, 0, 1, 2) / np.diag(self._start)) ** 2 * len(self.values)
        if len(lost := np.flatnonzero((shrunk < 100 * _RIDGE).any(axis=0))):
            names = [*(self.design.columns[j] for j in self.columns), "the response"]
            named = listing([names[min(j, len(names)) - 1] for j in lost.tolist()])
            raise DataError(
                f"Wherever they are observed, the other columns determine {named}, so the missing "
                "cells cannot be imputed. Leave out the term that repeats others, or drop the rows."
            )

    def rounds(self, chains: int, random: np.random.Generator) -> Iterator[Round]:
        """Without end, from the stand-ins. Each round overwrites the values of the last."""
        n, d = len(self.values), self.values.shape[1] - 1
        values = np.tile(self.values[self.incomplete], (chains, 1, 1))
        complete = np.tile(self._complete, (chains, 1, 1))
        ridge = np.tile(np.sqrt(_RIDGE / n) * self._start[1:, 1:], (chains, 1, 1))
        factor = np.tile(self._start, (chains, 1, 1))
        mean, precision = np.ones((chains, d + 1)), np.zeros((chains, d + 1, d + 1))
        while True:
            bartlett = np.tril(random.standard_normal((chains, d, d)), -1)
            bartlett += np.eye(d) * np.sqrt(random.chisquare(n - np.arange(d), (chains, 1, d)))
            root = triangular_factor(np.concatenate([factor[:, 1:, 1:], ridge], axis=1))
            half = np.linalg.solve(root, bartlett)
            noise = np.linalg.solve(half.mT, random.standard_normal((chains, d, 1)))[..., 0]
            mean[:, 1:] = factor[:, 0, 1:] / factor[:, 0, :1] + noise / np.sqrt(n)
            precision[:, 1:, 1:] = half @ half.mT
            redraw(values, self._missing, mean, precision, random)
            factor = triangular_factor(np.concatenate([complete, values], axis=1))
            yield Round(values, factor)

    def _warm(self, chains: int, random: np.random.Generator) -> Iterator[Round]:
        rounds = self.rounds(chains, random)
        self._check_pivots(next(islice(rounds, WARM_UP - 1, None)).factor)
        return rounds

    def completed(self, random: np.random.Generator) -> Design:
        """The design with one draw in place of the stand-ins."""
        model, x = self.model, self.design.x.copy(order="F")
        values = next(self._warm(1, random)).values[0, :, : model.rank]
        every = values @ model.inverse @ model.rows[:, 1:-1] + model.statistics.centre[1:-1]
        cells = np.ix_(self.incomplete, self.space.columns)
        x[cells] = np.where(_missing_cells(self.design)[cells], every, x[cells])
        return replace(self.design, x=x)

    def least_squares(self, state: Round) -> Fits:
        """The fits of a linear model."""
        k = self.model.rank
        root, variance = state.factor[:, :k, :k], state.factor[:, k, k] ** 2 / self.model.df
        estimate = np.linalg.solve(root, state.factor[:, :k, k, None])[..., 0]
        return Fits(estimate.astype(float), root / np.sqrt(variance)[:, None, None], variance)

    def pooled(
        self,
        fit: Callable[[Round], Fits],
        imputations: int | None,
        random: np.random.Generator,
        shown: bool,
        seconds_per_fit: float = 0.0,
    ) -> Pooled:
        """Run `BATCHES` chains, as many at once as memory allows."""
        model, cells = self.model, self._missing.size
        seconds = BATCHES * (seconds_per_fit + 2e-9 * cells * (model.rank + 20))
        affordable = int(np.clip(_SECONDS / seconds, _FEWEST_ROUNDS, _MOST_ROUNDS))
        kept = -(-imputations // BATCHES) if imputations else affordable
        theta = np.empty((BATCHES, kept, model.rank))
        within, variance = np.zeros((BATCHES, model.rank, model.rank)), np.zeros(BATCHES)
        step = max(1, _CELLS_AT_ONCE // max(cells, 1))
        with Progress("Imputing", shown) as progress:
            for chains in np.split(np.arange(BATCHES), range(step, BATCHES, step)):
                for t, state in enumerate(islice(self._warm(len(chains), random), kept)):
                    fits = fit(state)
                    half = np.linalg.solve(fits.root.mT, model.root.T)
                    theta[chains, t] = fits.estimate @ model.root.T
                    within[chains] += half.mT @ half / kept
                    variance[chains] += fits.variance / kept
                    progress.update((chains[0] + len(chains) * (t + 1) / kept) / BATCHES)
                self._check_pivots(state.factor)

        def rubin(chains: Bools) -> SufficientStatistics:
            each = theta[chains].reshape(-1, model.rank)
            covariance = within[chains].mean(axis=0) + (1 + 1 / len(each)) * np.cov(each.T)
            return model.summary(each.mean(axis=0), covariance, np.sqrt(variance[chains].mean()))

        whole, others = rubin(np.ones(BATCHES, np.bool_)), list(map(rubin, np.eye(BATCHES) == 0))
        whole = replace(whole, rho_bound=min(each.least_rho for each in others))
        return Pooled(whole, np.array([each.factor for each in others]), BATCHES * kept)


def _centred(statistics: SufficientStatistics) -> SufficientStatistics:
    """The same, about the means."""
    factor, centre = statistics.factor.copy(), statistics.centre.copy()
    centre[1:] += factor[0, 1:] / factor[0, 0]
    factor[0, 1:] = 0
    return replace(statistics, factor=factor, centre=centre)


def _missing_cells(design: Design) -> Bools:
    """A missing value blanks every column that is made from it."""
    cells, start = np.zeros(design.x.shape, np.bool_), 0
    for block in design.encoder.blocks:
        names = {name for factor in block.factors for name in factor.expression.variables}
        for name in names.intersection(design.missing):
            cells[design.missing[name], start : start + len(block.columns)] = True
        start += len(block.columns)
    return cells
