"""The integral over imaginary data: its deterministic score, and draws for estimating it."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.logs import pick
from pepbayes.likelihood.data import columns_of
from pepbayes.likelihood.pep import deterministic, null
from pepbayes.likelihood.pep.diffuse_counts import DiffuseProposal
from pepbayes.likelihood.pep.imaginary import Imaginary, Proposal
from pepbayes.likelihood.pep.sample import (
    Sample,
)
from pepbayes.likelihood.scoring import Score
from pepbayes.priors import (
    ConditionalPEP,
)

_DEPTH = 10.0  # how far below its peak, in logs, the sum over delta is followed


class PEPIntegral:
    """A PEP prior on one data set.

    Attributes:
        score: The deterministic score. Poisson DR has none, and gets a rough one that serves to
            search with: R at the mean of the null model's imaginary data.
    """

    def __init__(self, data: Sample, prior: ConditionalPEP, most_slopes: int) -> None:
        self.data, self.powers = data, null.powers(data, prior, most_slopes)
        self.is_poisson_dr = data.poisson and prior.diffuse
        delta = self.powers.delta
        if self.is_poisson_dr:
            mean = DiffuseProposal(data, delta[0], np.arange(1)).mean
            mean = np.where(data.near > 0, mean, data.y)
            self.score = Score(Imaginary(delta, mean[None], np.zeros(1)), data)
        else:
            rule, middle = deterministic.table(data, self.powers), self.node_near(data.N**0.5)
            self.score = Score(rule, data, len(delta), _DEPTH, middle)

    def node_near(self, delta: float) -> int:
        return int(np.abs(np.log(self.powers.delta / delta)).argmin())

    @cached_property
    def null_evidence(self) -> float | None:
        """log m(y) of the model with the intercept alone, where no draws are needed for it."""
        return None if self.is_poisson_dr else null.null_evidence(self.data, self.powers)

    def proposal(self, anchor: Ints) -> Proposal | DiffuseProposal:
        """The source of imaginary data that suits a model, and those that fit much as it does."""
        columns, rule = columns_of(self.data, anchor), self.score.rule
        if isinstance(rule, deterministic.Deterministic):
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
