"""What a search finds, and the coefficients that follow. Terms here are the free ones."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from pepbayes.core.arrays import Bools, Floats, Ints
from pepbayes.space.models import Models

if TYPE_CHECKING:
    from pepbayes.search.support import Support

Details = dict[str, float | int | str | bool]

_CELLS_A_BLOCK = 2**21


@dataclass(frozen=True)
class ModelPosterior:
    """The posterior over models. Each error is a standard error or a bound, and 0 when exact."""

    support: Support
    log_normaliser: float  # the sum over all models of prior weight times Bayes factor
    inclusion: Floats
    inclusion_error: Floats
    log_odds: Floats  # of inclusion
    size_prob: Floats  # by number of free terms
    size_error: Floats
    models: Models  # the most probable, best first
    log_bf: Floats  # against the model with the kept terms alone
    log_bf_error: Floats
    prob: Floats
    prob_error: Floats
    notes: tuple[str, ...] = ()
    details: Details = field(default_factory=dict)  # how it was found
    scored: tuple[Models, Floats] | None = None  # a listing's every model and log BF, for `matched`
    # In a saved fit, what `matched.log_bayes_factors` and `reweighting.inclusion` gave.
    matched: Floats | None = None
    reweighted: Floats | None = None
    correlated: sparse.csr_array | None = None  # and `credible.correlations`


@dataclass(frozen=True)
class CoefficientPosterior:
    """Coefficients averaged over models: the intercept, then the design's columns, in its units.

    Draws have equal weight, and runs of consecutive draws are close to independent of each other.
    """

    mean: Floats
    sd: Floats
    mean_error: Floats
    sd_error: Floats
    inclusion: Floats  # of each column, in the average that `mean` and `sd` come from
    coefficients: sparse.csr_array  # (draws, 1 + columns)
    models: Models  # of each draw
    parameters: dict[str, Floats]  # other draws by name, such as sigma, g or delta
    joint_inclusion: Floats | None = None  # of pairs of free terms, where a shortcut has it
    # What else the family's predictions need. Its "draws" have a row for every k-th draw.
    nuisance: dict[str, Floats] = field(default_factory=dict)

    def thinned(self, most: int) -> CoefficientPosterior:
        """With evenly spaced draws: no more than `most`, nor than the nuisance has."""
        stride, nuisance = -(-len(self.models) // most), self.nuisance
        if (others := nuisance.get("draws")) is not None:
            step = -(-len(others) // most)
            stride = step * -(-len(self.models) // len(others))
            nuisance = nuisance | {"draws": others[::step]}
        return replace(
            self,
            coefficients=self.coefficients[::stride],
            models=self.models[::stride],
            parameters={name: draws[::stride] for name, draws in self.parameters.items()},
            nuisance=nuisance,
        )

    def linear_predictors(self, x: Floats, usable: Bools) -> Iterator[tuple[Ints, Floats]]:
        """Blocks of usable rows, each with its (rows, draws) linear predictors, less any offset."""
        draws = (self.thinned(len(self.models)) if self.nuisance else self).coefficients
        used = np.unique(np.append(draws.indices, 0))
        draws = draws[:, used]
        coefficients = draws.toarray() if draws.nnz > 0.05 * np.prod(draws.shape) else draws
        rows, step = np.flatnonzero(usable), max(1, _CELLS_A_BLOCK // draws.shape[0])
        for start in range(0, len(rows), step):
            block = rows[start : start + step]
            values = np.column_stack([np.ones(len(block)), x[np.ix_(block, used[1:] - 1)]])
            yield block, np.ascontiguousarray(values @ coefficients.T)
