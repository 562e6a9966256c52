"""Stretches of a chain as tasks that any worker can run, and their records."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pepbayes.core.arrays import Floats, Ints
from pepbayes.core.jit import random_state
from pepbayes.core.parallel import stop_flag
from pepbayes.search.chain import Leg
from pepbayes.space import models as lists
from pepbayes.space.models import Models
from pepbayes.space.rules import Rules, empty_position


@dataclass(frozen=True)
class Sampler:
    """An evidence's side of sampling."""

    run: Callable[[Leg], None]  # builds a scorer and calls `run_chain` on it; must pickle
    columns: Floats  # the free ones and last the response, as in a linear model's triangular factor
    seconds_per_sweep: float
    seconds_per_model: float  # of `Evidence.score`, on the models that chains meet
    largest_start: int  # the most terms that a chain can afford to start with


class Task(NamedTuple):
    """What to run: the fields of `Leg`, the key of its random stream, and how much to record."""

    key: tuple[int, ...]
    start: Ints
    carried: Floats
    jumps: Models
    warmup: int
    sweeps: int
    batches: int
    draws: int


class Chain(NamedTuple):
    """A chain so far: sums by batch, thinned draws, the best models met, and where it stands."""

    inclusion: Floats
    sizes: Floats
    models: Models
    log_posterior: Floats
    best: Models  # of each stretch
    best_log_posterior: Floats
    end: Ints
    carried: Floats


def run_leg(run: Callable[[Leg], None], rules: Rules, pairs: Ints, task: Task) -> Chain:
    """Run one task."""
    p = len(rules.width)
    leg = Leg(
        rules,
        pairs,
        task.jumps,
        task.start,
        task.warmup,
        task.sweeps,
        random_state(*task.key),
        stop_flag(),
        task.carried.copy(),
        empty_position(rules),
        terms=np.zeros(p + 2, np.int64),
        now=np.zeros(3),
        inclusion=np.zeros((task.batches, p)),
        sizes=np.zeros((task.batches, rules.max_size + 1)),
        models=np.full((task.draws + 1, rules.max_size), -1, np.int32),
        log_posterior=np.zeros(task.draws + 1),
    )
    run(leg)
    models, end = lists.stack([leg.models]), np.flatnonzero(leg.at.included)
    return Chain(
        leg.inclusion,
        leg.sizes,
        models[:-1],
        leg.log_posterior[:-1],
        models[-1:],
        leg.log_posterior[-1:],
        end,
        leg.carried,
    )


def extended(old: Chain, new: Chain) -> Chain:
    """Join two stretches of equal length, coarsening the old one's batches and draws to match."""
    kept = np.arange(len(new.models)) * len(old.models) // len(new.models)
    return new._replace(
        inclusion=np.vstack([old.inclusion[::2] + old.inclusion[1::2], new.inclusion]),
        sizes=np.vstack([old.sizes[::2] + old.sizes[1::2], new.sizes]),
        models=lists.stack([old.models[kept], new.models]),
        log_posterior=np.concatenate([old.log_posterior[kept], new.log_posterior]),
        best=lists.stack([old.best, new.best]),
        best_log_posterior=np.append(old.best_log_posterior, new.best_log_posterior),
    )
