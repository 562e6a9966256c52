"""EP and PEP priors whose imaginary design is a subset of the real rows.

With X* a subset's rows, beta ~ N(0, g sigma^2 V), V = (X*'X*)^-1 and g = delta/t. With eigenpairs
(l_i, u_i) of X V X', c_i = u_i'y and s_i = g l_i / (1 + g l_i):

    BF(g) = prod_i (1 - s_i)^(1/2) * (rho + sum_i (1 - s_i) c_i^2)^(-(n - k0)/2)

and, along u_i, the fit is N(s_i c_i, s_i sigma^2). BF is averaged over t and over the subsets.
Units are those of `SufficientStatistics.tested`.
"""

from __future__ import annotations

import numbers
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import betaln, logsumexp, softmax

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.montecarlo import BATCHES
from pepbayes.core.rank import LEAST_PIVOT, triangular_factor
from pepbayes.design import Design
from pepbayes.errors import DataError, OptionError
from pepbayes.linear.routes import Conditionals, Draws, RatioRoute
from pepbayes.linear.statistics import SufficientStatistics, augmented
from pepbayes.priors import PEP
from pepbayes.search import chain
from pepbayes.search.cache import cached
from pepbayes.search.moments import Moments
from pepbayes.search.support import Mixture
from pepbayes.space.model_space import ModelSpace
from pepbayes.space.models import Models, distinct

_ATTEMPTS_FOR_EACH_SUBSET = 200


def training_factors(
    design: Design,
    space: ModelSpace,
    statistics: SufficientStatistics,
    prior: PEP,
    random: np.random.Generator,
) -> Floats:
    """For each subset, R of its free columns less their fit on its own reference columns."""
    n, k0, full = statistics.n, statistics.k0, 1 + len(space.columns)
    n_star = training_size(prior, n, full)
    if not full < n_star <= n:
        raise OptionError(
            f"A training subset needs more rows than the full model has columns ({full}), and no "
            f"more than the data have ({n}), but it would have {n_star}. "
            "The priors 'pep' and 'intrinsic' have no such limit."
        )

    def factor_of(rows: Ints) -> Floats | None:
        block = augmented(design.x[rows], design.response.y[rows], space.columns)
        block = (block - statistics.centre) * np.sqrt(design.response.weights[rows, None])
        factor = triangular_factor(block[:, :-1])
        if (
            np.diag(factor)[1:] ** 2 * n / n_star < LEAST_PIVOT * statistics.lengths[1:-1] ** 2
        ).any():
            return None
        return factor[k0:, k0:] / statistics.scale[:-1]

    factors = []
    if isinstance(prior.subsets, numbers.Integral):
        wanted = int(prior.subsets) if n_star < n else 1
        for _ in range(wanted * _ATTEMPTS_FOR_EACH_SUBSET):
            if (factor := factor_of(random.choice(n, n_star, replace=False))) is not None:
                factors.append(factor)
            if len(factors) == wanted:
                return np.array(factors)
        raise DataError(
            f"Hardly any subset of {n_star} rows gives the full model full rank: some columns are "
            "dependent, or some level is rare. Raise n_star, or use the prior 'intrinsic'."
        )
    for number, rows in enumerate(np.array(prior.subsets), start=1):
        if (absent := np.setdiff1d(rows, design.rows)).size:
            raise DataError(
                f"Training subset {number} holds the row at position {absent[0]}, which is not in "
                "the data or was dropped for a missing value."
            )
        if (factor := factor_of(np.searchsorted(design.rows, rows))) is None:
            raise DataError(f"On training subset {number} the full model is rank deficient.")
        factors.append(factor)
    return np.array(factors)


def training_size(prior: PEP, n: int, full: int) -> int:
    """n*, for data with n rows and a full model of `full` columns."""
    if isinstance(prior.subsets, tuple):
        if prior.n_star not in (None, "minimal", len(prior.subsets[0])):
            raise OptionError(f"n_star is {prior.n_star}, but the subsets have another length.")
        return len(prior.subsets[0])
    return full + 1 if prior.n_star == "minimal" else prior.n_star or n


class _Grid(NamedTuple):
    """One model's posterior over (subset, node of g)."""

    columns: Ints
    log_weight: Floats  # (subsets, nodes): sums to a subset's Bayes factor
    g: Floats  # (nodes,)
    s: Floats  # (subsets, nodes, columns)
    c: Floats  # (subsets, columns)
    residual: Floats  # (subsets, nodes): the bracket in BF(g)
    to_beta: Floats  # (subsets, columns, columns): from the fit along each u_i to coefficients
    df: float


