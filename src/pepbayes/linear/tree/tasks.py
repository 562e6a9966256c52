"""A plan's batches cut into tasks, in a way that depends on the problem alone."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from pepbayes.linear.routes import RatioRoute
from pepbayes.linear.table import BayesFactorTable
from pepbayes.linear.tree.plan import Batches, Plan, least_log_prior
from pepbayes.linear.tree.tail import TAIL
from pepbayes.linear.tree.weights import PruningBounds
from pepbayes.space.census import Count
from pepbayes.space.model_space import ModelSpace

SKIPPED_MASS = 1e-8  # the most posterior mass that skipped models may hold
_PAID_SHARE = 0.7  # of that, for `allowance`; the rest is for the fixed cut
_SKIP_FROM = 2**16  # a space of no more models than this is scored in full


class Tasks:
    """The walk of one space under one table."""

    def __init__(
        self,
        space: ModelSpace,
        count: Count,
        plan: Plan,
        route: RatioRoute,
        table: BayesFactorTable,
    ) -> None:
        self.space, self.count, self.plan = space, count, plan
        n_tasks = np.clip(count.value >> 25, min(count.value >> 17, 128) or 1, 2**14)
        self.n_tasks, skips = int(min(n_tasks, len(plan.batches.models))), count.value > _SKIP_FROM
        paid = SKIPPED_MASS * _PAID_SHARE * (skips and len(plan.tree.tail.by_size) > TAIL)
        log_least = math.log(SKIPPED_MASS - paid) - log_prior_mass(space)
        log_most = 3 - max(least_log_prior(space), -60)
        order = route.layout.stage[plan.terms], np.array(route.wide_stages, np.int64)
        staged = (route.staged, *order) if route.staged else None
        allowance = paid / self.n_tasks, _single_error(route, table.n) if paid else 1.0
        self.bounds = PruningBounds(table, log_least, log_most, skips, *allowance, staged)

    def batches(self, start: int, end: int) -> Iterator[Batches]:
        """Those of each task from `start` up to `end`."""
        total = len(self.plan.batches.models)
        for task in range(start, end):
            rows = slice(total * task // self.n_tasks, total * (task + 1) // self.n_tasks)
            yield Batches._make(array[rows] for array in self.plan.batches)


def _single_error(route: RatioRoute, n: int) -> float:
    """A generous estimate of the relative error of a weight in single precision.

    Rounding in rho grows with the columns' dependence and with the fit, and a Bayes factor is near
    rho^(-n/2). The squarings add their own.
    """
    factor = route.layout.tested[:-1, : len(route.layout.tested) - 1]
    growth = max(np.linalg.norm(np.linalg.inv(factor), axis=0).max(), route.least_rho**-0.5)
    return float(np.finfo(np.float32).eps * (128 + n / 2 * growth))


def log_prior_mass(space: ModelSpace) -> float:
    """A bound on the log of the sum of prior weights."""
    if space.is_sequential:
        return 0.0
    rules = space.rules
    log_urn = sum(np.maximum.accumulate(rules.log_urn, axis=1)[:, np.bincount(rules.order)].ravel())
    return float(np.logaddexp(rules.log_in, rules.log_out).clip(0).sum() + log_urn)
