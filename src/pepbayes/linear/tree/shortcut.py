"""The walk as a shortcut for the search."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from pepbayes.linear.tree import plan
from pepbayes.linear.tree.enumeration import enumerate_tree
from pepbayes.linear.tree.summary import summarise_tree
from pepbayes.linear.tree.tasks import Tasks
from pepbayes.priors import EBLocal
from pepbayes.search.evidence import Evidence, Job
from pepbayes.search.posterior import CoefficientPosterior, ModelPosterior
from pepbayes.search.support import Shortcut
from pepbayes.space.census import count_models
from pepbayes.space.models import from_indicators

if TYPE_CHECKING:
    from pepbayes.linear.evidence import LinearEvidence

_MOST_TO_LIST = 1024  # setting up the tree costs more than fitting this many models one by one


@dataclass(frozen=True)
class TreeWalk(Shortcut):
    """One walk to weigh the models, and another if coefficients are wanted."""

    evidence: LinearEvidence

    def seconds(self, n_models: int) -> float:
        if n_models <= _MOST_TO_LIST:
            return np.inf
        evidence, space = self.evidence, self.evidence.space
        # Many models miss the walk's windows when they come near saturation, or across a kink.
        rows = evidence.statistics.n - evidence.statistics.absorbed
        near_saturation = rows < len(space.free_columns) + 4
        slowdown = 20 if isinstance(evidence.prior, EBLocal) else 8 if near_saturation else 1
        return (
            min(n_models, 2**200)
            * plan.seconds_per_model(space, bool(evidence.plain.staged))
            * slowdown
        )

    def _tasks(self) -> tuple[Tasks, float]:
        """The walk's tasks, and the log weight of the best model that forward selection passes."""
        evidence, space = self.evidence, self.evidence.space
        ranking = plan.forward_order(evidence.statistics.tested, space)
        nested = from_indicators(
            np.tri(space.n_free + 1, space.n_free, -1, bool)[:, np.argsort(ranking)]
        )
        nested = nested[np.isfinite(log_prior := space.log_prior(nested))]
        log_weight = evidence.score(nested) + log_prior[: len(nested)]
        count, guess = count_models(space), ranking[: log_weight.argmax()]
        layout = plan.make_plan(evidence.plain.layout, space, ranking, guess, count.value)
        return Tasks(space, count, layout, evidence.plain, evidence.table()), log_weight.max()

    def enumerate(self, job: Job) -> ModelPosterior:
        return enumerate_tree(*self._tasks(), self, job)

    def average(self, evidence: Evidence, log_normaliser: float, job: Job) -> CoefficientPosterior:
        linear, widest = self.evidence, self.evidence.space.rules.max_width
        inverse_df = linear.plain.inverse_df(np.arange(widest + 1), [[False], [True]])
        inverse_df = inverse_df * np.ones((2, 1))
        summary = summarise_tree(self._tasks()[0], log_normaliser, inverse_df, job)
        moments = linear.units.moments_of(summary)
        errors = np.zeros((2, len(moments.mean)))
        posterior = linear.posterior(
            moments, errors, summary.models, widest, bool(linear.plain.staged), job
        )
        return replace(posterior, joint_inclusion=summary.joint_inclusion)
