"""A regression that carries the corrections measured on some models to all the others."""

from __future__ import annotations

import numpy as np

from pepbayes.core.arrays import Bools, Floats, Ints
from pepbayes.core.montecarlo import BATCHES
from pepbayes.search.refinement import Candidates
from pepbayes.space.models import term_totals, to_indicators

_MOST_TERMS_REGRESSED = 200


class Trend:
    """The measured corrections, and a ridge regression that predicts the others.

    Its features are a model's quick score, its size and its terms. Errors are taken to grow with
    the distance below the models that `focus` finds probable. Each replicate leaves out a share of
    the models too, so that it shows the regression's error.
    """

    def __init__(
        self, found: Candidates, focus: Candidates, known: Ints, values: Floats, n_terms: int
    ) -> None:
        self._found, self._focus = found, focus
        order = np.argsort(known)
        self._known, self._values = known[order], values[:, order]
        self._complete = len(known) == len(found.models)
        if self._complete:
            return
        self._typical = focus.at_quantiles(focus.ranked, np.array([0.9]))[0]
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
        below = self._focus.log_posterior[self._typical] - self._focus.log_posterior[which]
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

    def corrections(self, which: Ints, rows: slice) -> Floats:
        """Rows of (1 + batches, which): the corrections, then their replicates."""
        position, measured = self._find(which)
        values = self._values[rows, position]
        if not measured.all():
            predicted = self._coefficients[rows] @ self._features(which[~measured]).T
            margin = np.ptp(self._values[0]) / 2
            low, high = self._values[0].min() - margin, self._values[0].max() + margin
            values[:, ~measured] = predicted.clip(low, high)
        return values

    def scatter(self, which: Ints) -> Floats:
        """The typical miss of each predicted correction; 0 for a measured one."""
        if self._complete:
            return np.zeros(len(which))
        predicted = np.minimum(self._residual * self._scale(which), np.ptp(self._values[0]))
        return np.where(self._find(which)[1], 0, predicted)
