"""Predictive densities of new rows.

Given a model and g, a new response is Student's t. Averaging those laws, rather than normal ones
over draws of beta and sigma, stays accurate for an outlier, which no draw would come near.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy.special import betaln

from pepbayes.core.arrays import Floats
from pepbayes.core.montecarlo import BATCHES
from pepbayes.design import NewRows
from pepbayes.linear.routes import RatioRoute
from pepbayes.linear.statistics import SufficientStatistics
from pepbayes.space.model_space import ModelSpace
from pepbayes.space.models import Models, distinct

if TYPE_CHECKING:
    from pepbayes.linear.training import TrainingRoute

_CELLS_A_BLOCK = 2**20


def log_densities(
    route: RatioRoute | TrainingRoute,
    statistics: SufficientStatistics,
    space: ModelSpace,
    models: Models,
    rows: NewRows,
    random: np.random.Generator,
) -> Floats:
    """Estimates from each run of the drawn models, shape (runs, usable rows)."""
    x, response = rows.x[rows.usable], rows.response[rows.usable]
    y = response.y - response.offset
    reference = np.column_stack([np.ones(len(x)), x[:, space.kept_columns]])
    tested = np.column_stack([x[:, space.free_columns], y]) - reference @ statistics.reference_fits
    tested = np.ascontiguousarray((tested / statistics.scale).T)
    spread = 1 / response.weights + ((reference @ statistics.reference_root) ** 2).sum(axis=1)

    unique, position = distinct(models)
    run = np.arange(len(models)) * BATCHES // len(models)
    by_model = np.split(np.argsort(position, kind="stable"), np.bincount(position).cumsum()[:-1])
    log_sums = np.full((BATCHES, len(y)), -np.inf)
    step = max(1, _CELLS_A_BLOCK // (len(y) + 1))
    for model, draws in zip(unique, by_model, strict=True):
        for some in np.split(draws, range(step, len(draws), step)):
            columns, basis, s, c, residual, df, _ = route.conditionals(model, len(some), random)
            along = basis.transpose(0, 2, 1) @ tested[columns]
            error = tested[-1] - ((s * c)[:, None] @ along)[:, 0]
            scale = residual[:, None] * (spread + (s[:, None] @ along**2)[:, 0])
            log_t = -(np.log(scale) + (df + 1) * np.log1p(error**2 / scale)) / 2
            runs, first = np.unique(run[some], return_index=True)
            log_sum = np.logaddexp.reduceat(log_t, first) - betaln(0.5, df / 2)
            log_sums[runs] = np.logaddexp(log_sums[runs], log_sum)
    return log_sums - np.log(np.bincount(run)[:, None] * statistics.scale[-1])
