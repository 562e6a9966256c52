"""What a search finds, and what a family makes of it. Terms here are the free ones."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from pepbayes.core.arrays import Floats
from pepbayes.space.models import Models


class Mixture(NamedTuple):
    """Models with probabilities that sum to one."""

    models: Models
    prob: Floats


class Trace(NamedTuple):
    """Evenly thinned states of the chains."""

    models: Models  # (chains * draws, size), chain after chain
    log_posterior: Floats  # (chains, draws), up to a constant


@dataclass(frozen=True)
class ModelPosterior:
    """The posterior over models. Each error is a standard error or a bound, and 0 when exact."""

    method: Literal["enumerate", "mcmc"]
    inclusion: Floats
    inclusion_error: Floats
    log_odds: Floats  # of inclusion; with a `support`, right even where the probability rounds to 1
    size_prob: Floats  # by number of free terms
    size_error: Floats
    models: Models  # the most probable, best first
    log_bf: Floats  # against the model with the kept terms alone
    log_bf_error: Floats
    prob: Floats
    prob_error: Floats
    support: Mixture | None = None  # the whole posterior, when the search held it
    trace: Trace | None = None
    notes: tuple[str, ...] = ()
    details: dict[str, float | int | str | bool] = field(default_factory=dict)  # how it was found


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
    joint_inclusion: Floats | None = None  # of pairs of free terms, where the family has it exactly


BATCHES = 16


def batch_error(estimates: Floats) -> Floats:
    """The standard error of a mean of independent estimates, which lie along the first axis."""
    return np.sqrt(estimates.var(axis=0, ddof=1) / len(estimates))


def jackknife_error(replicates: ArrayLike) -> Floats:
    """The standard error from estimates, along the first axis, that each leave out one batch."""
    values = np.asarray(replicates)
    return np.sqrt((len(values) - 1) * values.var(axis=0))