@dataclass(frozen=True)
class TrainingRoute:
    """The counterpart of `RatioRoute`, which it leans on for least squares."""

    plain: RatioRoute
    prior: PEP
    factors: Floats

    @property
    def batches(self) -> int:
        """How many independent estimates the subsets give; 1 if they are not random."""
        return 1 if isinstance(self.prior.subsets, tuple) else min(BATCHES, len(self.factors))

    def _by_batch(self) -> list[Ints]:
        return np.array_split(np.arange(len(self.factors)), self.batches)

    def _grid(self, model: Ints, fineness: int = 1) -> _Grid:
        bayes_factor = self.plain.bayes_factor
        columns, inverse, fit, rho = self.plain.factorise(model)
        _, singular, rotation = np.linalg.svd(
            self.factors[:, :, columns] @ inverse, full_matrices=False
        )
        eigenvalues, c = singular[:, None] ** -2, rotation @ fit
        n_star = training_size(
            self.prior, bayes_factor.n, bayes_factor.k0 + bayes_factor.candidates
        )
        law = self.prior.training_law(bayes_factor.comparison(len(columns), rho), n_star)
        least, _, a, b, extra_rows = (float(np.asarray(value)) for value in law)
        df = bayes_factor.n + extra_rows - bayes_factor.k0

        def on(z: Floats, step: float) -> _Grid:  # z = log((1 - t)/t)
            g = least * (1 + np.exp(z))
            rest = 1 / (1 + g[:, None] * eigenvalues)
            residual = rho + (rest @ c[..., None] ** 2)[..., 0]
            log_prior = a * z - (a + b) * np.logaddexp(0, z) - betaln(a, b) + np.log(step)
            log_weight = log_prior + (np.log(rest).sum(axis=2) - df * np.log(residual)) / 2
            to_beta = inverse @ rotation.transpose(0, 2, 1)
            return _Grid(columns, log_weight, g, 1 - rest, c, residual, to_beta, df)

        # The log integrand curves by no more than this allows; zoom in on where the mass is.
        step = min(0.35, 0.7 / np.sqrt((a + b) / 4 + min(df / 8, len(columns) + a + b))) / fineness
        low, high = (
            -3 - 25 / a,
            30 + 25 / (b + 0.5) - np.log(rho * min(least * eigenvalues.min(initial=1), 1)),
        )
        while high - low > 64 * step:
            z, coarse = np.linspace(low, high, 25, retstep=True)
            height = on(z, 1).log_weight.max(axis=0)
            held = z[height > height.max() - 22]
            low, high = held[0] - coarse, held[-1] + coarse
            if len(held) > 8:
                break
        return on(np.arange(low, high, step), step)

    def log_bf(self, models: Models) -> Floats:
        """A row for each model: its log Bayes factor, then that without each batch of subsets."""
        used = np.ones((1 + self.batches * (self.batches > 1), len(self.factors)))
        for row, batch in zip(used[1:], self._by_batch(), strict=False):
            row[batch] = 0
        log_bf = np.zeros((len(models), len(used)))
        for row, model in zip(log_bf, models, strict=True):
            if (model >= 0).any():
                by_subset = logsumexp(self._grid(model).log_weight, axis=1)
                row[:] = logsumexp(by_subset, b=used / used.sum(axis=1, keepdims=True), axis=1)
        return log_bf

    def moments(self, contrasts: Floats, noise_factors: Floats, mixture: Mixture) -> Moments:
        """As `RatioRoute.moments`, with one estimate for each batch of subsets."""
        parts, first = [], len(contrasts)
        for model, prob in zip(mixture.models, mixture.prob, strict=True):
            grid = self._grid(model)
            by_node = softmax(grid.log_weight, axis=1)[..., None]
            sigma_squared = by_node * grid.residual[..., None] / max(grid.df - 2, 1)
            outputs = np.concatenate(
                [contrasts[:, grid.columns] @ grid.to_beta, grid.to_beta], axis=1
            )
            means = (grid.s * grid.c[:, None]) @ outputs.transpose(0, 2, 1)
            mean = (by_node * means).sum(axis=1, keepdims=True)
            variance = (by_node * (means - mean) ** 2).sum(axis=1)
            variance += np.einsum("sok,sk->so", outputs**2, (sigma_squared * grid.s).sum(axis=1))
            variance[:, :first] += sigma_squared.sum(axis=1) * noise_factors
            wide = np.zeros((3, len(mean), first + contrasts.shape[1]))
            places = np.append(np.arange(first), first + grid.columns)
            wide[:, :, places] = mean[:, 0], variance, np.ones_like(variance)
            weight = prob * softmax(logsumexp(grid.log_weight, axis=1))[:, None]
            batches = [
                Moments(weight[batch], *wide[:, batch]).pooled() for batch in self._by_batch()
            ]
            parts.append(Moments.stacked(batches))
        return Moments.stacked(parts).pooled()

    def conditionals(self, model: Ints, count: int, random: np.random.Generator) -> Conditionals:
        """For `count` draws of a subset and g."""
        grid = self._grid(model, fineness=2)
        cells = random.choice(grid.log_weight.size, count, p=softmax(grid.log_weight).ravel())
        subset, node = at = np.unravel_index(cells, grid.log_weight.shape)
        g = grid.g[node] if len(grid.columns) else np.full(count, np.nan)
        fit = grid.to_beta[subset], grid.s[at], grid.c[subset], grid.residual[at]
        return Conditionals(grid.columns, *fit, grid.df, g)

    def draw(self, models: Models, random: np.random.Generator) -> Draws:
        """One draw of the parameters in each given model."""
        unique, position = distinct(models)
        columns = np.full((len(models), self.plain.widths(unique).max()), -1)
        draws = Draws(columns, np.zeros(columns.shape), *np.empty((2, len(models))))
        for i, model in enumerate(unique):
            rows = np.flatnonzero(position == i)
            own, basis, s, c, residual, df, g = self.conditionals(model, len(rows), random)
            sigma = np.sqrt(residual / random.chisquare(df, len(rows)))
            fit = s * c + sigma[:, None] * np.sqrt(s) * random.standard_normal(s.shape)
            draws.columns[rows, : len(own)] = own
            draws.coefficients[rows, : len(own)] = np.einsum("dij,dj->di", basis, fit)
            draws.sigma[rows], draws.g[rows] = sigma, g
        return draws

    def score_node(self, model: Ints, node: int) -> float:
        """See `search.cache`."""
        return self.log_bf(model[None])[0, 0]

    def run_chain(self, leg: chain.Leg) -> None:
        """Run a stretch of a chain, uncompiled: the time goes into the scores."""
        with np.errstate(over="ignore"):  # the generator's arithmetic wraps around
            chain.run_chain(cached(self, leg), leg)
