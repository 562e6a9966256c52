"""Scores for chains over several stages, or over models that may hold dependent columns.

There is one swept matrix for each stage, over the model's terms up to that stage, so a flip still
costs O(1) in each. What those cannot score well is fitted afresh and remembered: a very wide term,
a nearly perfect fit, and every move to or from a model with dependent columns.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.jit import compiled, implements, kernel
from pepbayes.core.lanes import LANES
from pepbayes.linear import scorer
from pepbayes.linear.least_squares import (
    Fitter,
    Layout,
    by_stage,
    fit_columns,
    fit_model,
    list_columns,
)
from pepbayes.linear.scorer import DIAGONAL, Swept
from pepbayes.linear.staged import log_bf_of_fit
from pepbayes.search import cache, chain, scoring

_SCORE, _PROPOSED, _BY_SWEEP, _DEFICIENT = range(4)


class _Fresh(NamedTuple):
    """Its node 0 is a model's log Bayes factor, and node 1 its number of dependent columns."""

    fitter: Fitter
    table: Any
    ranks: Ints
    falls: Floats
    scratch: Floats


class _Prefixes(NamedTuple):
    stack: Swept
    fresh: cache.Cached
    terms: Ints  # those of a move that one matrix holds
    state: Floats


def run(layout: Layout, gram: Floats, table: Any, leg: chain.Leg) -> None:
    """Run a stretch of a chain."""
    stages = int(layout.stage.max()) + 1
    stack = scorer.swept(layout, gram, table, leg, stages)
    fresh = _Fresh(
        stack.fitter, table, np.zeros(stages, np.int64), np.zeros(stages), np.empty(LANES)
    )
    _run(_Prefixes(stack, cache.cached(fresh, leg), leg.terms.copy(), np.zeros(4)), leg)


@kernel
def _run(p: _Prefixes, leg: chain.Leg) -> None:
    _restart(p)
    chain.run_chain(p, leg)


@implements(cache.score_node, _Fresh)
def _score_node(f: _Fresh, model: Ints, node: int) -> float:
    if node == 1:
        count = list_columns(f.fitter, model, f.fitter.layout.stage, -1)
        return float(count - fit_columns(f.fitter, count)[0])
    k, rho = fit_model(f.fitter, model)
    by_stage(f.fitter, k, f.ranks, f.falls)
    return log_bf_of_fit(f.table, f.ranks, f.falls, rho, f.scratch) if rho >= 0 else -np.inf


@compiled(inline=True)
def _prefix(s: Swept, i: int) -> Swept:
    members, place, rows, state = s.members[i], s.place[i], s.rows[i], s.state[i]
    work = s.member_rows, s.shares, s.moved, s.small
    return Swept(s.fitter, s.table, s.gram, members, place, rows, *work, state, s.cost)


@compiled(inline=True)
def _take_stage(p: _Prefixes, stage: int, terms: Ints, count: int, taken: int) -> int:
    """Append the move's terms of this stage to p.terms[:taken]; return their new number."""
    for term in terms[:count]:
        if p.stack.fitter.layout.stage[term] == stage:
            p.terms[taken] = term
            taken += 1
    return taken


@compiled()
def _restart(p: _Prefixes) -> None:
    layout = p.stack.fitter.layout
    for stage in range(len(p.stack.state)):
        s, k = _prefix(p.stack, stage), 0
        for column, term in enumerate(layout.term):
            if p.fresh.included[term] and layout.stage[term] <= stage:
                s.members[k] = column
                k += 1
        s.members[-1] = k
        scorer.rebuild(s)


@compiled(inline=True)
def _score_by_sweeps(p: _Prefixes, terms: Ints, count: int) -> float:
    """NaN where the matrices cannot say."""
    f, rho, k, held, taken = p.fresh.source, 1.0, 0, 0, 0
    for stage in range(len(f.ranks)):
        s, before = _prefix(p.stack, stage), taken
        taken, new_rho, new_k = _take_stage(p, stage, terms, count, taken), rho, k
        if taken > before or s.members[-1] > held:  # the stage is not empty
            new_rho, new_k = s.rows[DIAGONAL, len(s.place) - 1], s.members[-1]
            if taken:
                dropped, moved, new_rho = scorer.ratio_after(s, p.terms, taken)
                new_k += moved - 2 * dropped
            if not new_rho >= 0:
                return np.nan
        f.ranks[stage], f.falls[stage] = new_k - k, rho - new_rho
        rho, k, held = new_rho, new_k, s.members[-1]
    if k > f.fitter.layout.room:
        return -np.inf
    return log_bf_of_fit(f.table, f.ranks, f.falls, rho, f.scratch)


@implements(scoring.propose, _Prefixes)
def _propose(p: _Prefixes, terms: Ints, count: int) -> float:
    score = np.nan if p.state[_DEFICIENT] else _score_by_sweeps(p, terms, count)
    p.state[_BY_SWEEP] = not np.isnan(score)
    p.state[_PROPOSED] = score if p.state[_BY_SWEEP] else scoring.propose(p.fresh, terms, count)
    return p.state[_PROPOSED]


implements(scoring.propose_each, _Prefixes)(scoring.propose_in_turn)


@implements(scoring.accept, _Prefixes)
def _accept(p: _Prefixes, terms: Ints, count: int) -> None:
    cache.flip(p.fresh, terms, count)
    stale, p.state[_SCORE] = p.state[_DEFICIENT], p.state[_PROPOSED]
    if not p.state[_BY_SWEEP] and p.stack.fitter.layout.by_rank:
        p.state[_DEFICIENT] = cache.score_at(p.fresh, 1)
    if p.state[_DEFICIENT]:
        return
    if stale:
        _restart(p)
        return
    taken = 0
    for stage in range(len(p.stack.state)):
        taken = _take_stage(p, stage, terms, count, taken)
        if taken:
            scorer.move(_prefix(p.stack, stage), p.terms, taken)


@implements(scoring.settle, _Prefixes)
def _settle(p: _Prefixes, random: np.ndarray) -> float:
    return p.state[_SCORE]
