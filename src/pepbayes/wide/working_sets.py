"""Chains over wide data, which move within a small *working set* of terms, drawn afresh often.

A set holds the model's terms, and each other term j with its own chance c_j. Given the set, the
posterior is that over its models, with each term's prior odds divided by c_j. So drawing a set and
then running the usual chain in it is a Gibbs sampler for the whole posterior: no term is screened
out. Passes over all the columns choose the chances, which affect only how soon it converges.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import sparse

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.parallel import stop_flag
from pepbayes.search import pilot_runs, stepwise
from pepbayes.search.evidence import Job
from pepbayes.search.guide import Guide, mean_inclusion
from pepbayes.search.legs import Chain, Proposals, Task, run_leg
from pepbayes.search.pairs import correlated_groups, correlated_pairs
from pepbayes.search.pilot_runs import Modes
from pepbayes.space import models as lists
from pepbayes.space.models import Models
from pepbayes.wide.neighbours import largest
from pepbayes.wide.odds import Odds, rough_odds

if TYPE_CHECKING:
    from pepbayes.wide.evidence import WideEvidence

_ALWAYS_DRAWN = 0.02  # a term of at least this inclusion; others in proportion
_BY_ROOTS, _EVENLY = 16, 8  # further terms of a set, for what the proportions miss
_MOST_DRAWN = 1500
_TYPICAL_SET = 400  # in sweeps' cost, with its groups and the drawing of it
_PILOT_SET, _PILOT_PAIRS = 250, 24
_MOST_PASSES = 30
_MODELS_A_PASS = 4
_HEADROOM = 20  # how many terms a model can gain within one set, at least
_SELDOM, _NEGLIGIBLE = 1 / 16, 0.002  # a chance, and an inclusion probability


class WorkingSets(Guide):
    """Each batch has sets of its own."""

    batches = 16

    def __init__(self, evidence: WideEvidence) -> None:
        self._evidence, self._space = evidence, evidence.space
        self.seconds_per_sweep = evidence.seconds_per_sweep(_TYPICAL_SET)
        self.seconds_per_model = evidence.seconds_per_model
        self._need, self._chance = np.zeros((2, self._space.n_free))

    def explore(self, modes: Modes, sweeps: int, job: Job) -> list[Chain]:
        """Take turns: pass over all columns from the best model, and run among the best of them."""
        evidence, space = self._evidence, self._space
        neighbours, pilots = evidence.neighbours(), list[Chain]()
        paired = promising = np.empty(0, np.int64)

        def run_from(starts: Sequence[Sequence[int]]) -> None:
            terms = _union(promising, paired, *starts, *modes.leading())
            tasks = pilot_runs.tasks(starts, len(pilots), sweeps, job)
            pilots.extend(job.workers.map(partial(_run_within, evidence, _Set(terms)), tasks))
            modes.add(lists.stack([pilot.best for pilot in pilots]))

        modes.add(lists.from_lists([[]]))
        for _ in range(_MOST_PASSES):
            before = modes.best
            odds = rough_odds(evidence, [_union(before)])
            promising = largest(odds.log_odds, _PILOT_SET)
            found = neighbours.strongest(odds.with_residual, _PILOT_PAIRS)
            # Earlier pairs stay, as they may rival the terms that have entered since.
            paired = _union(paired, np.flatnonzero(np.isin(space.free_columns, found)))
            run_from([sorted(before)])
            if not modes.improved_on(before):
                pilot_runs.challenge(
                    modes, self._rivals(odds, _union(paired, *modes.leading())), run_from
                )
            if not modes.improved_on(before):
                break
        self._need = odds.need
        terms = max(_TYPICAL_SET, 4 * int(_chances(odds.need).sum()))
        self.seconds_per_sweep = evidence.seconds_per_sweep(terms)
        return pilots

    def _rivals(self, odds: Odds, held: Ints) -> Callable[[Ints], list[list[int]]]:
        """Stepwise searches among all the terms if they can be afforded, or else the best."""
        evidence, p = self._evidence, self._space.n_free
        terms = _union(
            held, largest(odds.log_odds, p if p <= stepwise.MOST_COLUMNS else _PILOT_SET)
        )
        y, reference, _ = odds.working
        columns = np.column_stack([evidence.x[:, self._space.free_columns[terms]], y])
        space = evidence.subspace(terms, len(terms))
        most = max(min(space.rules.max_size, space.most_columns // 2), 1)
        search = stepwise.Stepwise(reference.unit_residuals(columns), space, most)

        def rivals(model: Ints) -> list[list[int]]:
            return [
                terms[own].tolist() for own in search.rivals(np.isin(terms, model).nonzero()[0])
            ]

        return rivals

    def runner(self, chains: list[Chain], modes: Modes) -> Callable[[Task], Chain]:
        inclusion, evidence = mean_inclusion(chains), self._evidence
        need = self._need = np.maximum(self._need, inclusion)
        self._chance = _chances(need)
        self._chance[_union(*modes.leading())] = 1
        size = self._chance.sum()
        seconds = 5e-3 + len(evidence.x) * size * (3e-8 + 5e-11 * size) + 1e-8 * len(need)
        sweeps = seconds / evidence.seconds_per_sweep(int(size))
        return _Runner(evidence, self._chance, inclusion, modes.jumps(), seconds, sweeps)

    def completed(
        self, chains: list[Chain], modes: Modes, inclusion: Floats, error: Floats
    ) -> tuple[Floats, Floats]:
        """The improbable terms that were seldom drawn share their total by their rough odds.

        Those come from a new pass, so a term that the chances have missed shows in the errors.
        """
        ends = [_union(modes.best), *(chain.end for chain in chains[: _MODELS_A_PASS - 1])]
        odds = rough_odds(self._evidence, ends)
        self._need = np.maximum(self._need, odds.need)
        # Batches understate the error of a term that happened to be drawn less than its due.
        drawn = self._chance * self.batches * len(chains)
        error = np.maximum(error, odds.inclusion * np.sqrt((1 - self._chance) / drawn).clip(0, 1))
        seldom = (self._chance < _SELDOM) & (inclusion < _NEGLIGIBLE)
        rough = odds.inclusion[seldom] + 1e-300
        inclusion[seldom] = rough * inclusion[seldom].sum() / rough.sum().clip(1e-300)
        error[seldom] = np.maximum(rough, inclusion[seldom])
        return inclusion, error


def _chances(need: Floats) -> Floats:
    chance, roots = np.minimum(need / _ALWAYS_DRAWN, 1), np.sqrt(need + 1e-300)
    chance *= min(1, _MOST_DRAWN / (chance.sum() + 1e-300))
    return np.minimum(chance + _BY_ROOTS * roots / roots.sum() + _EVENLY / len(need), 1)


def _union(*terms: Sequence[int] | frozenset[int] | Ints) -> Ints:
    return np.unique(np.array([j for some in terms for j in some], np.int64))


class _Set(NamedTuple):
    """A working set. The arrays go by its terms, and `jumps` have the whole space's numbers."""

    terms: Ints
    log_boost: Floats | float = 0.0
    inclusion: Floats | None = None  # if known: it decides the groups
    jumps: Models = lists.from_lists([])


