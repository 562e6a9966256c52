"""What a prior means for one data set: its quick score and, for PEP priors, its imaginary data."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.logs import log_sum, pick
from pepbayes.design.design import Family
from pepbayes.errors import OptionError
from pepbayes.likelihood.data import Data, columns_of
from pepbayes.likelihood.laplace import Laplace
from pepbayes.likelihood.pep import deterministic, null
from pepbayes.likelihood.pep.diffuse_counts import DiffuseProposal
from pepbayes.likelihood.pep.imaginary import Imaginary, Proposal
from pepbayes.likelihood.scoring import node_scores
from pepbayes.priors import (
    DEFAULT_PRIORS,
    PCEP,
    PEP,
    Benchmark,
    ConditionalPEP,
    Criterion,
    EBLocal,
    GPrior,
    HyperG,
    Intrinsic,
    Prior,
    Robust,
    ZellnerSiow,
    describe,
)
from pepbayes.space.models import Models

_DEPTH = 14.0  # how far below its peak, in logs, the sum over delta is followed


def check_prior(family: Family, prior: Prior) -> None:
    """Refuse a prior that does not exist for the family, and name the nearest that does."""
    default = DEFAULT_PRIORS[family]
    linear_only = {
        Intrinsic: f"'{default}(delta=1)', the expected-posterior prior",
        PEP: repr(default),
        PCEP: repr(default),
        ZellnerSiow: "'hyper-g-n'",
        EBLocal: "'hyper-g'",
        Benchmark: "'g', with the g of your choice",
    }
    if isinstance(prior, PCEP) or not isinstance(
        prior, ConditionalPEP | GPrior | HyperG | Robust | Criterion
    ):
        nearest = next((linear_only[kind] for kind in linear_only if isinstance(prior, kind)), None)
        raise OptionError(
            f"The prior {describe(prior)!r} is defined through a linear model's sums of squares, "
            f"so it does not exist for {family} data. The nearest is {nearest or repr(default)}."
        )
    if not isinstance(prior, ConditionalPEP):
        return
    if prior.g0 is not None or prior.delta0 is not None:
        raise OptionError(
            f"g0 and delta0 are for linear models only. For {family} data the baseline prior is "
            "Jeffreys's, and delta0 is delta under 'dr-pep' and 1 under 'cr-pep'."
        )
    if family == "poisson" and prior.diffuse and prior.random_power:
        nearest = "cr-pep-hyper-delta" + "-n" * (prior.delta == "hyper-n")
        raise OptionError(
            "DR-PEP with a random delta does not exist for poisson data: its posterior is "
            f"improper. The nearest is {nearest!r}."
        )


@dataclass(frozen=True)
class Score:
    """A rule with its data: gives the log evidence of listed models, and pickles."""

    rule: deterministic.Table | Imaginary | Laplace
    data: Data
    nodes: int = 1
    depth: float = np.inf

    def by_node(self, models: Models) -> Floats:
        return node_scores(self.rule, self.nodes, self.depth, self.data, models)

    def __call__(self, models: Models) -> Floats:
        return log_sum(self.by_node(models))


class PEPEvidence:
    """A PEP prior on one data set.

    Attributes:
        score: The deterministic score. Poisson DR has none, and gets a rough one that serves to
            search with: R at the mean of the null model's imaginary data.
    """

    def __init__(self, data: Data, prior: ConditionalPEP, most_slopes: int) -> None:
        self.data, self.powers = data, null.powers(data, prior, most_slopes)
        self.rough = data.poisson and prior.diffuse
        delta = self.powers.delta
        if self.rough:
            mean = DiffuseProposal(data, delta[0], np.arange(1)).mean
            mean = np.where(data.near > 0, mean, data.y)
            self.score = Score(Imaginary(delta, mean[None], np.zeros(1)), data)
        else:
            self.score = Score(deterministic.table(data, self.powers), data, len(delta), _DEPTH)

    @cached_property
    def null_evidence(self) -> float | None:
        """log m(y) of the model with the intercept alone, where no draws are needed for it."""
        return None if self.rough else null.null_evidence(self.data, self.powers)

    def proposal(self, anchor: Ints) -> Proposal | DiffuseProposal:
        """The source of imaginary data that suits a model, and those that fit much as it does."""
        columns, rule = columns_of(self.data, anchor), self.score.rule
        if isinstance(rule, deterministic.Table):
            return Proposal(self.data, self.powers, rule.s1, columns)
        return DiffuseProposal(self.data, self.powers.delta[0], columns)


def node_chances(posterior: Floats) -> Floats:
    """Chances of drawing each node of delta: its posterior, with heavier tails for safety."""
    return 0.9 * posterior / posterior.sum() + 0.1 * np.sqrt(posterior) / np.sqrt(posterior).sum()


def stratified_nodes(
    chances: Floats, batches: int, count: int, random: np.random.Generator
) -> tuple[Ints, Floats]:
    """Nodes and quantiles within them, for independent batches that are each spread evenly."""
    quantiles = ((np.arange(count) + random.random((batches, count))) / count).ravel()
    nodes = pick(chances, quantiles)
    within = 1 - (np.cumsum(chances)[nodes] - quantiles) / chances[nodes]
    return nodes, within.clip(1e-12, 1 - 1e-12)
