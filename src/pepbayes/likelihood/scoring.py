"""Score listed models, or run a chain over models, under any rule for the evidence.

A *rule* is a named tuple of arrays. It splits a model's evidence into *nodes*, such as values of
delta or imaginary data sets, and implements `log_evidence` for one node.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pepbayes.core.arrays import Bools, Floats, Ints
from pepbayes.core.jit import compiled, implements, kernel
from pepbayes.core.logs import log_sum
from pepbayes.core.parallel import stop_flag
from pepbayes.families.likelihood import Work, work_space
from pepbayes.likelihood.data import widths
from pepbayes.linear.least_squares import Fitter, fit_model, fitter, list_columns
from pepbayes.search import cache, chain
from pepbayes.space.models import Models


def log_evidence(rule: Any, data: Any, work: Work, columns: Ints, node: int, memo: Floats) -> float:
    """A node's part of log m(y), or NaN if the rule needs an estimate that does not exist.

    `memo[0]` is the rule's to keep between the nodes of one model, and is NaN at first. The rest
    of `memo` is its own from one model to the next, and starts at 0.
    """
    raise NotImplementedError


class _Scorer(NamedTuple):
    rule: Any
    data: Any
    work: Work
    ranks: Fitter
    dependent: Fitter | None  # the same, unless all columns are independent
    columns: Ints
    memo: Floats
    failed: Bools  # the terms of a model that the rule could not score, then whether any was


@dataclass(frozen=True)
class Score:
    """A rule with its data: gives the log evidence of listed models, and pickles."""

    rule: Any
    data: Any  # a `Data`, or a tuple with its fields
    nodes: int = 1
    depth: float = np.inf  # once a node is this far below a model's best, those beyond are skipped
    middle: int = 0  # the node from which they are scored, forwards and then backwards
    refusal: Callable[[Ints], Exception] = ArithmeticError  # for a model that has no score
    memo_size: int = 1

    def __call__(self, models: Models) -> Floats:
        return log_sum(self.by_node(models))

    def by_node(self, models: Models) -> Floats:
        """Each node's part of each model's log evidence; -inf throughout if it is ruled out."""
        scorer = self._scorer(int(widths(self.data.term_start, models).max(initial=1)))
        scores = np.full((len(models), self.nodes), -np.inf)
        models = np.ascontiguousarray(models)
        _fill_scores(scorer, models, self.middle, self.depth, stop_flag(), scores)
        self._check(scorer)
        return scores

    def run_leg(self, first_node: int, leg: chain.Leg) -> None:
        """Run a stretch of a chain."""
        scorer = self._scorer(int(self.data.term_start[0] + leg.rules.max_width))
        _run_chain(cache.cached(scorer, leg, first_node, self.nodes), leg)
        self._check(scorer)

    def _scorer(self, most: int) -> _Scorer:
        data, start = self.data, self.data.term_start
        work, ranks = (
            work_space(data.x, most, getattr(data, "likelihood", None)),
            fitter(data.layout, most),
        )
        room = work, ranks, None if data.layout.full_rank else ranks
        failed = np.zeros(len(start), np.bool_)
        return _Scorer(self.rule, data, *room, np.arange(most), np.zeros(self.memo_size), failed)

    def _check(self, scorer: _Scorer) -> None:
        if scorer.failed[-1]:
            raise self.refusal(np.flatnonzero(scorer.failed[:-1]))


@compiled()
def _rank(dependent: Fitter | None, model: Ints, count: int) -> tuple[int, float]:
    """Numba settles the test when compiling, and so leaves out the fit where it is not needed."""
    if dependent is None:
        return count, 1.0
    return fit_model(dependent, model)


@compiled()
def _enter(s: _Scorer, model: Ints) -> int:
    """List a model's columns and return their number; -1 if it is not to be scored."""
    layout, k0 = s.data.layout, s.data.term_start[0]
    k, rho = _rank(s.dependent, model, list_columns(s.ranks, model, layout.stage, -1))
    if s.failed[-1] or not rho >= 0:
        return -1
    for j in range(k):
        s.columns[k0 + j] = k0 + s.ranks.columns[j]
    s.memo[0] = np.nan
    return k0 + k


@compiled(inline=True)
def _node(s: _Scorer, model: Ints, d: int, node: int) -> float:
    value = log_evidence(s.rule, s.data, s.work, s.columns[:d], node, s.memo)
    if math.isnan(value):
        for term in model:
            s.failed[term] = True
        s.failed[-1], value = True, -np.inf
    return value


@kernel
def _fill_scores(
    s: _Scorer, models: Models, middle: int, depth: float, stop: Bools, out: Floats
) -> None:
    for m in range(len(models)):
        d, best, node = _enter(s, models[m]), -np.inf, middle
        while d >= 0 and node >= 0 and not stop[0]:
            out[m, node] = _node(s, models[m], d, node)
            best = max(best, out[m, node])
            deep = out[m, node] < best - depth
            if node < middle:
                node = -1 if deep else node - 1
            else:
                node = middle - 1 if deep or node + 1 == out.shape[1] else node + 1


@implements(cache.score_node, _Scorer)
def _score_node(s: _Scorer, model: Ints, node: int) -> float:
    d = _enter(s, model)
    return _node(s, model, d, node) if d >= 0 else -np.inf


@kernel
def _run_chain(scorer: cache.Cached, leg: chain.Leg) -> None:
    chain.run_chain(scorer, leg)
