"""The midpoint rule for a random intercept's variance, lambda sigma^2.

There are G groups, of n_j rows and at most m. sqrt(lambda) is half-Cauchy, and node i has

    v = (i + 1/2) / sqrt(2G + 32),    lambda = sinh(v)^2 / m

Its statistics are those of the rows less their groups' means, stacked on each group's means times
sqrt(n_j / (1 + lambda n_j)). A model's evidence is the sum over nodes of c times its Bayes factor:

    c = cosh(v) / (1 + lambda) * prod_j (1 + lambda n_j)^(-1/2) * RSS^(-(n - k0)/2) / pivots
        `------- prior ------'   `------- determinant -------'   `------- reference -------'

RSS and the product of pivots are the reference model's. As lambda grows the determinant falls, and
the reference part times a Bayes factor rises. That bounds the sum over any run of nodes from its
two ends, so most nodes are never visited, and yet no second mode is missed.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import sici

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.rank import triangular_factor
from pepbayes.linear.statistics import SufficientStatistics
from pepbayes.rows.groups import GroupMeans

DEPTH = 22.0  # in logs: how far below the sum a run of nodes may be left out
_LARGEST_RATIO = 1e16


class Sums(NamedTuple):
    """The terms of some models' sums, in logs; -inf where one is negligible."""

    nodes: Ints  # ascending
    terms: Floats  # (nodes, models)
    total: Floats

    @property
    def shares(self) -> Floats:
        """The probability of each node, given each model."""
        return np.exp(self.terms - self.total)


class Nodes:
    """With precision weights, n_j is a group's weight over the mean weight of a row."""

    def __init__(self, within: SufficientStatistics, groups: GroupMeans, columns: Ints) -> None:
        self.within, self.mean_weight = within, groups.weight.sum() / within.n
        sizes = groups.weight / self.mean_weight
        self._sizes, self._counts = np.unique(sizes, return_counts=True)
        self._between, self._row_sizes = _by_size(groups.between(columns, within.centre), sizes)
        self.step = (2 * len(sizes) + 32) ** -0.5
        v = np.arange(self.step / 2, np.arcsinh(np.sqrt(_LARGEST_RATIO * sizes.max())), self.step)
        self.ratio = self._ratio_at(v)  # lambda
        self._log_prior = np.log(np.cosh(v)) - np.log1p(self.ratio)
        self._statistics: dict[int, SufficientStatistics] = {}

    def __len__(self) -> int:
        return len(self.ratio)

    def _ratio_at(self, v: Floats) -> Floats:
        return np.sinh(v) ** 2 / self._sizes[-1]

    def statistics(self, node: int) -> SufficientStatistics:
        if node not in self._statistics:
            between = self._between / np.sqrt(1 + self.ratio[node] * self._row_sizes[:, None])
            factor = triangular_factor(np.vstack([between, self.within.factor[1:]]))
            self._statistics[node] = replace(self.within, factor=factor, absorbed=0)
        return self._statistics[node]

    @property
    def least_rho(self) -> float:
        """A bound on the RSS ratio of every model at every node."""
        factor, first = self.within.factor, self.statistics(0)
        residual = abs(factor[-1, -1]) if len(factor) == factor.shape[1] else 0.0
        return (max(residual, first.rounding) / first.scale[-1]) ** 2

    def _log_determinant(self, node: int) -> float:
        return -self._counts @ np.log1p(self.ratio[node] * self._sizes) / 2

    def _log_reference(self, node: int) -> float:
        s = self.statistics(node)
        change = np.log(s.scale[-1] / self.statistics(0).scale[-1])
        return -(s.n - s.k0) * change - np.log(np.abs(np.diag(s.factor)[: s.k0])).sum()

    def log_weight(self, node: int) -> float:
        """log c, up to a constant."""
        return self._log_prior[node] + self._log_determinant(node) + self._log_reference(node)

    def _most_log_bf(self, node: int) -> float:
        """No law of g gives more than the full model's likelihood ratio."""
        s = self.statistics(node)
        return -(s.n - s.k0) / 2 * np.log(s.least_rho)

    def bounds(self, log_floor: float = np.inf) -> Sums:
        """Bounds on the nodes' terms in any model, where they count beside e^log_floor."""
        return self.sums(lambda node, _: np.array([self._most_log_bf(node)]), 1, log_floor)

    def sums(
        self, log_bf: Callable[[int, Ints], Floats], count: int, log_floor: float = np.inf
    ) -> Sums:
        """For `count` models, by bisection. `log_bf` takes a node and the positions of some."""
        total, terms = np.full(count, -np.inf), {}

        def visit(node: int, which: Ints) -> Floats:
            """Add the node's terms, and return their rising part."""
            values = log_bf(node, which)
            terms[node] = np.full(count, -np.inf)
            terms[node][which] = values + self.log_weight(node)
            total[which] = np.logaddexp(total[which], terms[node][which])
            return values + self._log_reference(node)

        which, last = np.flatnonzero(np.isfinite(visit(0, np.arange(count)))), len(self) - 1
        ceiling = np.full(len(which), self._log_reference(last) + self._most_log_bf(last))
        runs = deque([(1, last + 1, which, ceiling)])
        while runs:
            start, end, which, ceiling = runs.popleft()
            falling = self._log_prior[start:end].max() + self._log_determinant(start)
            least = np.minimum(total[which], log_floor) - DEPTH - np.log(end - start)
            if not (open_ := ceiling + falling > least).any():
                continue
            middle, which, ceiling = (start + end) // 2, which[open_], ceiling[open_]
            rising = visit(middle, which)
            # Far out, columns that differ only between groups look dependent.
            below = np.where(np.isfinite(rising), rising, ceiling)
            halves = (start, middle, which, below), (middle + 1, end, which, ceiling)
            runs.extend(half for half in halves if half[0] < half[1])
        nodes = sorted(terms)
        return Sums(np.array(nodes), np.array([terms[node] for node in nodes]), total)

    def quantiles(self, nodes: Ints, prob: Floats, shares: Floats) -> Floats:
        """Of lambda, from the nodes' probabilities: its density in v is their sinc series."""
        held = prob > 1e-9
        at, prob = nodes[held] + 0.5, prob[held]
        x = np.linspace(at[0] - 0.5, at[-1] + 0.5, 2000)
        below = sum(sici(np.pi * (x[:, None] + sign * at))[0] for sign in (-1, 1)) @ prob / np.pi
        return self._ratio_at(self.step * np.interp(shares, np.maximum.accumulate(below), x))


def _by_size(rows: Floats, sizes: Floats) -> tuple[Floats, Floats]:
    """Groups of one size are scaled alike at every node, so many reduce to their factor."""
    distinct, at, counts = np.unique(sizes, return_inverse=True, return_counts=True)
    many = counts > rows.shape[1]
    factors = [triangular_factor(rows[at == i]) for i in np.flatnonzero(many)]
    own_sizes = np.append(sizes[~many[at]], distinct[many].repeat(rows.shape[1]))
    return np.vstack([rows[~many[at]], *factors]), own_sizes
