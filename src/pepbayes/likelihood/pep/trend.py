"""The models that a search found, and a regression that carries measured gaps to all of them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pepbayes.core.arrays import Bools, Floats, Ints
from pepbayes.core.logs import pick, softmax
from pepbayes.search.posterior import BATCHES
from pepbayes.space.models import Models, term_totals, to_indicators

_MOST_TERMS_REGRESSED = 200


@dataclass(frozen=True)
class Candidates:
    """Models with a finite quick score. The first is the reference model."""

    models: Models
    score: Floats
    log_prior: Floats
    log_mass: Floats  # under the quick score, up to a constant; from visits after sampling

    @cached_property
    def log_posterior(self) -> Floats:
        return self.score + self.log_prior

    @cached_property
    def ranked(self) -> Ints:
        return np.argsort(-self.log_posterior, kind="stable")

    @cached_property
    def prob(self) -> Floats:
        return softmax(self.log_mass)

    def at_quantiles(self, among: Ints, quantiles: Floats) -> Ints:
        """The given candidates that lie at quantiles of their own posterior mass."""
        prob = self.prob[among]
        return among[pick(prob, quantiles)] if prob.sum() > 1e-300 else among[:0]


class Trend:
    """The measured gaps, and a ridge regression that predicts the others.

    Its features are a model's quick score, its size and its terms. Errors are taken to grow with
    the distance below the models that `guide` finds probable. Each replicate leaves out a share of
    the models too, so that it shows the regression's error.
    """

    def __init__(
        self, found: Candidates, guide: Candidates, known: Ints, values: Floats, n_terms: int
    ) -> None:
        self._found, self._guide = found, guide
        order = np.argsort(known)
        self._known, self._values = known[order], values[:, order]
        self._complete = len(known) == len(found.models)
        if self._complete:
            return
        self._typical = guide.at_quantiles(guide.ranked, np.array([0.9]))[0]
        share = term_totals(found.models[known], np.full(len(known), 1 / len(known)), n_terms)
        self._terms = np.argsort(np.abs(share - 0.5), kind="stable")[:_MOST_TERMS_REGRESSED]
        scale = self._scale(known)
        x, y = self._features(known) / scale[:, None], values / scale
        ridge = np.diag(np.r_[1e-9, np.full(3, 1e-3), np.ones(len(self._terms))])
        fold = np.arange(len(known)) % BATCHES
        self._coefficients = np.array(
            [
                np.linalg.solve(x[used].T @ x[used] + ridge, x[used].T @ y[row, used])
                for row, used in enumerate(fold != np.arange(-1, BATCHES)[:, None])
            ]
        )
        missed = y[0] - (x * self._coefficients[1 + fold]).sum(axis=1)
        self._residual = float(np.sqrt(np.mean(missed**2)))

    def _scale(self, which: Ints) -> Floats:
        below = self._guide.log_posterior[self._typical] - self._guide.log_posterior[which]
        return 1 + np.maximum(below, 0) / 3

    def _features(self, which: Ints) -> Floats:
        found, typical = self._found, self._typical
        models = found.models[which]
        size = (models >= 0).sum(axis=1) - (found.models[typical] >= 0).sum()
        score = found.score[which] - found.score[typical]
        held = to_indicators(models, self._terms)
        return np.column_stack([np.ones(len(which)), size, size**2 / 10, score, held])

    def _find(self, which: Ints) -> tuple[Ints, Bools]:
        position = np.searchsorted(self._known, which).clip(None, len(self._known) - 1)
        return position, self._known[position] == which

    def gaps(self, which: Ints, rows: slice) -> Floats:
        """Rows of (1 + batches, which): the gaps, then their replicates."""
        position, measured = self._find(which)
        values = self._values[rows, position]
        if not measured.all():
            predicted = self._coefficients[rows] @ self._features(which[~measured]).T
            margin = np.ptp(self._values[0]) / 2
            low, high = self._values[0].min() - margin, self._values[0].max() + margin
            values[:, ~measured] = predicted.clip(low, high)
        return values

    def scatter(self, which: Ints) -> Floats:
        """The typical miss of each predicted gap; 0 for a measured one."""
        if self._complete:
            return np.zeros(len(which))
        predicted = np.minimum(self._residual * self._scale(which), np.ptp(self._values[0]))
        return np.where(self._find(which)[1], 0, predicted)
