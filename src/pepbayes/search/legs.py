"""Stretches of a chain as tasks that any worker can run, and their records."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.jit import random_state
from pepbayes.core.parallel import stop_flag
from pepbayes.search.chain import Leg, Moves, Records
from pepbayes.space import models as lists
from pepbayes.space.models import Models
from pepbayes.space.rules import Rules, empty_position

_NONE = np.empty((0, 0), np.int32)


@dataclass(frozen=True)
class Rerun:
    """From a `Sampler.run` whose stretch is void: what to run in its place."""

    run: Callable[[Leg], Rerun | None]


@dataclass(frozen=True)
class Sampler:
    """An evidence's side of sampling. Costs are seconds of one core, judged from sizes."""

    run: Callable[[Leg], Rerun | None]  # builds a scorer and calls `run_chain` on it; must pickle
    columns: Floats  # the free ones and last the response, as in a linear model's triangular factor
    seconds_per_sweep: float  # a guess, as that depends on the posterior
    seconds_per_model: float  # of `Evidence.score`, on the models that chains meet
    largest_start: int  # the most terms that a chain can afford to start with
    # Of a proposal, where the scorer counts its own further SECONDS in `Leg.cost`. Otherwise the
    # time goes into FITS, which are counted in units of a model of ten terms.
    seconds_per_proposal: float | None = None

    def seconds(self, leg: Leg) -> float:
        """What a finished leg cost, from the work that it counted."""
        p, (own, fits, proposals) = len(leg.at.included), leg.cost
        if self.seconds_per_proposal is None:
            return own + 5e-8 * proposals + 2 * fits * self.seconds_per_sweep / (p + 5)
        return own + self.seconds_per_proposal * proposals + fits * self.seconds_per_model


class Proposals(NamedTuple):
    """The pairs, jumps and groups that the search has found. See `Moves`."""

    pairs: Ints
    jumps: Models = _NONE
    groups: Models | None = None  # not yet known in a pilot run

    def moves(self, p: int) -> Moves:
        """A pilot run is short, so it tries more pairs in a sweep."""
        groups, joint = (_NONE, 16) if self.groups is None else (self.groups, 4)
        padded = np.pad(groups, ((0, 0), (0, 1)), constant_values=-1)
        swaps = min(2 + p // 16, 64)
        counts = min(-(-len(self.pairs) // 4), joint), swaps, min(len(self.jumps) // 2, swaps)
        return Moves(self.pairs, self.jumps, padded, *counts)


class Task(NamedTuple):
    """What to run: the fields of `Leg`, the key of its random stream, and how much to record."""

    key: tuple[int, ...]
    start: Ints
    sweeps: int
    warmup: int = 0
    batches: int = 1
    draws: int = 1
    carried: Floats | None = None


class Chain(NamedTuple):
    """A chain so far: sums by batch, thinned draws, the best models met, and where it stands."""

    inclusion: sparse.csr_array
    sizes: Floats
    models: Models
    log_posterior: Floats
    best: Models  # of each stretch
    best_log_posterior: Floats
    end: Ints
    carried: Floats
    seconds: float


def run_leg(sampler: Sampler, rules: Rules, proposals: Proposals, task: Task) -> Chain:
    """Run one task."""
    p = len(rules.width)
    moves = proposals.moves(p)
    records = Records(
        inclusion=np.zeros((task.batches, p)),
        in_groups=np.zeros((task.batches, p)),
        sizes=np.zeros((task.batches, rules.max_size + 1)),
        models=np.full((task.draws + 1, rules.max_size), -1, np.int32),
        log_posterior=np.zeros(task.draws + 1),
    )
    leg = Leg(
        rules,
        moves,
        records,
        task.start.astype(np.int64),
        task.warmup,
        task.sweeps,
        random_state(*task.key),
        stop_flag(),
        np.zeros(4) if task.carried is None else task.carried.copy(),
        cost=np.zeros(3),
        at=empty_position(rules),
        now=np.zeros(4),
        terms=np.zeros(p + 2, np.int64),
        model=np.zeros(rules.max_size, np.int32),
        in_model=np.zeros(moves.groups.shape[1], np.int64),
        ratios=np.zeros(moves.groups.shape[1]),
    )
    if again := sampler.run(leg):
        chain = run_leg(replace(sampler, run=again.run), rules, proposals, task)
        return chain._replace(seconds=chain.seconds + sampler.seconds(leg))
    grouped = moves.groups[moves.groups >= 0]
    records.inclusion[:, grouped] = records.in_groups[:, grouped]
    models, end = lists.stack([records.models]), np.flatnonzero(leg.at.included)
    return Chain(
        sparse.csr_array(records.inclusion),
        records.sizes,
        models[:-1],
        records.log_posterior[:-1],
        models[-1:],
        records.log_posterior[-1:],
        end,
        leg.carried,
        sampler.seconds(leg),
    )


def extended(old: Chain, new: Chain, batches: int, draws: int) -> Chain:
    """Join two stretches, keeping that many draws, and fewer than twice that many batches."""
    count = draws - len(new.models)
    kept = np.arange(count) * len(old.models) // count
    inclusion = sparse.vstack([old.inclusion, new.inclusion], "csr")
    sizes = np.vstack([old.sizes, new.sizes])
    while len(sizes) >= 2 * batches and len(sizes) % 2 == 0:
        inclusion, sizes = inclusion[::2] + inclusion[1::2], sizes[::2] + sizes[1::2]
    return new._replace(
        inclusion=inclusion,
        sizes=sizes,
        models=lists.stack([old.models[kept], new.models]),
        log_posterior=np.concatenate([old.log_posterior[kept], new.log_posterior]),
        best=lists.stack([old.best, new.best]),
        best_log_posterior=np.append(old.best_log_posterior, new.best_log_posterior),
        seconds=old.seconds + new.seconds,
    )