def _run_within(evidence: WideEvidence, within: _Set, task: Task) -> Chain:
    """Run a task in one set. Both it and the result are in the whole space's terms."""
    terms, whole = within.terms, evidence.space
    # Tables cost time for each size of model, so they stop well above the sizes that chains reach.
    some = evidence.subset(terms, 1 << (len(task.start) + _HEADROOM).bit_length(), within.log_boost)
    sampler, space = some.sampler(), some.space
    columns = sampler.columns[:, :-1], space.column_start
    proposals = Proposals(correlated_pairs(*columns))
    if within.inclusion is not None:
        groups = correlated_groups(*columns, within.inclusion)
        proposals = Proposals(proposals.pairs, lists.among(within.jumps, terms), groups)
    chain = run_leg(
        sampler, space.rules, proposals, task._replace(start=terms.searchsorted(task.start))
    )
    boost = np.append(np.broadcast_to(within.log_boost, len(terms)), 0)
    null = some.score(lists.from_lists([[]]))[0]
    found = chain.inclusion
    shape = found.shape[0], whole.n_free
    return chain._replace(
        inclusion=sparse.csr_array((found.data, terms[found.indices], found.indptr), shape),
        sizes=np.pad(chain.sizes, ((0, 0), (0, whole.rules.max_size - space.rules.max_size))),
        models=lists.back_from(chain.models, terms),
        log_posterior=chain.log_posterior - null - boost[chain.models].sum(axis=1),
        best=lists.back_from(chain.best, terms),
        best_log_posterior=chain.best_log_posterior - null - boost[chain.best].sum(axis=1),
        end=terms[chain.end],
    )


@dataclass(frozen=True)
class _Runner:
    evidence: WideEvidence
    chance: Floats
    inclusion: Floats
    jumps: Models
    seconds_per_set: float
    sweeps_per_set: float  # that cost as much as drawing it

    def __call__(self, task: Task) -> Chain:
        random, start = np.random.default_rng(task.key), task.start
        each = max(round(task.sweeps / task.batches / self.sweeps_per_set), 1)
        each = min(each, task.sweeps // task.batches)
        edges = (np.arange(each * task.batches + 1) * task.sweeps // (each * task.batches)).tolist()
        warmup = [(max(task.warmup // 2, 1), 0)] * 2 * (task.warmup > 0)
        draws = [edge * task.draws // task.sweeps for edge in edges]
        lengths = [(b - a, d - c) for (a, c), (b, d) in pairwise(zip(edges, draws, strict=True))]
        legs = []
        for number, (sweeps, count) in enumerate(warmup + lengths):
            terms = np.union1d(np.flatnonzero(random.random(len(self.chance)) < self.chance), start)
            terms = terms if len(terms) else np.zeros(1, np.int64)
            within = _Set(terms, -np.log(self.chance[terms]), self.inclusion[terms], self.jumps)
            own = Task((*task.key, number), start, sweeps, draws=count)
            legs.append(_run_within(self.evidence, within, own))
            start = legs[-1].end
            if stop_flag()[0]:
                return legs[-1]
        seconds = sum(leg.seconds + self.seconds_per_set for leg in legs)
        legs = legs[len(warmup) :]
        batch = sparse.kron(sparse.eye_array(task.batches), np.ones((1, each)), "csr")
        best = max(legs, key=lambda leg: leg.best_log_posterior[0])
        return legs[-1]._replace(
            inclusion=batch @ sparse.vstack([leg.inclusion for leg in legs], "csr"),
            sizes=batch @ np.vstack([leg.sizes for leg in legs]),
            models=lists.stack([leg.models for leg in legs]),
            log_posterior=np.concatenate([leg.log_posterior for leg in legs]),
            best=best.best,
            best_log_posterior=best.best_log_posterior,
            seconds=seconds,
        )
